"""Results as flat columns, for CSV and DataFrames."""

from collections.abc import Sequence
from typing import Any

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message

from evenhand._core.gate.combining import with_parts
from evenhand._core.tasks.criteria import each_criterion
from evenhand._render.tables.fit_tables import asked_categories
from evenhand._render.tables.left_out import left_out_sentences
from evenhand.v1 import results_pb2 as pb
from evenhand.v1.shares_pb2 import Share

_ESTIMATE_PARTS = ("standard_error", "low", "high")
# Lists that go in one cell.
_SEPARATORS = {"allowed": " ", "blocked_by": " ", "loosened": "; "}


def leaderboard_columns(summary: pb.FitSummary) -> dict[str, Any]:
    """The overall leaderboard, with an empty category, and then each category's own."""
    parts = [
        (fit, each) for fit in each_criterion(summary) for each in (fit, *asked_categories(fit))
    ]
    boards = [board for _, board in parts]
    rows = [row for board in boards for row in board.leaderboard]
    columns = message_columns(pb.Standing.DESCRIPTOR, rows)
    changes = [{move.control: move.change for move in row.adjustments} for row in rows]
    for control in dict.fromkeys(control for change in changes for control in change):
        columns[f"{control}_adjustment"] = [change.get(control) for change in changes]
    if summary.criteria:
        columns["criterion"] = [fit.criterion for fit, each in parts for _ in each.leaderboard]
    if any(board.HasField("category") for board in boards[1:]):
        columns["category"] = [each.category or None for each in boards for _ in each.leaderboard]
    if boards[0].HasField("anchoring"):
        anchored = [row for board in boards for row in board.anchoring.models]
        columns |= message_columns(pb.AnchoredModel.DESCRIPTOR, anchored)
    for name in ("provisional", "pinned"):  # Last, because programs may read columns by position.
        columns[name] = columns.pop(name)
    both_bad = {name: columns.pop(name) for name in [*columns] if name.startswith("both_bad_rate")}
    if any(row.HasField("both_bad_rate") for row in rows):
        columns |= both_bad
    return columns


def audit_columns(summary: pb.AuditSummary) -> dict[str, Any]:
    """A row for each judge, and then one for each listed voter."""
    judges = message_columns(pb.JudgeAudit.DESCRIPTOR, summary.judges)
    if not summary.HasField("voter_audit"):
        return judges
    voters = message_columns(pb.ListedVoter.DESCRIPTOR, summary.voter_audit.listed)
    if all(number is None for number in voters["voter_id"]):
        del voters["voter_id"]
    if not summary.judges:
        return voters
    no_judges, no_voters = [None] * len(summary.judges), [None] * len(voters["voter"])
    return {
        name: judges.get(name, no_judges) + voters.get(name, no_voters) for name in judges | voters
    }


def decision_columns(decision: pb.GateDecision) -> dict[str, Any]:
    """A row for the whole decision, and one for each candidate, criterion and category in it."""
    rows: list[dict[str, Any]] = []
    for each in with_parts(decision):
        whole = {n: c[0] for n, c in message_columns(pb.GateDecision.DESCRIPTOR, [each]).items()}
        rows.append(whole)
        for part in () if each.criteria or each.candidates else each.categories:
            own = message_columns(pb.CategoryDecision.DESCRIPTOR, [part])
            rows.append(whole | {n: c[0] for n, c in own.items()} | {"prompts_needed": None})
    for sentence in left_out_sentences(decision):
        rows = [row | {"left_out": sentence} for row in rows]
    return {name: [row.get(name) for row in rows] for row in rows for name in row}


def message_columns(kind: Descriptor | Any, rows: Sequence[Message]) -> dict[str, list[Any]]:
    """A column for each scalar field, and four for an estimate. Unset fields are None."""

    def value(message: Any, name: str) -> Any:
        if message is None:
            return None
        unset = message.DESCRIPTOR.fields_by_name[name].has_presence and not message.HasField(name)
        return None if unset else getattr(message, name)

    columns = {}
    for field in kind.fields:
        if separator := _SEPARATORS.get(field.name):
            columns[field.name] = [separator.join(getattr(row, field.name)) for row in rows]
        elif field.message_type is None:
            columns[field.name] = [value(row, field.name) for row in rows]
        elif field.message_type in (pb.Estimate.DESCRIPTOR, Share.DESCRIPTOR):
            estimates = [value(row, field.name) for row in rows]
            columns[field.name] = [value(estimate, "estimate") for estimate in estimates]
            for part in _ESTIMATE_PARTS:
                columns[f"{field.name}_{part}"] = [value(estimate, part) for estimate in estimates]
    return columns
