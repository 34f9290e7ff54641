"""A team's release rules, kept in a file in its repository."""
