"""The mathematics, in torch and float64, on whichever device the inputs are."""

from evenhand_server.stats.descent import length_debiased_fit

__all__ = ["length_debiased_fit"]
