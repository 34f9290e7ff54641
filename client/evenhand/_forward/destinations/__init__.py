"""The places that events go to, one format a file."""
