"""The same profile as `Profile`, in time that does not grow with the votes.

A newcomer's few votes are far from their optimum along a profile, but the rest hardly move, and
there the loss is its quadratic. So only the *loose* votes need their true loss:

    rise(δ) = ½·δᵀHδ + Σ w·remainder(x·δ), over the loose votes

The remainder is what the logistic loss has beyond its own quadratic. With a contrast held, the
least rise is then a problem in the few parameters that loose votes touch, and all the contrasts
are solved at once.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from evenhand_server.stats.intervals.profile import ITERATIONS_PER_REFIT, TOLERANCE, Held, Profile
from evenhand_server.stats.solve.fit import Fitted
from evenhand_server.stats.solve.newton import LONGEST_REACH, SAFE_REACH, SUFFICIENT_DECREASE
from evenhand_server.stats.solve.objective import LINEAR_LOGIT
from evenhand_server.stats.tensors import ratio

# A vote is loose if its logit has more variance than this. A bound moves the others by hundredths.
LOOSE_VARIANCE = 0.05
# With more of the votes loose than this, too little holds the parameters for quick steps.
MOST_LOOSE_SHARE = 0.5
# For one contrast's iteration: its fixed cost, counted in votes, and how many cells of the loose
# votes' rows, or of their covariance, cost as much as a vote.
OVERHEAD, CELLS_A_VOTE = 100, 25
# Those rows are dense, and this many cells are 128 MiB.
MOST_CELLS = 1 << 24
# Newton's method only needs a rough step, and corrects it with the next.
STEP_TOLERANCE = 1e-4
# A guard against running for ever: a refit usually takes under ten.
MOST_ITERATIONS = 100


class LocalProfile(Profile):
    """`covariance` is the fit's model-based one. The objective must not have prompt effects."""

    def __init__(self, fitted: Fitted, covariance: Tensor) -> None:
        super().__init__(fitted, lambda contrasts: contrasts @ covariance)
        design, self._covariance = fitted.design, covariance
        own, models = covariance.diagonal(), design.num_models
        of_pairs = (own[:models, None] + own[:models] - 2 * covariance[:models, :models]).flatten()
        natural = own * fitted.objective.structure.scale.square()
        variances = (
            (b, of_pairs[b.pair].addmv_(b.columns.square().T, natural[design.terms(b.section)]))
            for b in design.blocks()
        )
        self._rows = (design.joined(variances) > LOOSE_VARIANCE).nonzero()[:, 0]
        is_touched = torch.ones_like(own, dtype=torch.bool)
        is_touched[:models] = False
        for side in (design.votes.model_a, design.votes.model_b):
            is_touched[side[self._rows]] = True
        self._touched = is_touched.nonzero()[:, 0]

    @property
    def refit_cost(self) -> float:
        votes, size = len(self._rows), len(self._touched)
        design = self._objective.design
        if votes * design.size > MOST_CELLS or votes > MOST_LOOSE_SHARE * len(design.votes):
            return math.inf
        return ITERATIONS_PER_REFIT * (OVERHEAD + votes + size * (votes + size) / CELLS_A_VOTE)

    def _holding(self, contrasts: Tensor) -> Held:
        objective, rows, touched = self._objective, self._rows, self._touched
        design = objective.design
        x = (design.dense_rows(rows) * objective.structure.scale)[:, touched]
        logit = design.joined(objective.logits(self._theta))[rows]
        p, weight = logit.sigmoid(), design.votes.weights()[rows]
        curvature, at_optimum = p * (1 - p), softplus(logit, threshold=LINEAR_LOGIT)

        # Under the quadratic alone, the parameters `follow` a contrast, and the rest of their
        # covariance is free. They move by follow·shift + free(pull), a row for each contrast.
        along, covariance = self._times_covariance(contrasts), self._covariance[touched][:, touched]
        variance, along = (along * contrasts).sum(1), along[:, touched]
        follow = along / variance[:, None]
        x_follow, pull = follow @ x.T, torch.zeros_like(follow)

        def free(pulls: Tensor) -> Tensor:
            design.monitor.check()
            return pulls @ covariance - follow * _dots(along, pulls)

        def least_rise(pulls: Tensor, move: Tensor) -> Tensor:
            loss = softplus(logit + move, threshold=LINEAR_LOGIT) - at_optimum
            remainder = _dots(loss - move * (p + curvature * move / 2), weight)
            return _dots(pulls, free(pulls)) / 2 + remainder

        def held(values: Tensor) -> tuple[Tensor, Tensor]:
            shift, is_asked = (values - contrasts @ self._theta).nan_to_num(), values.isfinite()
            move = x_follow * shift[:, None] + free(pull) @ x.T
            for _ in range(MOST_ITERATIONS):
                moved = (logit + move).sigmoid()
                slopes = weight * (moved - p - curvature * move)
                bends = weight * (moved * (1 - moved) - curvature)
                gradient = (pull + slopes @ x) * is_asked[:, None]
                step = _newton_step(gradient, x, bends, free)
                freed = free(step)
                change, decrement = freed @ x.T, _dots(gradient, freed)
                reach = pad(change.abs(), (0, 1)).amax(1, keepdim=True)
                if not (reach > TOLERANCE).any():
                    break
                # The line search of `newton`, for each contrast.
                share, before = (LONGEST_REACH / reach).clamp(max=1), least_rise(pull, move)
                while (is_long := share * reach > SAFE_REACH).any():
                    after = least_rise(pull - share * step, move - share * change)
                    is_long &= after > before - SUFFICIENT_DECREASE * share * decrement
                    if not is_long.any():
                        break
                    share = share.where(~is_long, share / 2)
                pull.sub_(share * step)
                move -= share * change
            rise = shift.square() / variance / 2 + least_rise(pull, move)[:, 0]
            slope = shift / variance + (slopes * x_follow).sum(1)
            # A refit that fell short would overstate the rise, so it rules nothing out.
            return rise.where(reach[:, 0] <= TOLERANCE, 0), slope

        return held


def _newton_step(
    gradient: Tensor, x: Tensor, bends: Tensor, free: Callable[[Tensor], Tensor]
) -> Tensor:
    """Solves step + xᵀ·bends·x·free(step) = gradient for each row, by conjugate gradients."""
    step, residual, direction = torch.zeros_like(gradient), gradient, gradient
    freed = free(residual)
    size = _dots(residual, freed)
    enough = (STEP_TOLERANCE**2 * size).clamp(min=0)
    for _ in range(MOST_ITERATIONS):
        if not (is_open := size > enough).any():
            break
        image = direction + (bends * (freed @ x.T)) @ x
        length = ratio(size * is_open, _dots(freed, image))
        step, residual = step + length * direction, residual - length * image
        freed_residual, last_size = free(residual), size
        size = _dots(residual, freed_residual)
        kept = ratio(size * is_open, last_size)
        direction, freed = residual + kept * direction, freed_residual + kept * freed
    return step


def _dots(one: Tensor, other: Tensor) -> Tensor:
    return (one * other).sum(1, keepdim=True)
