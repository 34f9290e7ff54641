"""Says what an event means, for a person who sees nothing else."""

from collections.abc import Iterable, Mapping

from evenhand._core.gate.combining import waived_codes
from evenhand._core.gate.verdict import FAIL, PASS
from evenhand._core.text import counted, listed, quoted
from evenhand.v1.boards_pb2 import BoardEvent, Refit
from evenhand.v1.jobs_pb2 import JOB_STATE_CANCELLED, JOB_STATE_FAILED, JobEvent
from evenhand.v1.results_pb2 import GateDecision

MOST_PLACES = 3
_CHANGES = {
    "settings": "has new settings",
    "pin": "was pinned",
    "unpin": "was unpinned",
    "window": "has moved its window",
}
_GAP_CAUSES = {
    "job": "they expired, or Redis lost them,",
    "board": "their board was deleted, or the database was restored or replaced,",
}


def board_sentence(event: BoardEvent) -> str:
    board = f"board {quoted(event.board)}"
    if event.kind == "decision":
        text = _decision(event.decision, board)
    elif event.kind == "result":
        text = f"The {board} has a new result on {counted(event.votes, 'vote')}."
        text += _leaders(event.result) + _warnings(event.result.warning_codes)
    elif event.kind == "failure":
        text = f"A refit of the {board} FAILED ({event.failure.reason}): {event.failure.message}."
    elif event.HasField("batch"):
        verb = "added to" if event.kind == "batch" else "retracted from"
        votes = counted(event.batch.votes, "vote")
        text = f"Batch {event.batch.number}, of {votes}, was {verb} the {board}."
    else:
        text = f"The {board} {_CHANGES.get(event.kind, f'had a {event.kind}')}."
    return text + _labels(event.labels)


def job_sentence(event: JobEvent) -> str:
    job = event.job
    name = f"The {job.kind} job {job.id}"
    if job.state == JOB_STATE_FAILED:
        text = f"{name} FAILED ({job.failure.reason}): {job.failure.message}."
    elif job.state == JOB_STATE_CANCELLED:
        text = f"{name} was cancelled."
    else:  # Not "succeeded", which could be taken for a passed gate.
        text = f"{name} has a result on {counted(job.votes, 'vote')}."
        if kind := event.summary.WhichOneof("kind"):
            text += _warnings(each.code for each in getattr(event.summary, kind).warnings)
    return text + _labels(job.labels)


def gap_sentence(origin: str) -> str:
    return (
        f"Some {origin} events may have been MISSED: {_GAP_CAUSES[origin]} before they were "
        "forwarded. Forwarding goes on with those that are left."
    )


def _decision(decision: GateDecision, board: str) -> str:
    """The verdict comes first, since a reason can begin with good news, and can be cut short."""
    verdicts = {PASS: "Gate PASSED", FAIL: "Gate FAILED"}
    verdict = verdicts.get(decision.decision, "Gate INCONCLUSIVE (do not release)")
    caveats = [f"allowing {code}" for code in waived_codes(decision)] + [*decision.loosened]
    if decision.decision == PASS and caveats:
        verdict += f" with exceptions ({'; '.join(caveats)})"
    is_of_several = len(decision.candidates) > 1 and not decision.best
    candidates = decision.candidates if is_of_several else [decision]
    match = f"{listed(each.candidate for each in candidates)} against {quoted(decision.baseline)}"
    return f"{verdict} for {match} on the {board}: {decision.reason}."


def _leaders(result: Refit) -> str:
    # Ratings of different criteria, or of models that never met, make no single order.
    if len({(place.criterion, place.group) for place in result.places}) != 1:
        return ""
    leaders = [
        f"{quoted(place.model)} {place.rating.estimate:.0f}"
        + (" (provisional)" if place.provisional else "")
        for place in result.places[:MOST_PLACES]
    ]
    return f" Highest ratings: {', '.join(leaders)}."


def _warnings(codes: Iterable[str]) -> str:
    names = ", ".join(dict.fromkeys(codes))
    return f" Warnings: {names}." if names else ""


def _labels(labels: Mapping[str, str]) -> str:
    pairs = ", ".join(quoted(f"{name}={labels[name]}") for name in sorted(labels))
    return f" Labels: {pairs}." if pairs else ""
