"""Sums of design rows by prompt, for the sandwich and for eliminating prompt effects."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from evenhand_server.stats.design import Design
from evenhand_server.stats.tensors import block_rows, renumber, spans

# Cells in a dense chunk: 32 MiB of float64, however many prompts there are.
CHUNK_CELLS = 1 << 22
# Multiplications in one chunk's dense product, so that an order to stop is heard in good time.
CHUNK_WORK = 1 << 32
# Prompts in a sparse chunk, which bounds the memory of its product.
SPARSE_CHUNK_PROMPTS = 1 << 14
# Up to this many parameters, the dense product is quick however empty S is.
MOST_ALWAYS_DENSE = 500
# A vote costs the sparse product about as much as this many cells of S cost the dense one.
SPARSE_VOTE_COST = 200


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
        self.sizes = torch.bincount(self.prompt, minlength=self.count)
        # Dense products waste nearly all their work when a prompt touches few of many parameters.
        self._sparse = (
            design.size > MOST_ALWAYS_DENSE
            and SPARSE_VOTE_COST * len(votes) < self.count * design.size
        )
        self._order: Tensor | None = None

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
        return self._sparse_gram(values) if self._sparse else self._dense_gram(values)

    def _dense_gram(self, values: Tensor) -> Tensor:
        size = self._design.size
        gram = values.new_zeros(size, size)
        for _, dense in self.sums(values):
            gram.addmm_(dense.T, dense)
        return gram

    def _sparse_gram(self, values: Tensor) -> Tensor:
        """The same product, from only the cells of S that some vote touches."""
        size = self._design.size
        gram = values.new_zeros(size, size)
        for chunk in self._chunks(SPARSE_CHUNK_PROMPTS):
            entries = list(self._entries(chunk, values))
            if not entries:
                continue
            index, value = (torch.cat(parts) for parts in zip(*entries, strict=True))
            with warnings.catch_warnings(action="ignore"):  # torch calls its sparse support beta
                sparse = torch.sparse_coo_tensor(
                    torch.stack([index // size, index % size]),
                    value,
                    (chunk.prompts.stop - chunk.prompts.start, size),
                    device=value.device,
                ).coalesce()
                gram += torch.sparse.mm(sparse.t(), sparse)
        return gram

    def prompts_by_model(self) -> Tensor:
        """How many distinct prompts each model has a vote on, as float64 (models,)."""
        votes = self._design.votes
        start = self.prompt.long() * votes.num_models
        met, _ = renumber(torch.cat([start + votes.model_a, start + votes.model_b]))
        return torch.bincount(met % votes.num_models, minlength=votes.num_models).double()
