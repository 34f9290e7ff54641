"""Finds the model's optimum. `fit.py` is the way in."""
