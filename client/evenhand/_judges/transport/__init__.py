"""Sends one prompt to one judge, and sorts out what can go wrong."""
