"""The reasons for which a gate will not decide on an interval, however clear it looks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from evenhand._core.gate.boundary import logit, sigmoid
from evenhand._core.text import quoted
from evenhand.v1 import results_pb2
from evenhand.v1.results_pb2 import AnchoredModel, Estimate, FitSummary, GateEvidence, Standing

WAIVABLE = (
    "CONTROL_DROPPED",
    "EXTRAPOLATED",
    "LOW_COVERAGE",
    "NOT_CONVERGED",
    "DISCONNECTED",
    "MIXED_JUDGE",
    "SELF_BATTLES",
    "REPEATED_VOTES",
    "UNBALANCED",
    "CATEGORY_REGRESSED",
    "FEW_LABELS",
    "DRIFT",
    "POOLED_LABELS",
)
_OF_ONE_MODEL = {
    "LOW_COVERAGE": "over 10% of the {}'s votes are abstentions",
    "EXTRAPOLATED": "the {}'s answers are almost never like its opponents' in a control",
    "MIXED_JUDGE": "the {} was not judged under the same set-up as the rest",
}
# With less than this share of its votes against the baseline, a candidate is compared mostly
# through other models, and then faults in the baseline's votes matter as much as in its own.
MOSTLY_HEAD_TO_HEAD = 0.5
# A gap this wide in `shown_first_lead` means, between two models, first in 3 votes of 4.
ONE_SIDED_ORDER = 1.0
# A category's raw rate is plainly below the bar at this many standard errors.
PLAINLY = 3
# A category with this many votes, most of them abstentions, has not been judged.
UNJUDGED_VOTES, UNJUDGED_SHARE = 10, 0.5

# An approximate standard error is within 1%, and a pass must survive ten times that.
APPROXIMATION_MARGIN = 1.1

# With more models, only the one that a fit names as `exact` is sure to have an exact interval.
MOST_EXACT_MODELS = 5_000

# A warning's code, and what it means for this comparison.
Objection = tuple[str, str]


@dataclass(frozen=True)
class Match:
    """The candidate and the baseline on one leaderboard."""

    board: FitSummary
    candidate: Standing
    baseline: Standing
    evidence: GateEvidence
    baseline_evidence: GateEvidence
    # In a fit with gold, the same two's rows of `anchoring`.
    anchored: tuple[AnchoredModel, ...]

    @classmethod
    def on(cls, board: FitSummary, candidate: str, baseline: str) -> Self:
        """A model that the board lacks, as a category's may, gets an empty row."""
        rows = {row.model: row for row in board.leaderboard}
        evidence = {each.model: each for each in board.gate_evidence}
        anchored = {each.model: each for each in board.anchoring.models}
        return cls(
            board,
            rows.get(candidate, Standing(model=candidate)),
            rows.get(baseline, Standing(model=baseline)),
            evidence.get(candidate, GateEvidence()),
            evidence.get(baseline, GateEvidence()),
            tuple(anchored[name] for name in (candidate, baseline) if name in anchored),
        )

    @property
    def is_indirect(self) -> bool:
        return self.evidence.head_to_head_share < MOSTLY_HEAD_TO_HEAD

    @property
    def prompts(self) -> int:
        """Those of the side with fewer. With gold, only the labelled ones count."""
        labelled = (each.labelled_prompts for each in self.anchored)
        return min(self.candidate.prompts, self.baseline.prompts, *labelled)


def objections(match: Match) -> Iterator[Objection]:
    """What makes the interval unsound in either direction."""
    board, candidate, baseline = match.board, match.candidate, match.baseline
    if candidate.group != baseline.group:
        yield "DISCONNECTED", "no chain of votes links the candidate to the baseline"
    if not board.converged:
        yield "NOT_CONVERGED", "the fit did not converge"
    if candidate.vs_baseline.HasField("low") and not match.evidence.model:
        yield (
            "OUTDATED_RESULT",
            "the result lacks the evidence that a gate checks; fit the votes again",
        )
    if match.evidence.unprofiled:
        how = ask_exactly(candidate.model)
        yield "APPROXIMATE", f"the fit was too large to bound its one-sided votes; {how}"
    confounded = (term.control for term in board.dropped_controls if term.reason == "confounded")
    for control in dict.fromkeys(confounded):
        yield "CONTROL_DROPPED", f"{control} cannot be told apart from the models"
    # A category's drift counts for the whole, or its pinned score could hide a regression.
    if any(w.code == "DRIFT" for each in (board, *board.categories) for w in each.warnings):
        yield "DRIFT", "the votes contradict what is pinned"
    for warning in board.warnings:
        if warning.code == "SELF_BATTLES" and warning.controls:
            yield warning.code, f"{warning.controls[0]} rests on votes of a model against itself"
        if warning.code == "FEW_LABELS" and {candidate.model, baseline.model} & {*warning.models}:
            yield warning.code, "there are too few labels to trust"
        if warning.code not in _OF_ONE_MODEL:
            continue
        if candidate.model in warning.models:
            yield warning.code, _OF_ONE_MODEL[warning.code].format("candidate")
        elif baseline.model in warning.models and match.is_indirect:
            yield warning.code, _OF_ONE_MODEL[warning.code].format("baseline")


