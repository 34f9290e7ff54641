"""Reads models' answers, and measures their length and style."""
