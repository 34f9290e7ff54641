"""The warnings on a result: when each applies, whom it names, and its remedy."""
