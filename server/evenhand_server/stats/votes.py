"""A set of votes as tensors."""

from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor


@dataclass(frozen=True)
class Votes:
    """One entry a vote. NaN outcomes are abstentions; prompts are numbered from 0."""

    num_models: int
    model_a: Tensor
    model_b: Tensor
    outcome: Tensor
    weight: Tensor | None = None
    prompt: Tensor | None = None
    num_prompts: int = 0
    judge: Tensor | None = None
    num_judges: int = 1

    def __len__(self) -> int:
        return self.outcome.shape[0]

    def take(self, rows: Tensor) -> Self:
        taken = {
            name: column.index_select(0, rows)
            for name, column in vars(self).items()
            if isinstance(column, Tensor)
        }
        return replace(self, **taken)  # type: ignore[arg-type]

    def counted(self) -> Tensor:
        """Which rows carry information."""
        has_outcome = ~self.outcome.isnan()
        return has_outcome if self.weight is None else has_outcome & (self.weight > 0)

    def weights(self) -> Tensor:
        return self.outcome.new_ones(()).expand(len(self)) if self.weight is None else self.weight

    def judges(self) -> Tensor:
        return self.model_a.new_zeros(()).expand(len(self)) if self.judge is None else self.judge
