"""What to show of boards and their histories."""

from collections.abc import Collection, Sequence
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from evenhand._core.gate.combining import records_waivers, waived_codes
from evenhand._core.text import counted, quoted
from evenhand._render.tables.left_out import left_out_sentences
from evenhand._render.tables.settings import settings_phrase
from evenhand._render.tables.table import TextTable, bounds, figure
from evenhand.v1.boards_pb2 import Board, BoardEvent, Place
from evenhand.v1.results_pb2 import GateDecision


def moment(time: Timestamp) -> str:
    return f"{time.ToDatetime():%Y-%m-%dT%H:%M:%SZ}"


def labels_of(labelled: Any) -> str:
    return " ".join(f"{key}={value}" for key, value in sorted(labelled.labels.items()))


def marks_of(place: Place) -> list[str]:
    """What must be said wherever this rank or rating is shown."""
    group = [f"group {place.group + 1}"] if place.group else []
    return ["provisional", *group] if place.provisional else group


def overridden(decision: GateDecision) -> list[str]:
    """The waived codes, each with a caveat if the decision did not record whether it arose."""
    caveat = "" if records_waivers(decision) else " (if it arose)"
    return [code + caveat for code in waived_codes(decision)]


def boards_table(boards: Sequence[Board], failing: Collection[str] = ()) -> TextTable:
    """`failing` names the boards whose last refit is known to have failed."""

    def refit(board: Board) -> str:
        return ("failed" if board.name in failing else "pending") if board.stale_seconds else ""

    columns = {
        "Board": [board.name for board in boards],
        "Votes": [str(board.votes) for board in boards],
        "Batches": [str(board.batches) for board in boards],
        "Models": [str(board.models) for board in boards],
        "Revision": [str(board.revision) for board in boards],
        "Changed": [moment(board.change_time) for board in boards],
        "Refit": list(map(refit, boards)),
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
    if any(marks := [", ".join(marks_of(place)) for _, place in found]):
        columns["Notes"] = marks
    return TextTable.of_columns("", columns, ("Time", "Model", "Baseline", "Criterion", "Notes"))


def detail(event: BoardEvent) -> str:
    """One line on what happened."""
    match event.WhichOneof("detail"):
        case "batch":
            votes = counted(event.batch.votes, "vote")
            return f"batch {event.batch.number}, {votes}, request {event.batch.request_id}"
        case "settings" if event.kind == "window":
            return f"the window moved past some votes; {settings_phrase(event.settings)}"
        case "settings":
            rules = (
                f"; the gate has {settings_phrase(event.rules)}" if event.rules.ListFields() else ""
            )
            return settings_phrase(event.settings) + rules
        case "result":
            firsts = {p.criterion: p for p in reversed(event.result.places)}.values()
            first = [
                f"{quoted(p.model)} is {'provisionally ' if p.provisional else ''}first"
                + (p.criterion and f" on {quoted(p.criterion)}")
                for p in reversed(firsts)
                if p.rank == 1
            ]
            expired = ["its ratings have expired"] if event.result.expired else []
            return "; ".join([*expired, *first, *event.result.warning_codes])
        case "failure":
            return f"{event.failure.reason}: {event.failure.message}"
        case "decision":
            decision = event.decision
            codes = overridden(decision)
            waived = f" (waived: {', '.join(codes)})" if codes else ""
            loosened = f" (loosened: {'; '.join(decision.loosened)})" if decision.loosened else ""
            verdict = f"{decision.decision.upper()}: {decision.reason}{waived}{loosened}"
            return ". ".join([verdict, *left_out_sentences(decision)])
    return ""
