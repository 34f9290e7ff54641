"""Fits new models beside an earlier result, and tests whether that still holds."""
