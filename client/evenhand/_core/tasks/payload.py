"""Picks the columns that a task needs of a set of votes."""

from typing import NamedTuple

from evenhand._core.tasks.resolving import columns_used, resolve
from evenhand._core.votes.columns import NAME_TABLES, PROMPT_NAMES, contents_of
from evenhand._core.votes.vote_set import VoteSet
from evenhand._core.wire.chunks import Columns
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.tasks_pb2 import Task

# The names of more judges than this would not fit in a header, and a crowd's say nothing.
MOST_JUDGES_SENT_UNASKED = 10_000


class Payload(NamedTuple):
    """A task as it was given, and what it needs of the votes."""

    task: Task
    catalog: Catalog
    columns: Columns


def payload_of(task: Task, votes: VoteSet) -> Payload:
    """Raises an `InputError` if the task cannot be run on these votes."""
    resolved = resolve(task, votes.catalog, contents_of(votes.columns))
    is_crowd = task.HasField("fit") and len(votes.catalog.judges) > MOST_JUDGES_SENT_UNASKED
    used = columns_used(resolved, [*votes.columns, PROMPT_NAMES], ["judge"] if is_crowd else [])
    columns = {
        name: column
        for name, column in votes.wire_columns(PROMPT_NAMES in used).items()
        if name in used
    }
    catalog = Catalog(judges_are_guessed=votes.judges_are_guessed)
    catalog.MergeFrom(votes.catalog)
    for name, table in NAME_TABLES.items():
        if name not in columns:
            catalog.ClearField(table)  # type: ignore[arg-type]
    return Payload(task, catalog, columns)
