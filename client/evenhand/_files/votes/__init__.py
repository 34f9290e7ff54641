"""From tables in any layout to one set of votes. `reading.py` is the way in."""
