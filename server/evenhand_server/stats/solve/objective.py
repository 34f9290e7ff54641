"""The penalised cross-entropy that every fit minimises, over scaled parameters."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import softplus

from evenhand_server.stats.model.design import Block, Design
from evenhand_server.stats.model.sparse_system import SparseSystem
from evenhand_server.stats.model.structure import Structure
from evenhand_server.stats.model.sums import SparseGramSum, gram_sum, row_sum

# Beyond this logit, log(1 + eˣ) equals x in float64. Torch's default of 20 is for float32.
LINEAR_LOGIT = 40

OnResiduals = Callable[[Block, Tensor], None]


@dataclass(frozen=True)
class Objective:
    """Σ w·BCE(σ(x·θ), y) + ½·ridge·|θ|² + ½·|group means of u|².

    The last term costs the fit nothing. It centres each group, which makes the optimum unique.
    """

    design: Design
    structure: Structure
    ridge: float

    @property
    def is_sparse(self) -> bool:
        """Whether `sparse_derivatives` is the quicker way to its Hessian."""
        return self.design.is_sparse

    def natural(self, theta: Tensor) -> Tensor:
        """Convert the solver's scaled θ to utilities and coefficients per unit of a column."""
        return theta * self.structure.scale

    def logits(self, theta: Tensor) -> Iterator[tuple[Block, Tensor]]:
        """Each block of votes with its logits at the scaled parameters θ."""
        return self.design.logits(self.natural(theta))

    def resampled(self, weight: Tensor, prompt_counts: Tensor | None) -> Self:
        """The objective of a bootstrap draw, from each vote's weight and each prompt's count."""
        return replace(self, design=self.design.reweighted(weight, keep_rows=False))

    def loss(self, theta: Tensor) -> float:
        """The objective's value at θ, penalties included."""
        total = theta @ self._penalty_gradient(theta) / 2
        for block, logit in self.logits(theta):
            cross_entropy = softplus(logit, threshold=LINEAR_LOGIT) - block.outcome * logit
            total += block.weigh(cross_entropy).sum()
        return float(total)

    def derivatives(
        self, theta: Tensor, hessian: bool, on_residuals: OnResiduals | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """The gradient at θ, and the Hessian if `hessian` is set, else None.

        Before scaling and penalties they are Σ w·(p − y)·x and Σ w·p·(1 − p)·x·xᵀ. `on_residuals`
        is called with each block and its p − y, which spares the sandwich a pass of its own.
        """
        score = row_sum(self.design)
        information = gram_sum(self.design) if hessian else None
        for block, logit in self.logits(theta):
            p = logit.sigmoid_()
            if information:
                variance = torch.addcmul(p, p, p, value=-1)  # p·(1 − p) in one pass
                information.add(block, block.weigh(variance))
            residual = p.sub_(block.outcome)
            score.add(block, block.weigh(residual))
            if on_residuals:
                on_residuals(block, residual)
        gradient = score.total() * self.structure.scale + self._penalty_gradient(theta)
        if not information:
            return gradient, None
        matrix, models = self.scaled(information.total()), self.design.num_models
        self.design.monitor.check()
        matrix[:models, :models] += self.structure.connections.group_means
        # A dropped term has no data, and stays at zero under any curvature.
        matrix.diagonal().add_(self.ridge).add_(self.structure.scale == 0)
        return gradient, matrix

    def sparse_derivatives(
        self, theta: Tensor, on_residuals: OnResiduals | None = None
    ) -> tuple[Tensor, SparseSystem]:
        """As `derivatives`, with a Hessian that has no dense block."""
        information, structure = SparseGramSum(self.design), self.structure

        def add(block: Block, residual: Tensor) -> None:
            p = residual + block.outcome
            information.add(block, block.weigh(torch.addcmul(p, p, p, value=-1)))
            if on_residuals:
                on_residuals(block, residual)

        gradient, _ = self.derivatives(theta, hessian=False, on_residuals=add)
        gram = information.total(structure.scale)
        gram.terms.diagonal().add_(structure.scale[self.design.num_models :] == 0)
        return gradient, SparseSystem(gram, structure.connections, self.ridge, self.design.monitor)

    def scaled(self, gram: Tensor) -> Tensor:
        """Convert a sum of x·xᵀ to the solver's scaled parameters, in place, and return it."""
        return gram.mul_(self.structure.scale).mul_(self.structure.scale[:, None])

    def reach(self, step: Tensor) -> float:
        """An upper bound on how far the step moves any utility or logit."""
        models = self.design.num_models
        if not self.design.num_controls:
            return 2 * float(torch.linalg.vector_norm(step, math.inf))
        moves = (step[models:].abs() * self.structure.largest).view(self.design.num_sections, -1)
        return float(2 * step[:models].abs().max() + moves.sum(1).max())

    def _penalty_gradient(self, theta: Tensor) -> Tensor:
        """The gradient of the ridge and centring terms. Their value is half its product with θ."""
        models, gradient = self.design.num_models, self.ridge * theta
        gradient[:models] += self.structure.connections.group_mean(theta[:models])
        return gradient
