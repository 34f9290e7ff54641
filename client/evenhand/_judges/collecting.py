"""Runs a session to its end, and turns its votes into a file or a `Comparisons`."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any

import polars as pl

from evenhand._core.checks import check_range
from evenhand._core.columns import COLUMN_TYPES
from evenhand._core.errors import ServiceError
from evenhand._files.writing import check_votes_path, write_votes
from evenhand._judges.session import Session
from evenhand._model.comparisons import Comparisons


def collect(
    session: Session,
    output: str | PathLike[str] | None,
    max_calls: int | None,
    on_progress: Callable[[str, float], None] | None,
) -> list[dict[str, Any]]:
    check_range("max_calls", max_calls or 0, 0)
    if output is not None:
        check_votes_path(output)
    votes = session.run(max_calls, on_progress or (lambda _stage, _done: None))
    stops = [f"{t.judge}: {t.stopped}" for t in session.tallies.values() if t.stopped]
    if stops and all(vote["outcome"] is None for vote in votes):
        raise ServiceError(f"no judge gave a vote ({'; '.join(stops)})", "JUDGES_FAILED")
    if votes and output is not None:
        write_votes(pl.DataFrame(votes, infer_schema_length=None).to_dict(), output)
    return votes


def as_comparisons(votes: Sequence[Mapping[str, Any]]) -> Comparisons:
    names = [name for name in COLUMN_TYPES if not votes or name in votes[0]]
    columns: dict[str, Any] = {name: [vote[name] for vote in votes] for name in names}
    return Comparisons(**columns)
