"""Which calls a run makes, in which order, and within which budget."""
