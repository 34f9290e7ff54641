"""`evenhand serve`: a gateway that can bring its own Redis and workers."""
