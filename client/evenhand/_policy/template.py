"""Writes a first policy file, with comments, from a look at the votes or the answers."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from evenhand._core.checks import check_name
from evenhand._core.gate.options import DEFAULT_BAR
from evenhand._core.text import listed, printable
from evenhand._core.votes.columns import contents_of, has_judged_lengths, model_names
from evenhand._core.votes.vote_set import VoteSet
from evenhand._files.answers.rows import as_answers, holds_answers, read_answer
from evenhand._files.cells.table import Table
from evenhand._files.votes.reading import votes_in
from evenhand._files.votes.score_table import holds_scores
from evenhand._policy.files import VERSION

_USUAL_BASELINES = re.compile(r"(?i)base(line)?|prod(uction)?|current|old|main|control|champion")


@dataclass(frozen=True)
class Survey:
    """What the files show. `common_opponent` is the one model that is in every vote, if any is."""

    models: Sequence[str] = ()
    criteria: Sequence[str] = ()
    categories: Sequence[str] = ()
    common_opponent: str | None = None
    has_both_orders: bool = False
    has_lengths: bool = True

    @classmethod
    def of(
        cls, tables: Sequence[Table], values: Mapping[str, str], criteria: Sequence[str]
    ) -> Self:
        if not all(holds_answers(table) and not holds_scores(table) for table in tables):
            return cls._of_votes(votes_in(tables, None, values, criteria))
        answers = [
            read_answer(t, record) for t in map(as_answers, tables) for record in t.records()
        ]
        categories = sorted({answer.category for answer in answers} - {""})
        return cls(sorted({answer.model for answer in answers}), categories=categories)

    @classmethod
    def _of_votes(cls, votes: VoteSet) -> Self:
        models, a, b = (
            model_names(votes.catalog),
            votes.columns["model_a"],
            votes.columns["model_b"],
        )
        firsts, seconds = (np.bincount(side, minlength=len(models)) for side in (a, b))
        in_all = np.flatnonzero(firsts + seconds >= len(a))
        is_known = np.all(votes.columns.get("order_known", True))
        return cls(
            models,
            list(votes.catalog.criteria),
            list(votes.catalog.categories),
            models[in_all[0]] if len(in_all) == 1 else None,
            bool(is_known and np.minimum(firsts, seconds).all()),
            has_judged_lengths(contents_of(votes.columns)),
        )

    def baseline(self, given: str | None) -> str | None:
        """The one that was given, or else the only model that looks like a baseline."""
        if given is not None and self.models:
            check_name("baseline", given, self.models, of="files")
        named = list(filter(_USUAL_BASELINES.fullmatch, self.models))
        return given or self.common_opponent or (named[0] if len(named) == 1 else None)


def policy_text(survey: Survey, baseline: str | None, reading: Mapping[str, Any]) -> str:
    """`reading` has the flags with which the files were read, which later commands will need."""
    lines = [
        "# Evenhand's release rules. Each key is a flag of `evenhand gate`, with underscores.",
        "# A flag beats this file, and the decision then says so.",
        f"version = {VERSION}",
        "",
        "[fit]",
        *_fit_lines(survey, baseline),
        *(f"{name} = {_toml(value)}" for name, value in reading.items() if value),
        "",
        "[gate]",
        *_gate_lines(survey),
    ]
    return "".join(printable(line) + "\n" for line in lines)


def _fit_lines(survey: Survey, baseline: str | None) -> Iterator[str]:
    models = f" The files have {listed(survey.models)}." if survey.models else ""
    yield f"# The model to beat.{models}"
    yield f"baseline = {_toml(baseline)}" if baseline else '# baseline = "prod"'
    yield "# The biases to remove. Without this, it is length, wherever a judge could see lengths."
    controls = ["length"] * survey.has_lengths + ["position"] * survey.has_both_orders
    # A list without length would keep that bias in once later votes do have lengths.
    is_complete = survey.has_lengths and survey.has_both_orders
    yield f"{'' if is_complete else '# '}controls = {_toml(controls)}"
    if len(survey.categories) > 1:
        yield f"# Each of the categories {listed(survey.categories)} is gated too. To stop that:"
        yield "# by_category = false"


def _gate_lines(survey: Survey) -> Iterator[str]:
    # Defaults stay commented out. Written down, they would beat a board's stricter rules.
    yield "# The chance of beating the baseline that a candidate must be shown to have."
    yield "# 0.45 asks only that it be not much worse."
    yield f"# at_least = {DEFAULT_BAR}"
    yield "# Set this if you add votes and gate again. It takes about twice the prompts to decide."
    yield "# anytime = true"
    yield "# Each criterion must pass alone. One named here must be there, and has its own bar."
    bars = dict.fromkeys(survey.criteria or ["safety"], DEFAULT_BAR)
    yield f"# require = {_toml(bars)}"


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(f'{_toml(key)} = {_toml(each)}' for key, each in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    # JSON's escapes are TOML's too. It leaves a few unprintable characters as they are.
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if printable(c) == c else f"\\u{ord(c):04x}" for c in text)
