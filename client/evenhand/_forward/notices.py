"""An event in the one form from which each destination makes its own."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from google.protobuf.message import Message

from evenhand._core.gate.verdict import FAIL, PASS
from evenhand._core.text import printable
from evenhand._core.wire.json_form import to_json
from evenhand._forward.kinds import JOB_KINDS
from evenhand._forward.sentences import board_sentence, gap_sentence, job_sentence
from evenhand.v1.boards_pb2 import BoardEvent
from evenhand.v1.jobs_pb2 import JobEvent

Severity = Literal["INFO", "WARN", "ERROR"]
# A receiver that refuses a large body would refuse it for ever, and hold up all that follows.
MOST_DETAIL_BYTES = 40_000
LONGEST_TEXT = 2_000


@dataclass(frozen=True)
class Notice:
    """`origin` is "job" or "board", and `subject` is the job's id or the board's name."""

    id: str
    origin: str
    kind: str
    time: datetime
    text: str
    severity: Severity
    subject: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    detail: Mapping[str, Any] = field(default_factory=dict)

    @property
    def type(self) -> str:
        return f"evenhand.{self.origin}.{self.kind}"


def board_notice(event: BoardEvent) -> Notice:
    severity: Severity = "ERROR" if event.kind == "failure" else "INFO"
    if event.kind == "decision" and event.decision.decision != PASS:
        severity = "ERROR" if event.decision.decision == FAIL else "WARN"
    return Notice(
        id=event.id,
        origin="board",
        kind=event.kind,
        time=event.time.ToDatetime(UTC),
        text=_one_line(board_sentence(event)),
        severity=severity,
        subject=event.board,
        labels=dict(event.labels),
        detail=_detail(event),
    )


def job_notice(event: JobEvent) -> Notice:
    job, kind = event.job, JOB_KINDS[event.job.state]
    return Notice(
        id=f"job-{job.id}",  # A job has exactly one event in a final state.
        origin="job",
        kind=kind,
        time=job.finish_time.ToDatetime(UTC),
        text=_one_line(job_sentence(event)),
        severity="ERROR" if kind == "failure" else "INFO",
        subject=job.id,
        labels=dict(job.labels),
        detail=_detail(event),
    )


def gap_notice(origin: str, lost_cursor: str) -> Notice:
    digest = hashlib.sha256(f"{origin} {lost_cursor}".encode()).hexdigest()[:32]
    return Notice(f"gap-{digest}", origin, "gap", datetime.now(UTC), gap_sentence(origin), "WARN")


def _one_line(text: str) -> str:
    text = printable(text).replace("\u2028", r"\u2028").replace("\u2029", r"\u2029")
    return text if len(text) <= LONGEST_TEXT else text[: LONGEST_TEXT - 1] + "…"


def _detail(event: Message) -> dict[str, Any]:
    """The event as JSON. If that is too large, its lists are cut, and `truncated` says so."""
    detail = json.loads(to_json(event, None)) | {"truncated": False}
    del detail["cursor"]
    for most in (100, 20, 5, 1, 0):
        if len(json.dumps(detail)) > MOST_DETAIL_BYTES:
            detail = _cut(detail, most) | {"truncated": True}
    return dict(detail)


def _cut(value: Any, most: int) -> Any:
    if isinstance(value, dict):
        return {name: _cut(each, most) for name, each in value.items()}
    return [_cut(each, most) for each in value[:most]] if isinstance(value, list) else value
