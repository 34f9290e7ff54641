"""Joins sets of votes that have different models and columns."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand._core.errors import InputError
from evenhand._core.text import letters, name_key, quoted
from evenhand._core.votes.columns import NAME_TABLES, WHEN_ABSENT, has_lengths
from evenhand._core.votes.controls import FEATURE, STYLE_COLUMNS, features_in
from evenhand._core.votes.vote_set import VoteSet
from evenhand.v1.comparisons_pb2 import Catalog

log = logging.getLogger("evenhand")
_SIDES = ("model_a", "model_b")
# So many votes from an arena that offers the verdict all but surely hold a both-bad one.
_ENOUGH_FOR_BOTH_BAD = 50
# One set's column: the names that its ids stand for, and the ids.
Coded = tuple[Sequence[str], NDArray[Any]]


def join_sets(sets: Sequence[VoteSet], quietly: bool = False, allow_twins: bool = False) -> VoteSet:
    """The votes of all the sets in order, as `Comparisons.concat` describes.

    `allow_twins` is for a board's batches, whose spellings were accepted as each was added.
    """
    numbered = {n: part for n, part in enumerate(sets) if part.catalog.vote_count} or {0: sets[0]}
    parts = _with_both_bad_unknown(_with_alike_columns(list(numbered.values())))
    catalog, columns = Catalog(), {}
    prompt_names: list[str] = []
    unusable = {name: why for part in parts for name, why in part.unusable.items()}

    if len({bool(part.catalog.models) for part in parts}) > 1:
        raise InputError("some sets name their models and others number them; name them in all")
    if parts[0].catalog.models:
        for side in _SIDES:
            models, columns[side] = _recoded([(p.table(side), p.columns[side]) for p in parts])
        if not allow_twins:
            check_no_new_twins([part.table(side) for part in parts])
        catalog.models.extend(models)
    else:
        catalog.num_models = max(part.catalog.num_models for part in parts)

    for name in dict.fromkeys(name for part in parts for name in part.columns):
        lacking = [n for n, part in zip(numbered, parts, strict=True) if name not in part.columns]
        if name in columns:
            continue
        if name in NAME_TABLES:
            table, columns[name] = _recoded([_names_or_none(part, name) for part in parts])
            getattr(catalog, NAME_TABLES[name]).extend(table)
        elif name == "prompt_id" and (lacking or any(part.prompt_names for part in parts)):
            starts = np.cumsum([0, *(part.catalog.vote_count for part in parts)])
            prompt_names, columns[name] = _recoded(list(map(prompts_of, parts, starts)))
        elif not lacking or name in WHEN_ABSENT:
            columns[name] = np.concatenate([_numbers(part, name) for part in parts])
        elif (control := _control_of(name)) not in unusable:
            unusable[control] = (
                f"set {lacking[0]} (from 0) of those joined has nothing for the {control} control; "
                "add it there, or give controls without it"
            )
            if not quietly:
                message = "The %s control's columns were left out: not every set has them"
                log.warning(message, control)
    gold = next((part.gold for part in sets if part.gold), None)
    guessed = any(part.judges_are_guessed for part in parts)
    joined = VoteSet.checked(catalog, columns, prompt_names, unusable)
    return replace(joined, judges_are_guessed=guessed, gold=gold)


def _with_alike_columns(parts: Sequence[VoteSet]) -> list[VoteSet]:
    """The sets with their lengths in one form, and each feature under one spelling."""
    has_sides = all("length_a" in part.columns for part in parts)
    has_difference = all("length_difference" in part.columns for part in parts)
    spelling: dict[str, str] = {}
    alike = []
    for part in parts:
        columns = dict(part.columns)
        if has_sides and not has_difference:
            columns.pop("length_difference", None)
        if not has_sides and "length_a" in columns:
            columns["length_difference"] = columns.pop("length_a") - columns.pop("length_b")
        for name in features_in(part.columns):
            first_spelling = spelling.setdefault(letters(name), name)
            columns[FEATURE + first_spelling] = columns.pop(FEATURE + name)
        alike.append(replace(part, columns=columns))
    return alike


def _with_both_bad_unknown(parts: list[VoteSet]) -> list[VoteSet]:
    """Marks the sets that do not record both-bad verdicts, as they would dilute its rate.

    Once one set has recorded some, a small one that follows may simply have had none.
    """
    first = next((n for n, part in enumerate(parts) if "both_bad" in part.columns), None)
    if first is None:
        return parts
    marked = []
    for n, part in enumerate(parts):
        count = part.catalog.vote_count
        is_unknown = "both_bad" not in part.columns and (n < first or count >= _ENOUGH_FOR_BOTH_BAD)
        mark = {"both_bad_unknown": np.ones(count, bool)} if is_unknown else {}
        marked.append(replace(part, columns=part.columns | mark))
    return marked


def _recoded(coded: Sequence[Coded]) -> tuple[list[str], NDArray[Any]]:
    """One sorted table of all the names, and the joined column as ids into it."""
    table = sorted({name for names, _ in coded for name in names})
    place = {name: index for index, name in enumerate(table)}
    parts = [np.array([place[name] for name in names], np.int32)[ids] for names, ids in coded]
    return table, np.concatenate(parts)


def check_no_new_twins(tables: Sequence[Sequence[str]]) -> None:
    """Refuses spellings of one name, which would split its votes, unless one table has them all."""
    spellings: defaultdict[str, set[str]] = defaultdict(set)
    for name in set[str]().union(*tables):
        spellings[name_key(name)].add(name)
    groups = sorted(sorted(group) for group in spellings.values() if len(group) > 1)
    known = [set(table) for table in tables] if groups else []
    for group in groups:
        fullest = max((table.intersection(group) for table in known), key=len)
        if others := [name for name in group if name not in fullest]:
            first, second = sorted([min(fullest), others[0]])
            raise InputError(
                f"{quoted(first)} and {quoted(second)} differ only in letter case or form; "
                "spell them alike if they are the same, or rename one"
            )


def _names_or_none(part: VoteSet, column: str) -> Coded:
    if column in part.columns:
        return part.table(column), part.columns[column]
    return [str(WHEN_ABSENT[column])], np.zeros(part.catalog.vote_count, np.int32)


def prompts_of(part: VoteSet, start: int) -> Coded:
    """`start` is the set's first row among all. Without prompt ids, each vote is a prompt."""
    if "prompt_id" not in part.columns:
        count = part.catalog.vote_count
        return [f"(vote {row})" for row in range(start, start + count)], np.arange(count)
    if part.prompt_names:
        return part.prompt_names, part.columns["prompt_id"]
    ids, places = np.unique(part.columns["prompt_id"], return_inverse=True)
    return [str(each) for each in ids.tolist()], places


def _numbers(part: VoteSet, column: str) -> NDArray[Any]:
    if column in part.columns:
        return part.columns[column]
    return np.full(part.catalog.vote_count, WHEN_ABSENT[column])


def _control_of(column: str) -> str:
    if has_lengths([column]):
        return "length"
    return "style" if column in STYLE_COLUMNS else column.removeprefix(FEATURE)
