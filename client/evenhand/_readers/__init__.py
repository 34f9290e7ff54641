"""From people's files and tables to votes and answers."""
