"""Decides on a candidate from a board's fit, and records the decision."""

from typing import Any

from sqlalchemy import Connection, Row

from evenhand._core.checks import check_name
from evenhand._core.errors import InputError
from evenhand._core.gate.combining import with_parts
from evenhand._core.gate.demands import demands_of, loosenings, overridden
from evenhand._core.gate.options import GateOptions
from evenhand._core.gate.rules import Rules
from evenhand._core.tasks.criteria import each_criterion
from evenhand._core.tasks.options import declared
from evenhand._core.tasks.pins import pin_of
from evenhand._core.text import quoted
from evenhand._core.votes.columns import model_names
from evenhand.v1.board_service_pb2 import GateBoardRequest
from evenhand.v1.boards_pb2 import BoardEvent
from evenhand.v1.results_pb2 import FitSummary, GateDecision, GateRules
from evenhand_server.boards.fits import BoardFit
from evenhand_server.boards.locking import LockedBoard
from evenhand_server.boards.settings import gate_rules, settings_at
from evenhand_server.boards.vote_metadata import VoteMetadata
from evenhand_server.fingerprint import request_id_reused

# A warning on thousands of models would make the event too large to send.
MOST_MODELS_NAMED = 1000
# So that an event stays below gRPC's limit on a message.
LARGEST_DECISION = 3 << 20


def rules_for(sql: Connection, board: Row[Any], request: GateBoardRequest) -> Rules:
    """The board's rules, with what the request sets in their place. Invalid rules raise."""
    task, standing = settings_at(sql, board).task, gate_rules(sql, board)
    pin, catalog = pin_of(task), VoteMetadata.from_row(board).catalog
    own_baseline = task.baseline or pin.settings.baseline
    if not (baseline := request.baseline or own_baseline):
        raise InputError("a gate needs a baseline, the model to beat; name one, or set the board's")
    models = list(dict.fromkeys([*model_names(catalog), *pin.models]))
    check_name("baseline", baseline, models, of="board's votes")

    has_rules = bool(standing.ListFields())
    standing = overridden(GateRules(anytime=True), standing)
    given = {f.name: value for f, value in request.ListFields() if f.name in declared(GateOptions)}
    demands = overridden(standing, demands_of(given))
    asked = request if request.HasField("by_category") else task
    by_category = asked.by_category if asked.HasField("by_category") else None
    loosened = list(loosenings(standing, demands, "the board's")) if has_rules else []
    if has_rules and own_baseline not in ("", baseline):
        loosened.append(f"baseline is {quoted(baseline)}, not the board's {quoted(own_baseline)}")
    if (
        has_rules
        and by_category is False
        and (task.by_category or not task.HasField("by_category"))
    ):
        loosened.append("by_category is off, against the board's rule")
    rules = Rules(
        [request.candidate, *request.more_candidates],
        baseline,
        demands,
        request.best,
        by_category,
        request.policy,
        [*request.loosened, *loosened],
    )
    rules.check_not_excluded(task)
    rules.candidates_in([m for m in models if m not in task.exclude_model], of="board's votes")
    return rules


def decide(locked: LockedBoard, rules: Rules, fit: BoardFit) -> BoardEvent:
    """Records a decision and returns its event. A repeated request gets the first one's event."""
    decision = rules.decide(fit.summary)
    if earlier := locked.earlier_event("decision"):
        if _question(earlier.decision) != _question(decision):
            raise request_id_reused(locked.entry.request_id)
        return earlier
    if decision.HasField("left_out"):
        del decision.left_out.models[MOST_MODELS_NAMED:]
    for each in with_parts(decision):
        for warning in each.warnings:
            del warning.models[MOST_MODELS_NAMED:]
    if decision.ByteSize() > LARGEST_DECISION:
        message = "the decision is too large to record; gate fewer candidates at a time"
        raise InputError(message, "LIMIT_EXCEEDED")
    votes = _candidate_votes(decision, fit.summary)
    event = BoardEvent(kind="decision", decision=decision, candidate_votes=votes)
    return locked.add_event(event, fit.change)


def _candidate_votes(decision: GateDecision, summary: FitSummary) -> int:
    return sum(
        row.votes
        for fit in each_criterion(summary)
        for row in fit.leaderboard
        if row.model == decision.candidate and fit.criterion == decision.criterion
    )


def _question(decision: GateDecision) -> tuple[object, ...]:
    """What was asked, without anything that depends on the votes."""
    candidates = [each.candidate for each in decision.candidates or [decision]]
    category_bar = (
        decision.rules.category_at_least if decision.criteria else decision.category_at_least
    )
    bars = decision.rules.at_least or decision.at_least, category_bar, dict(decision.rules.require)
    return candidates, decision.best, decision.baseline, decision.anytime, decision.allowed, bars
