"""A set of votes as tensors."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from torch import Tensor

from evenhand_server.stats.tensors import sum_by


@dataclass(frozen=True)
class Votes:
    """Columns with one entry for each vote. Models, prompts, judges and voters count from 0.

    `outcome` is 1 when A wins, 0 when B wins, in between for a tie or a soft label, and NaN for an
    abstention.
    """

    num_models: int
    model_a: Tensor
    model_b: Tensor
    outcome: Tensor
    weight: Tensor | None = None
    prompt: Tensor | None = None
    num_prompts: int = 0
    judge: Tensor | None = None
    num_judges: int = 1
    voter: Tensor | None = None
    num_voters: int = 0

    def __len__(self) -> int:
        return self.outcome.shape[0]

    def take(self, rows: Tensor) -> Self:
        """The votes at the indices `rows`, with every id unchanged."""
        taken = {
            name: column.index_select(0, rows)
            for name, column in vars(self).items()
            if isinstance(column, Tensor)
        }
        return replace(self, **taken)  # type: ignore[arg-type]

    @cached_property
    def has_abstentions(self) -> bool:
        return math.isnan(self.outcome.sum())  # Far quicker than a mask.

    def counted(self) -> Tensor:
        """A mask of the votes that count: those with an outcome and a weight above 0."""
        has_outcome = ~self.outcome.isnan()
        return has_outcome if self.weight is None else has_outcome & (self.weight > 0)

    @cached_property
    def all_count(self) -> bool:
        """Whether `counted` holds every vote."""
        return not self.has_abstentions and (self.weight is None or bool((self.weight > 0).all()))

    def counted_weights(self) -> Tensor:
        """As `weights`, with 0 for an abstention."""
        return self.weights() * self.counted() if self.has_abstentions else self.weights()

    @cached_property
    def side_weights(self) -> tuple[Tensor, Tensor]:
        """Each model's total of `counted_weights` as A, and as B."""
        weight, size = self.counted_weights(), self.num_models
        return sum_by(self.model_a, weight, size), sum_by(self.model_b, weight, size)

    def weights(self) -> Tensor:
        """Each vote's weight: 1 if none were given. Not to be written to."""
        return self.outcome.new_ones(()).expand(len(self)) if self.weight is None else self.weight

    def judges(self) -> Tensor:
        """Each vote's judge: 0 if none were given. Not to be written to."""
        return self.model_a.new_zeros(()).expand(len(self)) if self.judge is None else self.judge

    def by_model(self, values: Tensor) -> Tensor:
        """From a value for each vote, each model's total over its votes on either side."""
        as_a = sum_by(self.model_a, values, self.num_models)
        return as_a + sum_by(self.model_b, values, self.num_models)
