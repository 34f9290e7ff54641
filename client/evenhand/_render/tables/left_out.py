"""The sentence that says which votes a window or an exclusion left out."""

from google.protobuf.message import Message

from evenhand._core.tasks.windows import edge_phrase
from evenhand._core.text import counted, listed
from evenhand.v1.results_pb2 import FitSummary, GateDecision, LeftOut
from evenhand.v1.tasks_pb2 import FitTask

LEAD = "Left out "


def left_out_sentences(result: Message) -> list[str]:
    """One sentence for a fit or a decision with a window or an exclusion, and otherwise none."""
    if isinstance(result, FitSummary | GateDecision) and result.HasField("left_out"):
        return [left_out_sentence(result.left_out, result.settings)]
    return []


def left_out_sentence(counts: LeftOut, fit: FitTask) -> str:
    reasons = (
        (fit.since, counts.too_early, f"from before {edge_phrase(fit.since)}"),
        (fit.until, counts.too_late, f"from after {edge_phrase(fit.until)}"),
        (counts.undated, counts.undated, "with no time"),
        (fit.exclude_model, counts.by_model, f"on {_named('model', fit)}"),
        (fit.exclude_judge, counts.by_judge, f"by {_named('judge', fit)}"),
        (fit.exclude_voter, counts.by_voter, f"by {_named('voter', fit)}"),
    )
    parts = [f"{count:,} {why}" for applies, count, why in reasons if applies]
    return f"{LEAD}{counted(counts.votes, 'vote')}: {'; '.join(parts)}."


def _named(noun: str, fit: FitTask) -> str:
    names = getattr(fit, f"exclude_{noun}")
    return f"the {noun}{'' if len(names) == 1 else 's'} {listed(names, 3)}"
