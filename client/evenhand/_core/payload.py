"""Picks what a task needs of a set of votes, and cuts that into the messages of an upload."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from google.protobuf.message import Message

from evenhand._core import faults, versions
from evenhand._core.columns import NAME_TABLES, PROMPT_NAMES, contents_of, model_id
from evenhand._core.resolving import columns_used, resolve
from evenhand._core.vote_set import VoteSet
from evenhand._core.wire import CHUNK_BYTES, Columns, M, to_chunks
from evenhand.v1.comparisons_pb2 import Catalog, VoteColumns
from evenhand.v1.tasks_pb2 import Task


class Payload(NamedTuple):
    """A task as it was given, what it needs of the votes, and the checks that they call for."""

    task: Task
    catalog: Catalog
    columns: Columns
    checks: list[str]


def payload_of(task: Task, votes: VoteSet) -> Payload:
    """Raises an `InputError` if the task cannot be run on these votes."""
    resolved = resolve(task, votes.catalog, contents_of(votes.columns))
    used, checks = columns_used(resolved, [*votes.columns, PROMPT_NAMES]), []
    if telling := _columns_that_show_mixed_judges(votes, resolved):
        used += telling
        checks.append(versions.CHECK_JUDGES)
    if resolved.HasField("fit") and faults.has_heavy_abstentions(votes.columns):
        checks.append(versions.CHECK_WEIGHTS)
    columns = {
        name: column
        for name, column in votes.wire_columns(PROMPT_NAMES in used).items()
        if name in used
    }
    catalog = Catalog()
    catalog.CopyFrom(votes.catalog)
    for name, table in NAME_TABLES.items():
        if name not in columns:
            catalog.ClearField(table)  # type: ignore[arg-type]
    return Payload(task, catalog, columns, checks)


def upload_messages(kind: Callable[..., M], header: Message, columns: Columns) -> Iterator[M]:
    """Messages with the fields `header` and `votes`. A small set fits in the first."""
    chunks = to_chunks(VoteColumns, columns)
    yield kind(header=header, votes=None if header.ByteSize() > CHUNK_BYTES else next(chunks, None))
    for chunk in chunks:
        yield kind(votes=chunk)


def _columns_that_show_mixed_judges(votes: VoteSet, task: Task) -> list[str]:
    if faults.mixed_judges(votes.columns, votes.catalog.judge_fingerprints) or faults.pooled_people(
        votes.columns, votes.catalog.judges, votes.catalog.judge_fingerprints
    ):
        return [name for name in ("judge", "judge_fingerprint") if name in votes.columns]
    if "judge" in votes.columns and task.fit.HasField("baseline") and not votes.judges_are_guessed:
        baseline = model_id(votes.catalog, task.fit.baseline)
        if baseline is not None and faults.judged_apart(
            votes.columns, baseline, votes.catalog.judges
        ):
            return ["judge"]
    return []
