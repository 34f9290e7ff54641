"""A set of votes: its columns, its controls, and how sets are joined."""
