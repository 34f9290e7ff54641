"""The mathematics, in torch and float64, on whichever device the inputs are.

The model is p = σ(u[a] − u[b] + β·x): a utility u for each model, and a coefficient β for each
control x, such as the difference in length. Read in this order:

1. `votes`, `controls`: the input.
2. `design`: the formula, in `Design.logits`. `objective`: the loss and its derivatives.
3. `fit`: prepare, then minimise. `newton` minimises; `structure` and `graph` find what the votes
   can identify; `prompt_effects` extends the model.
4. `covariance`, `intervals`: the uncertainty, with `bootstrap`, `profile` and `student`.
5. `rates`: win rates before and after adjustment.

`descent` is the reference solver, which needs none of steps 2 to 5. `ballots`, `arbitration` and
`audit` compare judges. `curvature`, `short_cuts`, `sums`, `clusters` and `tiles` compute the same
figures faster or in less memory, and can be skipped on a first reading.
"""

from evenhand_server.stats.descent import length_debiased_fit

__all__ = ["length_debiased_fit"]
