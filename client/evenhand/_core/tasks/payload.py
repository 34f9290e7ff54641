"""Picks out the columns that a task needs from a set of votes."""

from typing import NamedTuple

from evenhand._core.tasks.resolving import columns_used, resolve
from evenhand._core.votes.columns import NAME_TABLES, PROMPT_NAMES, contents_of
from evenhand._core.votes.vote_set import VoteSet
from evenhand._core.wire.chunks import Columns
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.tasks_pb2 import Task

# With more judges, a fit sends them only if an option needs them: their names swell the header.
LARGE_CROWD = 10_000


class Payload(NamedTuple):
    """A task as it was given, with the names and columns of the votes that it needs."""

    task: Task
    catalog: Catalog
    columns: Columns


def payload_of(task: Task, votes: VoteSet) -> Payload:
    """Raises an `InputError` if the task cannot be run on these votes."""
    resolved = resolve(task, votes.catalog, contents_of(votes.columns))
    is_crowd = task.HasField("fit") and len(votes.catalog.judges) > LARGE_CROWD
    used = columns_used(resolved, [*votes.columns, PROMPT_NAMES], ["judge"] if is_crowd else [])
    available = votes.wire_columns(PROMPT_NAMES in used)
    columns = {name: column for name, column in available.items() if name in used}
    catalog = Catalog(judges_are_guessed=votes.judges_are_guessed)
    catalog.MergeFrom(votes.catalog)
    for name, table in NAME_TABLES.items():
        if name not in columns:
            catalog.ClearField(table)  # type: ignore[arg-type]
    return Payload(task, catalog, columns)
