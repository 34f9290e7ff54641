"""Results and votes as flat tables, for CSV and DataFrames."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message

from evenhand._errors import MissingDependencyError
from evenhand._results import ArbitrationResult, AuditResult, FitResult, Result
from evenhand._text import spreadsheet_safe
from evenhand.v1 import results_pb2 as pb

if TYPE_CHECKING:
    import pandas as pd

_ESTIMATE_PARTS = ("standard_error", "low", "high")


def flat_columns(result: Result) -> dict[str, Any]:
    if isinstance(result, FitResult):
        return _leaderboard_columns(result.summary)
    if isinstance(result, AuditResult):
        return message_columns(pb.JudgeAudit.DESCRIPTOR, result.judges)
    assert isinstance(result, ArbitrationResult)
    totals = {f"total_{side}": result._column(f"total_{side}") for side in ("a", "b", "tie")}
    return result.comparisons._named_columns() | totals


def _leaderboard_columns(summary: pb.FitSummary) -> dict[str, Any]:
    """With categories, their boards follow the overall one, whose category is empty."""
    boards = [summary, *summary.categories]
    rows = [row for board in boards for row in board.leaderboard]
    columns = message_columns(pb.Standing.DESCRIPTOR, rows)
    changes = [{move.control: move.change for move in row.adjustments} for row in rows]
    for control in dict.fromkeys(control for change in changes for control in change):
        columns[f"{control}_adjustment"] = [change.get(control) for change in changes]
    if summary.categories:
        columns["category"] = [
            board.category or None for board in boards for _ in board.leaderboard
        ]
    return columns


def message_columns(kind: Descriptor | Any, rows: Sequence[Message]) -> dict[str, list[Any]]:
    """A column for each single field, and four for an estimate. Unset fields are None."""

    def value(message: Any, name: str) -> Any:
        if message is None:
            return None
        unset = message.DESCRIPTOR.fields_by_name[name].has_presence and not message.HasField(name)
        return None if unset else getattr(message, name)

    columns = {}
    for field in kind.fields:
        if field.message_type is None:
            columns[field.name] = [value(row, field.name) for row in rows]
        elif field.message_type is pb.Estimate.DESCRIPTOR:
            estimates = [value(row, field.name) for row in rows]
            columns[field.name] = [value(estimate, "estimate") for estimate in estimates]
            for part in _ESTIMATE_PARTS:
                columns[f"{field.name}_{part}"] = [value(estimate, part) for estimate in estimates]
    return columns


def to_frame(columns: Mapping[str, Any]) -> pl.DataFrame:
    return pl.DataFrame(
        [
            pl.Series(name, values.tolist(), pl.String)
            if isinstance(values, np.ndarray) and values.dtype == object
            else pl.Series(name, values, nan_to_null=True)
            for name, values in columns.items()
        ]
    )


def to_csv(frame: pl.DataFrame, separator: str = ",") -> str:
    for column in frame.select(pl.col(pl.String)):
        texts = column.drop_nulls().unique()
        if risky := {text: safe for text in texts if (safe := spreadsheet_safe(text)) != text}:
            frame = frame.with_columns(column.replace(risky))
    return frame.write_csv(separator=separator)


def to_pandas(columns: Mapping[str, Any]) -> "pd.DataFrame":
    try:
        import pandas as pd
    except ModuleNotFoundError:
        raise MissingDependencyError("to_pandas needs pandas; run: pip install pandas") from None
    return pd.DataFrame(dict(columns))