def objections_to_passing(match: Match, rate: Estimate, bar: float) -> Iterator[Objection]:
    """Other fair readings of the same votes, under which the candidate would not pass."""
    evidence = match.evidence

    def contradicts(check: Estimate) -> bool:
        return check.HasField("low") and check.low < bar and check.high < rate.estimate

    if any(warning.code == "POOLED_LABELS" for warning in match.board.warnings):
        choice = "anchor to them with --gold, or pool them with --allow POOLED_LABELS"
        yield "POOLED_LABELS", f"people's votes are mixed in with the judges'; {choice}"
    if contradicts(check := evidence.head_to_head):
        yield "UNBALANCED", f"its votes against the baseline alone give {check.estimate:.1%}"
    if contradicts(check := evidence.rebalanced):
        how = "with each pair of answers counted once and position removed"
        yield "UNBALANCED", f"{how}, it has {check.estimate:.1%}"
    if contradicts(check := evidence.unpinned):
        yield "DRIFT", f"with nothing pinned, the votes give it {check.estimate:.1%}"
    if evidence.unchecked:
        yield "UNBALANCED", "the votes that it was pinned on are needed to check this; add them"
    reach, lead = (logit(rate.estimate) - logit(other) for other in (rate.low, bar))
    if evidence.approximate and reach * APPROXIMATION_MARGIN > lead:
        how = ask_exactly(match.candidate.model)
        yield "APPROXIMATE", f"its interval is approximate, and too near the bar for that; {how}"
    repeats = max(evidence.repeats, match.baseline_evidence.repeats if match.is_indirect else 1)
    if repeats > 1 and reach * math.sqrt(repeats) > lead:
        yield (
            "REPEATED_VOTES",
            f"each pair of answers seems to have {repeats:.1f} votes, with no prompt_id",
        )
    # A few abstentions are lost in the interval's width. Past that, they are the main doubt.
    drop = _drop_from_abstentions(match)
    if drop > reach and drop + reach > lead:
        at_worst = sigmoid(logit(rate.estimate) - drop)
        yield "LOW_COVERAGE", f"if the abstentions hide its losses, it has about {at_worst:.1%}"


def ask_exactly(model: str) -> str:
    return f"fit with exact={quoted(model)} (--exact) to settle that"


def _drop_from_abstentions(match: Match) -> float:
    """In log-odds, were the candidate's all losses and, where those count, the baseline's wins."""

    def drop(rate: float, evidence: GateEvidence) -> float:
        return logit(rate) - logit(rate * (1 - evidence.abstention_share))

    own = drop(match.candidate.win_rate, match.evidence)
    theirs = drop(1 - match.baseline.win_rate, match.baseline_evidence) if match.is_indirect else 0
    return own + theirs


def is_unjudged(match: Match) -> bool:
    counts = [(match.candidate.votes, match.candidate.abstentions)]
    counts += [
        (row.labels + row.label_abstentions, row.label_abstentions) for row in match.anchored[:1]
    ]
    return any(n >= UNJUDGED_VOTES and abstained > UNJUDGED_SHARE * n for n, abstained in counts)


def is_plainly_below(match: Match, bar: float) -> bool:
    """Whether the raw votes against the baseline leave no doubt, each prompt counting as one."""
    evidence = match.evidence
    if match.anchored:  # Too few labels must not hide what judges or people plainly see.
        row = match.anchored[0]
        if row.judges.HasField("high") and row.judges.high < bar:
            return True
        return row.HasField("people") and _is_plainly_below(row.people.estimate, bar, match.prompts)
    prompts = match.prompts * evidence.head_to_head_share
    return _is_plainly_below(evidence.raw_head_to_head, bar, prompts)


def _is_plainly_below(rate: float, bar: float, prompts: float) -> bool:
    return (bar - rate) * math.sqrt(prompts / (bar * (1 - bar))) > PLAINLY


def order_warning(match: Match) -> Iterator[results_pb2.Warning]:
    """It blocks nothing, as many files put the candidate in A whatever the order shown."""
    lead = match.evidence.shown_first_lead - match.baseline_evidence.shown_first_lead
    if abs(lead) > ONE_SIDED_ORDER and "position" not in match.board.settings.controls.names:
        name, place = match.candidate.model, "first" if lead > 0 else "second"
        message = (
            f"{quoted(name)} was mostly shown {place}, and position is not a control, so a judge's "
            "taste for that place counts as merit. Judge both orders or, if A was not the answer "
            "shown first, set order_known to false."
        )
        yield results_pb2.Warning(code="ONE_SIDED_ORDER", message=message, models=[name])
