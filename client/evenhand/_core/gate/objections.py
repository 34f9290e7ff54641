"""The reasons for which a gate will not decide on an interval, however clear it looks."""

from collections.abc import Iterator
from typing import NamedTuple

from evenhand._core.gate.boundary import logit
from evenhand._core.gate.codes import Code
from evenhand._core.gate.match import Match
from evenhand._core.text import quoted
from evenhand.v1.results_pb2 import Estimate

_OF_ONE_MODEL: dict[str, str] = {
    Code.LOW_COVERAGE: (
        "over 10% of the votes on the {} are abstentions, so the rest may not be typical; judge "
        "those pairs again"
    ),
    Code.EXTRAPOLATED: (
        "the {}'s answers are almost always far from its opponents' in length or another control, "
        "so the adjusted rate is a guess; add votes on answers that are alike in that respect"
    ),
    Code.MIXED_JUDGE: (
        "the {} was not judged by the same judges and settings as the other models, so the gap "
        "may come from the judging; have the same judges vote on all models"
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
        yield Objection(
            Code.DISCONNECTED,
            "no chain of votes links the candidate to the baseline; add votes between the two",
        )
    if not board.converged:
        yield Objection(
            Code.NOT_CONVERGED, "the fit did not converge, so its figures cannot be trusted"
        )
    if candidate.vs_baseline.HasField("low") and not match.evidence.cross_checked:
        why = "the result lacks the cross-checks that a gate needs; fit the votes again"
        yield Objection(Code.OUTDATED_RESULT, why)
    if match.evidence.unprofiled:
        why = (
            "the votes are so one-sided that they need an exact interval, and the fit was too "
            f"large to give every model one; {ask_exactly(candidate.model)}"
        )
        yield Objection(Code.APPROXIMATE, why)
    confounded = (term.control for term in board.dropped_controls if term.reason == "confounded")
    for control in dict.fromkeys(confounded):
        yield Objection(
            Code.CONTROL_DROPPED,
            f"the effect of {control} cannot be told apart from the models' strength, so that "
            "bias is still in the rate; add votes in which it varies between the same two models",
        )
    # A category's drift counts for the whole, or its pinned score could hide a regression.
    if any(w.code == Code.DRIFT for each in (board, *board.categories) for w in each.warnings):
        yield Objection(
            Code.DRIFT,
            "the votes contradict the pinned result, so its scores may be out of date; find what "
            "has changed, or fit without the pin",
        )
    yield from _from_warnings(match)


def _from_warnings(match: Match) -> Iterator[Objection]:
    candidate, baseline = match.candidate.model, match.baseline.model
    for warning in match.board.warnings:
        code, models = warning.code, warning.models
        if code == Code.SELF_BATTLES and warning.controls:
            yield Objection(
                code,
                f"the effect of {warning.controls[0]} was measured only on votes of a model "
                "against itself; add votes in which it varies between two different models",
            )
        if code == Code.FEW_LABELS and {candidate, baseline} & {*models}:
            yield Objection(
                code,
                "there are too few labels from people to correct the judges; label more pairs, "
                "drawn at random",
            )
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
            choice = (
                "anchor the judges to them with --gold, or count them as ordinary votes with "
                "--allow POOLED_LABELS"
            )
            yield Objection(
                warning.code,
                f"people's votes are mixed in with the judges', which can outweigh them; {choice}",
            )
        if warning.code == Code.CONTROL_DROPPED and warning.controls and name in warning.models:
            why = (
                "a judge is of the candidate's family and may favour it, and that bias could not "
                "be removed"
            )
            yield Objection(warning.code, f"{why}; add a judge of another family")
        if warning.code in (Code.UNCHECKED, Code.RETRACTED):
            why = warning.message.rstrip(".")
            yield Objection(warning.code, why[0].lower() + why[1:])
    if place := _usual_place(match):
        yield Objection(
            Code.ONE_SIDED_ORDER,
            f"the candidate was shown {place} far more often than the baseline, so a judge's "
            "position bias could look like merit; judge both orders or, if A was not the answer "
            "shown first, use --order-unknown",
        )
    if evidence.unchecked:
        why = (
            "the cross-checks need the votes from which the pinned result was fitted; add those "
            "votes"
        )
        yield Objection(Code.UNBALANCED, why)
    reach, lead = (logit(rate.estimate) - logit(other) for other in (rate.low, bar))
    if evidence.approximate and reach <= lead < reach * APPROXIMATION_MARGIN:
        why = (
            "the interval is approximate, and so near the bar that the exact one might not clear "
            f"it; {ask_exactly(name)}"
        )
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
