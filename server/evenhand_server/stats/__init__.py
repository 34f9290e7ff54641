"""The mathematics, in torch and float64, on whichever device the inputs are.

The model is p = σ(u[a] − u[b] + β·x): a utility u for each model, and a coefficient β for each
control x, such as the difference in length. Read in this order:

1. `votes`, `controls`: the input.
2. `design`: the formula, in `Design.logits`. `objective`: the loss and its derivatives.
3. `fit`: prepare, then minimise. `newton` minimises; `structure` and `graph` find what the votes
   can identify; `prompt_effects` extends the model.
4. `covariance`, `intervals`, `ranks`: the uncertainty, with `bootstrap`, `profile` and `student`.
5. `rates`: win rates before and after adjustment.

`descent` is the reference solver, which needs none of steps 2 to 5. `ballots`, `arbitration` and
`audit` compare judges. `anchoring`, `calibration`, `pinning`, `pinned_intervals`, `drift` and
`balance` serve people's labels, pins and the gate.

The rest compute the same figures faster or in less memory, and can be skipped on a first reading.
`uncertainty` chooses between step 4 and the `sparse_` modules, which with `local_variances` are for
thousands of models.
"""

from evenhand_server.stats.descent import length_debiased_fit

__all__ = ["length_debiased_fit"]
