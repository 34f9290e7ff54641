"""The reasons for which a gate will not decide on an interval, however clear it looks."""

from collections.abc import Iterator
from typing import NamedTuple

from evenhand._core.gate.boundary import logit
from evenhand._core.gate.codes import Code
from evenhand._core.gate.match import Match
from evenhand._core.text import quoted
from evenhand.v1.results_pb2 import Estimate

_OF_ONE_MODEL: dict[str, str] = {
    Code.LOW_COVERAGE: "over 10% of the {}'s votes are abstentions; judge those pairs again",
    Code.EXTRAPOLATED: (
        "the {}'s answers are almost never like its opponents' in a control; add votes on answers "
        "that are alike"
    ),
    Code.MIXED_JUDGE: (
        "the {} was not judged under the same set-up as the rest; have the same judges vote on all"
    ),
}
# A `shown_first_lead` this large means being shown on one side in 3 votes of 4.
ONE_SIDED_LEAD = 0.5
# An approximate standard error is within 1%, and a pass must survive ten times that.
APPROXIMATION_MARGIN = 1.1
# With more models, only the one that a fit names as `exact` is sure to have an exact interval.
MOST_EXACT_MODELS = 5_000


class Objection(NamedTuple):
    """A code, and what it means for this comparison."""

    code: str
    why: str

    def __str__(self) -> str:
        return f"{self.code}: {self.why}"


def objections(match: Match) -> Iterator[Objection]:
    """What makes the interval unsound in either direction."""
    board, candidate, baseline = match.board, match.candidate, match.baseline
    if candidate.group != baseline.group:
        yield Objection(Code.DISCONNECTED, "no chain of votes links the candidate to the baseline")
    if not board.converged:
        yield Objection(Code.NOT_CONVERGED, "the fit did not converge")
    if candidate.vs_baseline.HasField("low") and not match.evidence.cross_checked:
        why = "the result lacks the cross-checks that a gate needs; fit the votes again"
        yield Objection(Code.OUTDATED_RESULT, why)
    if match.evidence.unprofiled:
        why = f"the fit was too large to bound its one-sided votes; {ask_exactly(candidate.model)}"
        yield Objection(Code.APPROXIMATE, why)
    confounded = (term.control for term in board.dropped_controls if term.reason == "confounded")
    for control in dict.fromkeys(confounded):
        yield Objection(Code.CONTROL_DROPPED, f"{control} cannot be told apart from the models")
    # A category's drift counts for the whole, or its pinned score could hide a regression.
    if any(w.code == Code.DRIFT for each in (board, *board.categories) for w in each.warnings):
        yield Objection(Code.DRIFT, "the votes contradict what is pinned")
    yield from _from_warnings(match)


def _from_warnings(match: Match) -> Iterator[Objection]:
    candidate, baseline = match.candidate.model, match.baseline.model
    for warning in match.board.warnings:
        code, models = warning.code, warning.models
        if code == Code.SELF_BATTLES and warning.controls:
            yield Objection(code, f"{warning.controls[0]} rests on votes of a model against itself")
        if code == Code.FEW_LABELS and {candidate, baseline} & {*models}:
            yield Objection(code, "there are too few labels to trust")
        # Missing scores have cross-checks of their own.
        if code not in _OF_ONE_MODEL or (code == Code.LOW_COVERAGE and match.evidence.only_scores):
            continue
        if candidate in models:
            yield Objection(code, _OF_ONE_MODEL[code].format("candidate"))
        elif baseline in models and match.is_indirect:
            yield Objection(code, _OF_ONE_MODEL[code].format("baseline"))


def objections_to_passing(match: Match, rate: Estimate, bar: float) -> Iterator[Objection]:
    """What could make a candidate look better than it is, and that no cross-check can measure."""
    evidence, name = match.evidence, match.candidate.model
    for warning in match.board.warnings:
        if warning.code == Code.POOLED_LABELS:
            choice = "anchor to them with --gold, or pool them with --allow POOLED_LABELS"
            yield Objection(warning.code, f"people's votes are mixed in with the judges'; {choice}")
        if warning.code == Code.CONTROL_DROPPED and warning.controls and name in warning.models:
            why = "a judge is of its family, and that bias could not be removed"
            yield Objection(warning.code, f"{why}; add a judge of another family")
        if warning.code in (Code.UNCHECKED, Code.RETRACTED):
            why = warning.message.rstrip(".")
            yield Objection(warning.code, why[0].lower() + why[1:])
    if place := _usual_place(match):
        yield Objection(
            Code.ONE_SIDED_ORDER,
            f"it was mostly shown {place}, so a judge's taste for that place counts as merit; "
            "judge both orders or, if A was not the answer shown first, use --order-unknown",
        )
    if evidence.unchecked:
        why = "the votes that it was pinned on are needed to check this; add them"
        yield Objection(Code.UNBALANCED, why)
    reach, lead = (logit(rate.estimate) - logit(other) for other in (rate.low, bar))
    if evidence.approximate and reach <= lead < reach * APPROXIMATION_MARGIN:
        why = f"its interval is approximate, and too near the bar for that; {ask_exactly(name)}"
        yield Objection(Code.APPROXIMATE, why)


def ask_exactly(model: str) -> str:
    return f"fit with exact={quoted(model)} (--exact) to settle that"


def _usual_place(match: Match) -> str | None:
    """The place that the candidate had far more often than the baseline, if that is uncorrected."""
    own, theirs = match.evidence.shown_first_lead, match.baseline_evidence.shown_first_lead
    # Where position was asked for, it is either removed or objected to as dropped.
    if "position" in match.board.settings.controls.names:
        return None
    is_one_sided = abs(own) > ONE_SIDED_LEAD or (match.is_indirect and abs(theirs) > ONE_SIDED_LEAD)
    if is_one_sided and abs(own - theirs) > ONE_SIDED_LEAD:
        return "first" if own > theirs else "second"
    return None
