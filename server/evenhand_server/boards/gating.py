"""Decides on a candidate from a board's fit, and records the decision."""

from typing import Any

from sqlalchemy import Connection, Row

from evenhand._core.checks import check_name
from evenhand._core.errors import InputError
from evenhand._core.gate.rules import Rules
from evenhand._core.tasks.pins import pin_of
from evenhand._core.votes.columns import model_id, model_names
from evenhand.v1.board_service_pb2 import GateBoardRequest
from evenhand.v1.boards_pb2 import BoardEvent
from evenhand_server.boards.fits import BoardFit
from evenhand_server.boards.locking import LockedBoard
from evenhand_server.boards.settings import settings_at
from evenhand_server.boards.vote_metadata import VoteMetadata
from evenhand_server.fingerprint import request_id_reused

# A warning on thousands of models would make the event too large to send.
MOST_MODELS_NAMED = 1000
_RULE_FIELDS = ("candidate", "baseline", "at_least", "anytime", "category_at_least", "allowed")


def rules_for(sql: Connection, board: Row[Any], request: GateBoardRequest) -> Rules:
    """The request's rules, with defaults from the board's settings. Invalid rules raise."""
    task = settings_at(sql, board).task
    pin, catalog = pin_of(task), VoteMetadata.from_row(board).catalog
    baseline = request.baseline or task.baseline or pin.settings.baseline
    if not baseline:
        raise InputError("a gate needs a baseline, the model to beat; name one, or set the board's")
    for role, model in (("candidate", request.candidate), ("baseline", baseline)):
        if model_id(catalog, model) is None:
            check_name(role, model, [*model_names(catalog), *pin.models], of="board's votes")
    asked = request if request.HasField("by_category") else task
    return Rules.checked(
        request.candidate,
        baseline,
        request.at_least if request.HasField("at_least") else 0.5,
        request.allow,
        request.anytime or not request.HasField("anytime"),
        asked.by_category if asked.HasField("by_category") else None,
        request.category_at_least if request.HasField("category_at_least") else None,
    )


def decide(locked: LockedBoard, rules: Rules, fit: BoardFit) -> BoardEvent:
    """Records a decision and returns its event. A repeated request gets the first one's event."""
    decision = rules.decide(fit.summary)
    if earlier := locked.earlier_event("decision"):
        if any(getattr(earlier.decision, f) != getattr(decision, f) for f in _RULE_FIELDS):
            raise request_id_reused(locked.entry.request_id)
        return earlier
    for warning in decision.warnings:
        del warning.models[MOST_MODELS_NAMED:]
    return locked.add_event(BoardEvent(kind="decision", decision=decision), fit.change)
