"""A job's votes on a device, with their names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evenhand._core.votes.columns import (
    ALL_MECHANICAL,
    COLUMN_TYPES,
    LARGEST_PANEL,
    NO_NAME,
    PROMPT_NAMES,
    UNKNOWN_VOTER,
    as_count,
    contents_of,
    model_names,
)
from evenhand._core.votes.families import families_of
from evenhand._core.wire.chunks import Columns
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand_server.stats.model import controls
from evenhand_server.stats.model.voters import with_voters
from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.monitor import check_for_stop
from evenhand_server.stats.panel import balance
from evenhand_server.stats.tensors import ratio, renumber

UNNAMED_JUDGE = "judge"
# The column that numbers each vote's batch on a board, oldest first.
BATCH = "batch"


@dataclass(frozen=True)
class Kin:
    """The family of each model and judge, by name and as numbers."""

    model_names: list[str | None]
    judge_names: list[str | None]
    model: Tensor
    judge: Tensor


@dataclass(frozen=True)
class Coverage:
    """For each model: the weight of its votes, the weight that abstained, and their ratio."""

    votes: Tensor
    abstentions: Tensor
    abstention_share: Tensor


@dataclass(frozen=True)
class Dataset:
    columns: dict[str, Tensor]
    models: list[str]
    judges: list[str]
    categories: list[str]
    fingerprints: list[str]
    prompt_names: NDArray[Any] | None
    # Whether every vote of the whole job is mechanical, even in a subset of it.
    is_mechanical: bool
    judges_are_guessed: bool
    # The most copies that a board has of one batch with no prompt ids.
    batch_copies: int = 1
    # By length shape, the scale that a pin keeps.
    pinned_length_scales: Mapping[str, float] = field(default_factory=dict)
    # Whether `votes` holds down busy voters. Only a leaderboard asks for that.
    caps_voters: bool = False
    criteria: Sequence[str] = ()
    # Empty where voters were sent as bare ids.
    voters: Sequence[str] = ()

    @classmethod
    def of(cls, catalog: Catalog, columns: Columns, device: torch.device) -> Self:
        prompt_names = columns.get(PROMPT_NAMES)
        is_mechanical = ALL_MECHANICAL in contents_of(columns)
        if not catalog.vote_count:  # On the wire, an empty column and an absent one look the same.
            columns = {name: np.empty(0, dtype) for name, dtype in COLUMN_TYPES.items()}
        tensors = {
            name: torch.from_numpy(np.require(column, requirements="W")).to(device)
            for name, column in columns.items()
            if name != PROMPT_NAMES
        }
        if "voter" in tensors:
            tensors["voter"] = _as_voters(tensors["voter"], catalog.voters)
        if len(catalog.batch_rows) > 1:
            rows = torch.tensor(catalog.batch_rows, dtype=torch.int32, device=device)
            tensors[BATCH] = torch.repeat_interleave(rows)
        judges = list(catalog.judges) if "judge" in columns else [UNNAMED_JUDGE]
        tables = list(catalog.categories), list(catalog.judge_fingerprints)
        return cls(
            tensors,
            model_names(catalog),
            judges,
            *tables,
            prompt_names,
            is_mechanical,
            catalog.judges_are_guessed,
            max(catalog.batch_copies, 1),
            criteria=list(catalog.criteria) if "criterion" in columns else (),
            voters=catalog.voters,
        )

    @cached_property
    def prompts(self) -> tuple[Tensor, Tensor] | None:
        """The distinct prompt ids, and each vote's place among them."""
        return renumber(self.columns["prompt_id"]) if "prompt_id" in self.columns else None

    @cached_property
    def votes(self) -> Votes:
        """The votes to fit: `as_cast`, with their voters if `caps_voters` is set."""
        if not self.caps_voters or self.voter is None:
            return self.as_cast
        return with_voters(self.as_cast, self.voter)

    @cached_property
    def voter(self) -> Tensor | None:
        """Each vote's voter: from its own column, or the judge where the judges are a crowd.

        It is None where all votes have the same voter, who is then simply the judge.
        """
        voter = self.columns.get("voter")
        if voter is None and len(self.judges) > LARGEST_PANEL:
            voter = _as_voters(self.columns["judge"], self.judges)
        if voter is None or not len(voter):
            return None
        return None if voter.min() == voter.max() else voter

    @cached_property
    def as_cast(self) -> Votes:
        """The votes with the weights that they were given."""
        return Votes(
            len(self.models),
            self.columns["model_a"],
            self.columns["model_b"],
            self.columns["outcome"],
            weight=self.columns.get("weight"),
            prompt=self.prompts[1] if self.prompts else None,
            num_prompts=len(self.prompts[0]) if self.prompts else 0,
            judge=self.columns.get("judge"),
            num_judges=max(len(self.judges), 1),
        )

    @cached_property
    def abstained(self) -> Tensor:
        return self.columns["outcome"].isnan()

    @cached_property
    def length_difference(self) -> Tensor | None:
        if "length_a" in self.columns:
            return self.zero_mechanical(self.columns["length_a"] - self.columns["length_b"])
        delta = self.columns.get("length_difference")
        return None if delta is None else self.zero_mechanical(delta)

    def zero_mechanical(self, column: Tensor) -> Tensor:
        """The column with 0 for mechanical votes, where no judge could have preferred length.

        If all votes are mechanical, the user asked for the control, so the column is unchanged.
        """
        if self.is_mechanical or "mechanical" not in self.columns:
            return column
        return column.masked_fill(self.columns["mechanical"], 0)

    @property
    def vote_count(self) -> int:
        """The votes' total weight as a count, including abstentions."""
        weight = self.as_cast.weight
        return len(self.as_cast) if weight is None else as_count(float(weight.sum()))

    @property
    def abstention_count(self) -> int:
        if not self.votes.has_abstentions:
            return 0
        return as_count(float(self.as_cast.weights()[self.abstained].sum()))

    def length_scale(self, shape: str) -> float:
        """The length difference that the "capped" or the "tanh" shape measures the others by."""
        if shape in self.pinned_length_scales:
            return self.pinned_length_scales[shape]
        return self._rms_length if shape == "tanh" else self._median_length

    @cached_property
    def _rms_length(self) -> float:
        delta = self.length_difference
        return 0.0 if delta is None else controls.rms_length(self.votes, delta)

    @cached_property
    def _median_length(self) -> float:
        delta = self.length_difference
        return 0.0 if delta is None else controls.median_length(self.votes, delta)

    def shorter_length(self) -> Tensor | None:
        """The length of each vote's shorter answer, as a new tensor, if lengths are known."""
        if "length_a" not in self.columns:
            return None
        return torch.minimum(self.columns["length_a"], self.columns["length_b"])

    @cached_property
    def coverage(self) -> Coverage:
        votes, size = self.as_cast, len(self.models)
        lost = votes.take(self.abstained.nonzero()[:, 0])
        if votes.weight is None:
            rows = votes.model_a.bincount(minlength=size) + votes.model_b.bincount(minlength=size)
            weights = rows.double()
        else:
            weights = votes.by_model(votes.weight)
        abstentions = lost.by_model(lost.weights())
        return Coverage(weights, abstentions, ratio(abstentions, weights))

    @cached_property
    def repeats(self) -> Tensor:
        """Each model's `balance.repeats`. It is 1 with prompt ids, which account for repeats."""
        if "prompt_id" in self.columns or "length_a" not in self.columns:
            return self.votes.outcome.new_ones(len(self.models))
        part = self.take(self.votes.counted())
        return balance.repeats(part.as_cast, part.columns["length_a"], part.columns["length_b"])

    def number_of(self, model: str) -> int | None:
        return self.models.index(model) if model and model in self.models else None

    def take(self, chosen: Tensor) -> Self:
        check_for_stop()
        rows = chosen.nonzero()[:, 0]
        return replace(self, columns={name: column[rows] for name, column in self.columns.items()})

    def with_own_models(self, also: str) -> Self:
        """A copy that keeps only the models that have votes here, and the model `also`."""
        a, b = self.columns["model_a"], self.columns["model_b"]
        kept = a.new_tensor([self.models.index(also)] if also in self.models else [])
        used, places = renumber(torch.cat([a, b, kept]))
        sides = {"model_a": places[: len(a)], "model_b": places[len(a) : 2 * len(a)]}
        models = [self.models[model] for model in used.tolist()]
        return replace(self, columns=self.columns | sides, models=models)

    def with_own_categories(self) -> Self:
        """A copy that keeps only the categories that have votes here."""
        if "category" not in self.columns:
            return self
        used, places = renumber(self.columns["category"])
        categories = [self.categories[category] for category in used.tolist()]
        return replace(self, columns=self.columns | {"category": places}, categories=categories)

    def kin(self, families: Mapping[str, str]) -> Kin:
        models, judges = families_of(self.models, families), families_of(self.judges, families)
        number = {family: n for n, family in enumerate(dict.fromkeys(models + judges))}
        number[None] = controls.UNKNOWN_FAMILY
        model, judge = (
            self.columns["model_a"].new_tensor([number[family] for family in names])
            for names in (models, judges)
        )
        return Kin(models, judges, model, judge)


def _as_voters(ids: Tensor, names: Sequence[str]) -> Tensor:
    """The ids, with that of the empty name marked as unknown."""
    if NO_NAME not in names:
        return ids
    return ids.masked_fill(ids == list(names).index(NO_NAME), UNKNOWN_VOTER)
