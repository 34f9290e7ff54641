"""Says in words what a fit found of a candidate."""

from evenhand._core.gate.causes import cause_of
from evenhand._core.gate.match import Match
from evenhand._core.text import counted, joined, quoted
from evenhand.v1.results_pb2 import Estimate, FitSummary


def finding(match: Match, rate: Estimate) -> str:
    """How often the candidate wins, with the raw rate and the biases that were removed."""
    # Equal rates must not be rounded apart by the solver's last digits.
    is_raw = abs(rate.estimate - (match.raw_rate or 0)) < 1e-6
    raw = f"{rate.estimate if is_raw else match.raw_rate:.1%}"
    if not match.evidence.HasField("raw_head_to_head"):
        raw += (
            f" and the baseline's {match.baseline.raw_win_rate:.1%}, each against its own opponents"
        )
    elif match.met_others:
        votes = counted(match.raw_votes, "vote") if match.raw_votes else "votes"
        raw += f" in only the {votes} between the two"
    if match.anchored and (judged := match.anchored[0].judges).HasField("low"):
        raw += f"; {judged.estimate:.1%} by the judges alone"
    for_whom = " for people" if match.anchored else ""
    return (
        f"{quoted(match.candidate.model)} beats {quoted(match.baseline.model)} {rate.estimate:.1%} "
        f"of the time{for_whom} (raw {raw}), {_controls(match.board)}"
    )


def explanation(match: Match, rate: Estimate | None, bar: float) -> str:
    """Why the raw rate suggests another decision. It is empty unless the figures show why."""
    evidence, raw = match.evidence, match.evidence.raw_head_to_head
    if rate is None or not (rate.low < bar <= raw or raw < bar <= rate.estimate):
        return ""
    cause = cause_of(raw - rate.estimate, evidence.head_to_head_adjustments, match.board.effects)
    if cause is None:
        return ""
    only, did = ("", "gave") if cause.gift > 0 else ("only ", "cost")
    return (
        f"{quoted(match.candidate.model)} won {only}{raw:.1%} of the votes against "
        f"{quoted(match.baseline.model)} because {cause.clause}: {joined(cause.controls)} {did} it "
        f"about {100 * abs(cause.gift):.0f} percentage points, which the gate does not count"
    )


def _controls(board: FitSummary) -> str:
    """Which biases the rate is free of, as a phrase. It always speaks of length."""
    removed = list(dict.fromkeys(effect.control for effect in board.effects))
    names = joined(removed)
    if "length" in removed:
        return f"with {names} removed"
    why = ""
    if board.mechanical:
        why = ", as the scores come from a mechanical check and not from a judge"
    elif any(t.control == "length" and t.reason == "constant" for t in board.dropped_controls):
        why = ", as the answers are equally long"
    elif not board.length_curve:
        why = ", as the votes have no lengths"
    return f"with {f'{names} removed but ' if names else ''}length not removed{why}"
