"""Makes the planned calls, and turns the replies into votes."""
