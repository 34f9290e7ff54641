"""Says in words what a fit found of a candidate."""

from evenhand._core.gate.match import Match
from evenhand._core.text import quoted
from evenhand.v1.results_pb2 import Estimate, FitSummary


def finding(match: Match, rate: Estimate) -> str:
    """How often the candidate wins, with the raw rate and the biases that were removed."""
    raw = f"{match.raw_rate:.1%}"
    if not match.evidence.HasField("raw_head_to_head"):
        raw += f" to {match.baseline.raw_win_rate:.1%}, each against its own opponents"
    if match.anchored and (judged := match.anchored[0].judges).HasField("low"):
        raw += f"; {judged.estimate:.1%} by the judges alone"
    for_whom = " for people" if match.anchored else ""
    return (
        f"{quoted(match.candidate.model)} beats {quoted(match.baseline.model)} {rate.estimate:.1%} "
        f"of the time{for_whom} (raw {raw}), {_controls(match.board)}"
    )


def _controls(board: FitSummary) -> str:
    """Which biases the rate is free of, as a phrase. It always speaks of length."""
    removed = list(dict.fromkeys(effect.control for effect in board.effects))
    names = " and ".join(filter(None, [", ".join(removed[:-1]), *removed[-1:]]))
    if "length" in removed:
        return f"with {names} removed"
    why = ""
    if board.mechanical:
        why = ", as the scores are mechanical"
    elif any(t.control == "length" and t.reason == "constant" for t in board.dropped_controls):
        why = ", as the answers are equally long"
    elif not board.length_curve:
        why = ", as the votes have no lengths"
    return f"with {f'{names} removed but ' if names else ''}length not removed{why}"
