"""What to show of boards and their histories."""

from collections.abc import Sequence
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from evenhand._core.text import counted, quoted
from evenhand._render.tables.left_out import left_out_sentences
from evenhand._render.tables.settings import settings_phrase
from evenhand._render.tables.table import TextTable, bounds, figure
from evenhand.v1.boards_pb2 import Board, BoardEvent


def moment(time: Timestamp) -> str:
    return f"{time.ToDatetime():%Y-%m-%dT%H:%M:%SZ}"


def labels_of(labelled: Any) -> str:
    return " ".join(f"{key}={value}" for key, value in sorted(labelled.labels.items()))


def boards_table(boards: Sequence[Board]) -> TextTable:
    columns = {
        "Board": [board.name for board in boards],
        "Votes": [str(board.votes) for board in boards],
        "Batches": [str(board.batches) for board in boards],
        "Models": [str(board.models) for board in boards],
        "Revision": [str(board.revision) for board in boards],
        "Changed": [moment(board.change_time) for board in boards],
        "Refit": ["pending" if board.stale_seconds else "" for board in boards],
    }
    return TextTable.of_columns("", columns, ("Board", "Changed", "Refit"))


def history_table(events: Sequence[BoardEvent]) -> TextTable:
    columns = {
        "Time": [moment(event.time) for event in events],
        "Revision": [str(event.revision) for event in events],
        "Votes": [str(event.votes) for event in events],
        "Kind": [event.kind for event in events],
        "By": [event.submitter for event in events],
        "Labels": [labels_of(event) for event in events],
        "Detail": [detail(event) for event in events],
    }
    return TextTable.of_columns("", columns, ("Time", "Kind", "By", "Labels", "Detail"))


def places_table(events: Sequence[BoardEvent]) -> TextTable:
    """One row for each model in each result."""
    found = [(event, place) for event in events for place in event.result.places]
    columns = {
        "Time": [moment(event.time) for event, _ in found],
        "Revision": [str(event.revision) for event, _ in found],
        "Votes": [str(event.votes) for event, _ in found],
        "Model": [place.model for _, place in found],
        "Rank": [str(place.rank) for _, place in found],
        "Rating": [figure(place, "rating", ".0f") for _, place in found],
        "95% interval": [bounds(place.rating, ".0f") for _, place in found],
        "Baseline": [event.result.baseline for event, _ in found],
    }
    if any(place.criterion for _, place in found):
        columns["Criterion"] = [place.criterion for _, place in found]
    return TextTable.of_columns("", columns, ("Time", "Model", "Baseline", "Criterion"))


def detail(event: BoardEvent) -> str:
    """One line on what happened."""
    match event.WhichOneof("detail"):
        case "batch":
            votes = counted(event.batch.votes, "vote")
            return f"batch {event.batch.number}, {votes}, request {event.batch.request_id}"
        case "settings":
            rules = (
                f"; the gate has {settings_phrase(event.rules)}" if event.rules.ListFields() else ""
            )
            return settings_phrase(event.settings) + rules
        case "result":
            firsts = {p.criterion: p for p in reversed(event.result.places)}.values()
            first = [
                f"{quoted(p.model)} is first" + (p.criterion and f" on {quoted(p.criterion)}")
                for p in reversed(firsts)
                if p.rank == 1
            ]
            expired = ["its ratings have expired"] if event.result.expired else []
            return "; ".join([*expired, *first, *event.result.warning_codes])
        case "failure":
            return f"{event.failure.reason}: {event.failure.message}"
        case "decision":
            decision = event.decision
            waived = f" (waived: {', '.join(decision.allowed)})" if decision.allowed else ""
            loosened = f" (loosened: {'; '.join(decision.loosened)})" if decision.loosened else ""
            verdict = f"{decision.decision.upper()}: {decision.reason}{waived}{loosened}"
            return ". ".join([verdict, *left_out_sentences(decision)])
    return ""
