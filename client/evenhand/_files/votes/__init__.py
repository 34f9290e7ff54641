"""Turns tables in any layout into one set of votes. Start at `reading.py`."""
