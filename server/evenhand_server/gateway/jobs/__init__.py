"""The RPCs on jobs."""
