"""Decides from a fit whether a candidate may be released."""

import math
from collections.abc import Iterable, Iterator

from evenhand._core.checks import check_choice, check_name
from evenhand._core.errors import InputError
from evenhand._core.text import quoted
from evenhand._model import rows
from evenhand._model.results import FitResult
from evenhand.v1.results_pb2 import Estimate, GateDecision, Standing

WAIVABLE = ("CONTROL_DROPPED", "EXTRAPOLATED", "LOW_COVERAGE", "NOT_CONVERGED", "DISCONNECTED")
MOST_PROMPTS = 10_000_000


def gate(
    result: FitResult, candidate: str | int, *, at_least: float = 0.5, allow: Iterable[str] = ()
) -> GateDecision:
    """Pass if the interval of the candidate's `vs_baseline` lies at or above `at_least`.

    Fail if it lies below. Anything else is inconclusive, and so is a fit with a warning that
    undermines the comparison, unless its code is in `allow`.
    """
    return rows.row(_decide(result, candidate, at_least, allow))


def _decide(
    result: FitResult, candidate: str | int, at_least: float, allow: Iterable[str]
) -> GateDecision:
    settings = result.summary.settings
    if not settings.HasField("baseline"):
        raise InputError("a gate needs a fit with a baseline; give Fit one")
    allowed = check_gate(str(candidate), settings.baseline, at_least, allow)
    check_name("the model", str(candidate), result.summary.models)
    board = {row.model: row for row in result.summary.leaderboard}
    row, baseline = board[str(candidate)], board[settings.baseline]
    decision = GateDecision(
        decision="inconclusive",
        vs_baseline=row.vs_baseline if row.HasField("vs_baseline") else None,
        candidate=row.model,
        baseline=baseline.model,
        at_least=at_least,
        warnings=result.warnings,
    )
    rate = row.vs_baseline
    # Waiving a code cannot conjure up an interval.
    objections = [
        f"{code}: {why}"
        for code, why in _objections(result, row, baseline)
        if code not in allowed or not rate.HasField("low")
    ]
    if objections or not rate.HasField("low"):
        decision.reason = "; ".join(objections) or "the reference descent gives no intervals"
        return decision

    found = (
        f"{quoted(row.model)} beats {quoted(baseline.model)} {rate.estimate:.1%} of the time, and "
        f"the 95% interval of {rate.low:.1%} to {rate.high:.1%}"
    )
    if rate.low >= at_least:
        decision.decision, decision.reason = "pass", f"{found} is at or above {at_least:.1%}"
    elif rate.high < at_least:
        decision.decision, decision.reason = "fail", f"{found} is below {at_least:.1%}"
    else:
        decision.reason = f"{found} includes {at_least:.1%}"
        decision.prompts_needed = _prompts_needed(
            rate, at_least, min(row.prompts, baseline.prompts)
        )
    return decision


def check_gate(candidate: str, baseline: str, at_least: float, allow: Iterable[str]) -> set[str]:
    """Refuse a gate that makes no sense, and return the codes that it waives."""
    if not 0 < at_least < 1:
        raise InputError(f"at_least is {at_least:g}; it must be a probability between 0 and 1")
    if candidate == baseline:
        raise InputError(f"{quoted(candidate)} is both candidate and baseline; name two models")
    allowed = {code.strip().upper() for code in ([allow] if isinstance(allow, str) else allow)}
    for code in allowed:
        check_choice("allow", code, WAIVABLE)
    return allowed


def _objections(result: FitResult, row: Standing, baseline: Standing) -> Iterator[tuple[str, str]]:
    if row.group != baseline.group:
        yield "DISCONNECTED", "no chain of votes links the candidate to the baseline"
    if not result.converged:
        yield "NOT_CONVERGED", "the fit did not converge"
    for control in dict.fromkeys(
        term.control for term in result.summary.dropped_controls if term.reason == "confounded"
    ):
        yield "CONTROL_DROPPED", f"{control} cannot be told apart from the models"
    troubles = {
        "LOW_COVERAGE": "over 10% of the candidate's votes are abstentions",
        "EXTRAPOLATED": "the candidate's answers are almost never like its opponents' in a control",
    }
    for warning in result.warnings:
        if warning.code in troubles and row.model in warning.models:
            yield warning.code, troubles[warning.code]


def _prompts_needed(rate: Estimate, bar: float, prompts: int) -> int:
    """If the estimate holds, the interval's near half shrinks with the root of the prompts."""
    reach = rate.estimate - rate.low if rate.estimate >= bar else rate.high - rate.estimate
    lead = max(abs(rate.estimate - bar), 1e-9)
    return min(max(1, math.ceil(prompts * ((reach / lead) ** 2 - 1))), MOST_PROMPTS)
