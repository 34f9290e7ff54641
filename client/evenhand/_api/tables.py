"""Results as flat columns, for CSV and DataFrames."""

from collections.abc import Sequence
from typing import Any

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message

from evenhand._render.tables.fit_tables import asked_categories
from evenhand.v1 import results_pb2 as pb

_ESTIMATE_PARTS = ("standard_error", "low", "high")


def leaderboard_columns(summary: pb.FitSummary) -> dict[str, Any]:
    """The overall leaderboard, with an empty category, and then each category's own."""
    boards = [summary, *asked_categories(summary)]
    rows = [row for board in boards for row in board.leaderboard]
    columns = message_columns(pb.Standing.DESCRIPTOR, rows)
    changes = [{move.control: move.change for move in row.adjustments} for row in rows]
    for control in dict.fromkeys(control for change in changes for control in change):
        columns[f"{control}_adjustment"] = [change.get(control) for change in changes]
    if boards[1:]:
        columns["category"] = [each.category or None for each in boards for _ in each.leaderboard]
    if summary.HasField("anchoring"):
        anchored = [row for board in boards for row in board.anchoring.models]
        columns |= message_columns(pb.AnchoredModel.DESCRIPTOR, anchored)
    for name in ("provisional", "pinned"):  # Last, because programs may read columns by position.
        columns[name] = columns.pop(name)
    return columns


def decision_columns(decision: pb.GateDecision) -> dict[str, Any]:
    """One row for the overall decision, with an empty category, then one for each category."""
    whole = message_columns(pb.GateDecision.DESCRIPTOR, [decision])
    if not decision.categories:
        return whole
    parts = message_columns(pb.CategoryDecision.DESCRIPTOR, decision.categories)
    parts["prompts_needed"] = [None] * len(decision.categories)
    return {
        name: first + parts.get(name, first * len(decision.categories))
        for name, first in (whole | {"category": [None]}).items()
    }


def message_columns(kind: Descriptor | Any, rows: Sequence[Message]) -> dict[str, list[Any]]:
    """A column for each scalar field, and four for an estimate. Unset fields are None."""

    def value(message: Any, name: str) -> Any:
        if message is None:
            return None
        unset = message.DESCRIPTOR.fields_by_name[name].has_presence and not message.HasField(name)
        return None if unset else getattr(message, name)

    columns = {}
    for field in kind.fields:
        if field.name in ("allowed", "blocked_by"):
            columns[field.name] = [" ".join(getattr(row, field.name)) for row in rows]
        elif field.message_type is None:
            columns[field.name] = [value(row, field.name) for row in rows]
        elif field.message_type is pb.Estimate.DESCRIPTOR:
            estimates = [value(row, field.name) for row in rows]
            columns[field.name] = [value(estimate, "estimate") for estimate in estimates]
            for part in _ESTIMATE_PARTS:
                columns[f"{field.name}_{part}"] = [value(estimate, part) for estimate in estimates]
    return columns
