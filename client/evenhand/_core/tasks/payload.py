"""Picks out the columns that a task needs from a set of votes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand._core.tasks.resolving import columns_used, resolve
from evenhand._core.tasks.rules import audits_judges
from evenhand._core.votes.columns import (
    NAME_TABLES,
    NO_NAME,
    PROMPT_NAMES,
    UNKNOWN_VOTER,
    contents_of,
)
from evenhand._core.votes.vote_set import VoteSet
from evenhand._core.wire.chunks import Columns
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.results_pb2 import Summary
from evenhand.v1.tasks_pb2 import Task

# The names of more judges than this are sent only if an option needs them: they fill the header.
LARGE_CROWD = 10_000


class Payload(NamedTuple):
    """A task as it was given, with the names and columns of the votes that it needs."""

    task: Task
    catalog: Catalog
    columns: Columns


def payload_of(task: Task, votes: VoteSet) -> Payload:
    """Raises an `InputError` if the task cannot be run on these votes."""
    resolved = resolve(task, votes.catalog, contents_of(votes.columns))
    used = columns_used(resolved, [*votes.columns, PROMPT_NAMES])
    available = votes.wire_columns(PROMPT_NAMES in used)
    columns = {name: column for name, column in available.items() if name in used}
    catalog = Catalog(judges_are_guessed=votes.judges_are_guessed)
    catalog.MergeFrom(votes.catalog)
    if "voter" in columns:
        columns["voter"] = _anonymous(columns["voter"], catalog.voters)
        catalog.voter_ids.update(_ids_of({*resolved.fit.exclude_voter}, catalog.voters))
    if _has_only_a_crowd(resolved, catalog):
        columns.setdefault("voter", _anonymous(columns.pop("judge"), catalog.judges))
    catalog.has_unnamed_voters = resolved.HasField("audit") and "voter" in columns
    for name, table in NAME_TABLES.items():
        if name not in columns or name == "voter":
            catalog.ClearField(table)  # type: ignore[arg-type]
    return Payload(task, catalog, columns)


def name_voters(summary: Summary, catalog: Catalog) -> None:
    """Gives an audit's voters the names that its payload left out. `catalog` is the votes' own."""
    if summary.audit.HasField("voter_audit"):
        audit = summary.audit.voter_audit
        audit.column = "voter" if catalog.voters else "judge"
        for row in audit.listed:
            if row.HasField("voter_id"):
                row.voter = (catalog.voters or catalog.judges)[row.voter_id]
                row.ClearField("voter_id")


def _has_only_a_crowd(task: Task, catalog: Catalog) -> bool:
    """Whether the judges are so many that they are only voters, whom no option asks for by name."""
    judges, fit = len(catalog.judges), task.fit
    if judges <= LARGE_CROWD:
        return False
    if task.HasField("audit"):
        return not (audits_judges(task.audit, judges) or "family" in task.audit.controls.names)
    needs_names = fit.per_judge or fit.HasField("gold") or "family" in fit.controls.names
    return task.HasField("fit") and not (needs_names or fit.exclude_judge)


def _ids_of(wanted: set[str], names: Sequence[str]) -> dict[str, int]:
    """The ids that `_anonymous` gives these voters. No other voter's name is sent."""
    found = {name: number for number, name in enumerate(names if wanted else ()) if name in wanted}
    return found | {NO_NAME: UNKNOWN_VOTER} if NO_NAME in found else found


def _anonymous(ids: NDArray[Any], names: Sequence[str]) -> NDArray[Any]:
    """Voters' ids in the form that needs no table of names."""
    if NO_NAME not in names:
        return ids
    return np.where(ids == list(names).index(NO_NAME), UNKNOWN_VOTER, ids).astype(ids.dtype)
