"""What to say of each kind of result, as plain tables and sentences."""
