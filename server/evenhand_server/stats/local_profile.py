"""The same profile as `Profile`, in time that does not grow with the votes.

A newcomer's few votes are far from their optimum along a profile, but the rest hardly move, and
there the loss is its quadratic. So only the *loose* votes need their true loss:

    rise(δ) = ½·δᵀHδ + Σ w·remainder(x·δ), over the loose votes

The remainder is what the logistic loss has beyond its own quadratic. With a contrast held, the
least rise is then a problem in the few parameters that loose votes touch, and all the contrasts
are solved at once.
"""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from evenhand_server.stats.fit import Fitted
from evenhand_server.stats.objective import LINEAR_LOGIT
from evenhand_server.stats.profile import ITERATIONS_PER_REFIT, TOLERANCE, Held, Profile

# A vote is loose if its logit has more variance than this. A bound moves the others by hundredths.
LOOSE_VARIANCE = 0.05
# For one contrast's iteration: its fixed cost, counted in votes, and the cells and multiplications
# that cost as much as a vote.
OVERHEAD, CELLS_A_VOTE, MULTIPLICATIONS_A_VOTE = 100, 3, 300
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
        cells, multiplications = size * (votes + size), size**2 * (votes + 2 * size)
        cost = OVERHEAD + votes + cells / CELLS_A_VOTE + multiplications / MULTIPLICATIONS_A_VOTE
        return ITERATIONS_PER_REFIT * cost

    def _holding(self, contrasts: Tensor) -> Held:
        objective, rows, touched = self._objective, self._rows, self._touched
        design = objective.design
        x = (design.dense_rows(rows) * objective.structure.scale)[:, touched]
        logit = design.joined(objective.logits(self._theta))[rows]
        p, weight = logit.sigmoid(), design.votes.weights()[rows]
        curvature, at_optimum = p * (1 - p), softplus(logit, threshold=LINEAR_LOGIT)

        # Under the quadratic alone, the parameters `follow` a contrast, and the rest of their
        # covariance is `free`. They move by follow·shift + free·pull.
        along = self._times_covariance(contrasts)
        variance = (along * contrasts).sum(1)
        follow = along[:, touched] / variance[:, None]
        free = self._covariance[touched][:, touched] - follow[:, :, None] * along[:, None, touched]
        x_free, x_follow, pull = x @ free, follow @ x.T, torch.zeros_like(follow)

        def held(values: Tensor) -> tuple[Tensor, Tensor]:
            shift, is_asked = (values - contrasts @ self._theta).nan_to_num(), values.isfinite()
            move = x_follow * shift[:, None] + (x_free @ pull[:, :, None])[:, :, 0]
            for _ in range(MOST_ITERATIONS):
                design.monitor.check()
                moved = (logit + move).sigmoid()
                slopes = weight * (moved - p - curvature * move)
                bends = weight * (moved * (1 - moved) - curvature)
                jacobian = x.T @ (bends[:, :, None] * x_free)
                jacobian.diagonal(dim1=1, dim2=2).add_(1)
                step = torch.linalg.solve_ex(jacobian, pull + slopes @ x).result
                change = (x_free @ step[:, :, None])[:, :, 0]
                reach = torch.linalg.vector_norm(change, dim=1, keepdim=True) * is_asked[:, None]
                if not (reach > TOLERANCE).any():
                    break
                # This damping makes every step a descent for the logistic loss.
                share = (reach.log1p() / reach).nan_to_num()
                pull.sub_(share * step)
                move -= share * change
            loss = softplus(logit + move, threshold=LINEAR_LOGIT) - at_optimum
            remainder = (loss - move * (p + curvature * move / 2)) @ weight
            pulled = (pull[:, None] @ free @ pull[:, :, None])[:, 0, 0]
            rise = (shift.square() / variance + pulled) / 2 + remainder
            slope = shift / variance + (slopes * x_follow).sum(1)
            # A refit that fell short would overstate the rise, so it rules nothing out.
            return rise.where(reach[:, 0] <= TOLERANCE, 0), slope

        return held
