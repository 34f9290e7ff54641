"""Compares judges with one another and with people's labels."""
