"""Sums of design rows by prompt, for the sandwich and for eliminating prompt effects."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from evenhand_server.stats.model.design import Design
from evenhand_server.stats.model.prompt_rows import PromptRows
from evenhand_server.stats.model.sums import gram_sum, row_sum
from evenhand_server.stats.tensors import block_rows, spans

# Cells in a dense chunk: 32 MiB of float64, however many prompts there are.
CHUNK_CELLS = 1 << 22
# Multiplications in one chunk's dense product, so that an order to stop is heard in good time.
CHUNK_WORK = 1 << 32
# Going by pairs of votes costs about this many of the dense product's multiplications: for each
# vote, and again for each vote and term.
PAIRING_COST = 150
# Up to this many cells a vote, a table of prompts by models is quicker to mark than votes to sort.
MOST_CELLS_PER_VOTE = 16


@dataclass(frozen=True)
class _Chunk:
    """A run of prompts, and the indices of their votes. None stands for all the votes."""

    prompts: slice
    rows: Tensor | None


class Clusters:
    """The (prompts, parameters) matrix S whose row g is Σ v·x over the votes of prompt g.

    The caller gives v, a value for each vote. S is only ever built a chunk at a time. `prompt` is
    each vote's prompt, `count` the number of prompts, and `sizes` how many votes each has.
    """

    def __init__(self, design: Design) -> None:
        votes = design.votes
        if votes.prompt is None:
            raise ValueError("the votes have no prompts")
        self._design, self.prompt, self.count = design, votes.prompt, votes.num_prompts
        self._order: Tensor | None = None

    @cached_property
    def sizes(self) -> Tensor:
        return torch.bincount(self.prompt, minlength=self.count)

    def _chunks(self, prompts_at_once: int) -> Iterator[_Chunk]:
        """Split the prompts into runs of at most `prompts_at_once`."""
        if self.count <= prompts_at_once:
            yield _Chunk(slice(0, self.count), None)
            return
        if self._order is None:
            self._order = self.prompt.int().argsort()
        end = 0
        for prompts in spans(0, self.count, prompts_at_once):
            start, end = end, end + int(self.sizes[prompts].sum())
            yield _Chunk(prompts, self._order[start:end])

    def _entries(self, chunk: _Chunk, values: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """The chunk's part of S, as flat indices with the values to add there."""
        design, votes = self._design, self._design.votes
        length = len(votes) if chunk.rows is None else len(chunk.rows)
        for span in spans(0, length, block_rows(values.device)):
            design.monitor.check()
            rows = span if chunk.rows is None else chunk.rows[span]
            row_start = (self.prompt[rows].long() - chunk.prompts.start) * design.size
            value = values[rows]
            yield row_start + votes.model_a[rows], value
            yield row_start + votes.model_b[rows], -value
            if design.num_sections > 1:
                row_start += votes.judges()[rows] * len(design.columns)
            for control, column in enumerate(design.columns):
                yield row_start + (design.num_models + control), value * column[rows]

    def sums(self, values: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """Yield S a chunk at a time: a slice of prompts, and their dense rows."""
        size = self._design.size
        for chunk in self._chunks(max(1, min(CHUNK_CELLS // size, CHUNK_WORK // size**2))):
            dense = values.new_zeros(chunk.prompts.stop - chunk.prompts.start, size)
            for index, value in self._entries(chunk, values):
                dense.view(-1).index_add_(0, index, value)
            yield chunk.prompts, dense

    def gram(self, values: Tensor) -> Tensor:
        """SᵀS, as (parameters, parameters), from a value v for each vote."""
        design = self._design
        pairing = PAIRING_COST * len(design.votes) * (3 + design.size - design.num_models)
        is_dense = self.count * design.size**2 <= pairing
        return self._dense_gram(values) if is_dense else self._paired_gram(values)

    def _dense_gram(self, values: Tensor) -> Tensor:
        size = self._design.size
        gram = values.new_zeros(size, size)
        for _, dense in self.sums(values):
            gram.addmm_(dense.T, dense)
        return gram

    def _paired_gram(self, values: Tensor) -> Tensor:
        """The same product, where S is mostly zeros: each vote with itself, and then with the
        others of its prompt."""
        design, models = self._design, self._design.num_models
        own = gram_sum(design)
        for block in design.blocks():
            own.add(block, values[block.rows].square())
        gram = own.total()
        if not self._shared.is_empty:
            gram[:models, :models] += self._shared.products(values)
            for term, column in enumerate(self._term_columns(values), models):
                gram[term] = gram[:, term] = column
        return gram

    def _term_columns(self, values: Tensor) -> Iterator[Tensor]:
        """Each term's column of SᵀS, which is Σ v·x times the term's sum over the vote's prompt."""
        design = self._design
        for section in range(design.num_sections):
            for control in range(design.num_controls):
                by_prompt = design.zeros(self.count)
                for block in design.blocks():
                    if block.section == section:
                        scores = values[block.rows] * block.columns[control]
                        by_prompt.index_add_(0, self.prompt[block.rows], scores)
                total = row_sum(design)
                for block in design.blocks():
                    of_prompt = by_prompt.index_select(0, self.prompt[block.rows])
                    total.add(block, of_prompt.mul_(values[block.rows]))
                yield total.total()

    @cached_property
    def _shared(self) -> PromptRows:
        return PromptRows(self._design, self.prompt, self.sizes)

    def prompts_by_model(self) -> Tensor:
        """How many distinct prompts each model has a vote on, as float64 (models,)."""
        votes, models = self._design.votes, self._design.num_models
        if self.count * models > MOST_CELLS_PER_VOTE * len(votes):
            return self._shared.prompts_by_model()
        met = torch.zeros(self.count * models, dtype=torch.bool, device=self.prompt.device)
        start = self.prompt.long() * models
        met.index_fill_(0, start + votes.model_a, True).index_fill_(0, start + votes.model_b, True)
        return met.view(self.count, models).sum(0, dtype=torch.int32).double()
