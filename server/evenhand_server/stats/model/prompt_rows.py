"""Faster sums within prompts, where there are many prompts and each has few of the models.

Prompts with the same number of votes are laid side by side, a prompt a column. One call into torch
then sets a vote against the earlier ones of its prompt, for thousands of prompts at once.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from evenhand_server.stats.model.design import Design
from evenhand_server.stats.tensors import block_rows, counting_order, spans

# With more votes than the models over this, a prompt is quicker as a dense row than pair by pair.
DENSE_DIVISOR = 8
# Cells in a table of prompts by models that stays in the cache.
MOST_TABLE_CELLS = 1 << 21


class PromptRows:
    """The prompts that have more than one vote. `sizes` is how many votes each prompt has."""

    def __init__(self, design: Design, prompt: Tensor, sizes: Tensor) -> None:
        self._design, votes = design, design.votes
        self._counts: list[int] = sizes.bincount(minlength=2).tolist()
        self.is_empty = len(self._counts) == 2
        self._alone = votes.model_a, votes.model_b
        if self.is_empty:
            return
        # The votes in order of their prompt's size, and then of their prompt.
        by_size = sizes.int().argsort()
        place = torch.empty_like(by_size, dtype=torch.int32)
        place[by_size] = torch.arange(len(place), dtype=torch.int32, device=place.device)
        self._order = counting_order(place.index_select(0, prompt), len(place))
        # Reading votes out of order misses the cache, and the narrower the column the less often.
        narrow = torch.int16 if design.num_models <= 1 << 15 else torch.int32
        self._sides = [side.to(narrow).index_select(0, self._order) for side in self._alone]
        self._alone = self._sides[0][: self._counts[1]], self._sides[1][: self._counts[1]]

    def _chunks(self) -> Iterator[tuple[slice, Tensor]]:
        """A run of the ordered votes, and their models as (votes a prompt, 2 sides, prompts)."""
        start = self._counts[1]
        for size, count in enumerate(self._counts[2:], 2):
            at_once = max(block_rows(self._order.device) // (4 * size), 1)
            if self._is_dense(size):
                at_once = max(MOST_TABLE_CELLS // max(self._design.num_models, size), 1)
            for rows in spans(start, start + size * count, size * at_once):
                self._design.monitor.check()
                yield rows, torch.stack([s[rows].view(-1, size).T for s in self._sides], 1).long()
            start += size * count

    def _is_dense(self, size: int) -> bool:
        return DENSE_DIVISOR * size > self._design.num_models

    def products(self, values: Tensor) -> Tensor:
        """Σ v·v′·x·x′ᵀ over each two different votes of a prompt, as (models, models)."""
        width = self._design.num_models
        half = values.new_zeros(width, width)  # With its transpose, it makes the whole.
        for rows, models in self._chunks():
            size = len(models)
            value = values.index_select(0, self._order[rows]).view(-1, size).T
            signed, row_starts = torch.stack([value, -value], 1), models * width
            if not self._is_dense(size):
                for vote in range(1, size):
                    cells = row_starts[:vote, :, None] + models[vote]
                    products = signed[:vote, :, None] * signed[vote]
                    half.view(-1).scatter_add_(0, cells.view(-1), products.view(-1))
                continue
            sums = values.new_zeros(width, models.shape[2])
            sums.scatter_add_(0, models.flatten(0, 1), signed.flatten(0, 1))
            half.addmm_(sums, sums.T, alpha=0.5)
            # That has each vote with itself too, which must come off again.
            cells, squares = (
                row_starts[:, :, None] + models[:, None],
                signed[:, :, None] * signed[:, None],
            )
            half.view(-1).scatter_add_(0, cells.view(-1), squares.view(-1).mul_(-0.5))
        return half + half.T

    def prompts_by_model(self) -> Tensor:
        """How many distinct prompts each model has a vote on, those with one vote included."""
        width, (a, b) = self._design.num_models, self._alone
        counts = (a.bincount(minlength=width) + b.bincount(minlength=width)).double()
        counts -= a[a == b].bincount(minlength=width)
        for _, models in self._chunks():
            prompts = models.shape[2]
            cells = (models + width * torch.arange(prompts, device=a.device)).view(-1)
            if width * prompts > MOST_TABLE_CELLS:
                counts += (torch.unique(cells) % width).bincount(minlength=width)
                continue
            # Of the entries that are written to one cell just one remains, and that one counts.
            entries = torch.arange(len(cells), dtype=torch.int32, device=a.device)
            table = entries.new_empty(width * prompts).scatter_(0, cells, entries)
            remains = table.index_select(0, cells) == entries
            counts.scatter_add_(0, models.view(-1), remains.double())
        return counts
