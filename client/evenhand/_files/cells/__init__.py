"""`Table`, and how its headers and cells are read however people spell them."""
