"""The mathematics, in torch and float64, on whichever device the inputs are.

The model is p = σ(u[a] − u[b] + β·x): a utility u for each model, and a coefficient β for each
control x, such as the difference in length.
"""

from evenhand_server.stats.reference.descent import length_debiased_fit

__all__ = ["length_debiased_fit"]
