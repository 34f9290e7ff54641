"""Lets the baseline's utility vary by prompt, under a normal prior.

Given θ, each prompt's effect is a problem in one variable. Solving those inside the objective
leaves Newton's method the same few parameters, with the Schur complement for a Hessian.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from evenhand_server.stats import dense
from evenhand_server.stats.model.clusters import CHUNK_CELLS, Clusters
from evenhand_server.stats.model.design import Block
from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.solve.objective import Objective, OnResiduals
from evenhand_server.stats.tensors import spans, sum_by

# The prior's standard deviation in log-odds. It keeps finite the effect of a prompt always won.
PRIOR_SD = 1.5
# A Newton step this small leaves an error in an effect of about its square.
EFFECT_TOLERANCE = 1e-7
# A guard against running for ever: starting from the last solution, a few steps are enough.
MAX_EFFECT_STEPS = 200


def challenger_side(votes: Votes, baseline: int) -> Tensor:
    """For each vote, +1 where A challenges the baseline, −1 where B does, and otherwise 0."""
    return (votes.model_b == baseline).double() - (votes.model_a == baseline).double()


@dataclass(frozen=True)
class PromptEffects(Objective):
    """The objective with an effect for each prompt, each held at its optimum for θ.

    `side` is each vote's `challenger_side`. `counts` says how often each prompt is in the set: 0 or
    1, or more in a bootstrap draw. `latest` holds the effects last solved for, and is updated in
    place so that the next solve starts from them.
    """

    clusters: Clusters
    baseline: int
    side: Tensor
    counts: Tensor
    latest: Tensor

    @classmethod
    def around(cls, plain: Objective, clusters: Clusters, baseline: int) -> Self:
        """Add prompt effects, starting at zero, to the utility of `baseline` in `plain`."""
        side = challenger_side(plain.design.votes, baseline)
        counts = (clusters.sizes > 0).double()
        return cls(
            plain.design,
            plain.structure,
            plain.ridge,
            clusters,
            baseline,
            side,
            counts,
            torch.zeros_like(counts),
        )

    def resampled(self, weight: Tensor, prompt_counts: Tensor | None) -> Self:
        """The objective of a bootstrap draw. Every row stays, to line up with `clusters`."""
        counts = self.counts if prompt_counts is None else prompt_counts
        design = self.design.reweighted(weight, keep_rows=True)
        return replace(self, design=design, counts=counts, latest=self.latest.clone())

    @property
    def is_sparse(self) -> bool:
        """A prompt's effect links all the models that answered it."""
        return False

    @property
    def _precision(self) -> Tensor:
        """Each prompt's prior precision. A prompt drawn twice has its prior twice."""
        return self.counts.clamp(min=1) / PRIOR_SD**2

    def effects(self, theta: Tensor) -> Tensor:
        """Each prompt's effect, in the challengers' favour, at its optimum for θ.

        The result is `latest` itself, as (prompts,), so the next call overwrites it.
        """
        base, effects = self._base(theta), self.latest
        for _ in range(MAX_EFFECT_STEPS):
            self.design.monitor.check()
            residual, curvature = self._residual_and_curvature(base)
            gradient = self._by_prompt(residual * self.side) + self._precision * effects
            step = gradient / self._stiffness(curvature)
            # This damping makes every step a descent for the logistic loss.
            effects -= step.sign() * step.abs().log1p()
            if step.abs().max() < EFFECT_TOLERANCE:
                break
        return effects

    def logits(self, theta: Tensor) -> Iterator[tuple[Block, Tensor]]:
        """The plain model's logits, plus each vote's prompt effect at its optimum for θ."""
        offset = self.side * self.effects(theta)[self.clusters.prompt]
        for block, logit in super().logits(theta):
            yield block, logit.add_(offset[block.rows])

    def loss(self, theta: Tensor) -> float:
        """The plain loss with the effects in its logits, plus the prior's penalty on them."""
        return super().loss(theta) + float(self._precision @ self.latest.square()) / 2

    def derivatives(
        self, theta: Tensor, hessian: bool, on_residuals: OnResiduals | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """As for `Objective`, with the Hessian less the curvature that the effects absorb."""
        gradient, matrix = super().derivatives(theta, hessian, on_residuals)
        if matrix is not None:
            _, curvature = self._residual_and_curvature(self._base(theta))
            root = self._stiffness(curvature).sqrt()[self.clusters.prompt]
            matrix -= self.scaled(self.clusters.gram(curvature * self.side / root))
        return gradient, matrix

    def rates(self, gaps: Tensor, effects: Tensor) -> Tensor:
        """For each gap to the baseline, the mean over prompts of σ(gap + effect)."""
        step = max(1, CHUNK_CELLS // len(gaps))
        total = torch.zeros_like(gaps)
        for prompts in spans(0, len(effects), step):
            self.design.monitor.check()
            total += self.counts[prompts] @ (effects[prompts, None] + gaps).sigmoid()
        return total / self.counts.sum()

    def gaps(self, theta: Tensor) -> Tensor:
        """u − u[baseline], as (models,)."""
        return theta[: self.design.num_models] - theta[self.baseline]

    def rate_variances(self, theta: Tensor, inverse_hessian: Tensor) -> Tensor:
        """The variance of each model's rate against the baseline, as (models,).

        It sums the squares of each prompt's influence: its own term of the mean, and its pull on θ.
        """
        effects, gaps = self.effects(theta), self.gaps(theta)
        rates, share = self.rates(gaps, effects), self.counts / self.counts.sum()
        residual, curvature = self._residual_and_curvature(self._base(theta))
        stiffness = self._stiffness(curvature)[self.clusters.prompt]

        def chunks(values: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
            for prompts, sums in self.clusters.sums(values):
                wins = (effects[prompts, None] + gaps).sigmoid()
                yield share[prompts, None], wins, sums * self.structure.scale

        # slopes[k, m] is the derivative of model m's rate by parameter k, effects included.
        slopes = self.design.zeros(self.design.size, len(gaps))
        for weight, wins, effect_slopes in chunks(-curvature * self.side / stiffness):
            steepness = weight * wins * (1 - wins)
            slopes += effect_slopes.T @ steepness
            slopes.diagonal().add_(steepness.sum(0))
            slopes[self.baseline] -= steepness.sum(0)
        pull = dense.product(inverse_hessian, slopes, monitor=self.design.monitor)
        variances = torch.zeros_like(gaps)
        for weight, wins, scores in chunks(residual):
            variances += (weight * (wins - rates) - scores @ pull).square().sum(0)
        return variances

    def _base(self, theta: Tensor) -> Tensor:
        """Every vote's logit without its prompt effect."""
        return self.design.joined(self.design.logits(self.natural(theta)))

    def _residual_and_curvature(self, base: Tensor) -> tuple[Tensor, Tensor]:
        """w·(p − y) and w·p·(1 − p) for each vote, with the `latest` effects added to `base`."""
        votes = self.design.votes
        p = torch.addcmul(base, self.side, self.latest[self.clusters.prompt]).sigmoid_()
        return (p - votes.outcome) * votes.weights(), p * (1 - p) * votes.weights()

    def _stiffness(self, curvature: Tensor) -> Tensor:
        """The second derivative of the loss in each prompt's effect, from the votes' curvature."""
        return self._by_prompt(curvature * self.side.abs()) + self._precision

    def _by_prompt(self, values: Tensor) -> Tensor:
        return sum_by(self.clusters.prompt, values, self.clusters.count)
