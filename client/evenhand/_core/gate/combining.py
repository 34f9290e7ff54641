"""Makes one decision out of those on several criteria, or on several candidates."""

from collections.abc import Iterator, Sequence
from copy import copy

from evenhand._core.gate.verdict import FAIL, INCONCLUSIVE, PASS
from evenhand._core.text import listed, quoted
from evenhand.v1.results_pb2 import GateDecision, Warning  # noqa: A004

_WORST_FIRST = (FAIL, INCONCLUSIVE, PASS)


def with_parts(decision: GateDecision) -> Iterator[GateDecision]:
    """The decision, and then those on each of its candidates and criteria."""
    yield decision
    for part in decision.candidates or decision.criteria:
        yield from with_parts(part)


def records_waivers(decision: GateDecision) -> bool:
    """Version 0.1 stored neither the waivers nor `best_of`, which is now at least 1."""
    return bool(decision.waivers) or decision.best_of > 0


def waived_codes(decision: GateDecision) -> list[str]:
    """The codes that overrode an objection. Where that was not recorded, all that may have."""
    if not records_waivers(decision):
        return list(decision.allowed)
    return list(dict.fromkeys(waiver.code for waiver in decision.waivers))


def over_criteria(parts: Sequence[GateDecision]) -> GateDecision:
    """A candidate passes only if it passes on each criterion."""
    whole = _all_of(parts)
    whole.criteria.extend(parts)
    alike = listed(part.criterion for part in parts if part.decision == whole.decision)
    outcome = {PASS: "passes", FAIL: "fails", INCONCLUSIVE: "is undecided"}[whole.decision]
    whole.reason = f"it {outcome} on {alike}. On {quoted(whole.criterion)}, {whole.reason}"
    whole.ClearField("warnings")
    whole.warnings.extend(on_criterion(w, part.criterion) for part in parts for w in part.warnings)
    return whole


def on_criterion(warning: Warning, criterion: str) -> Warning:
    named = copy(warning)
    named.message = f"On {quoted(criterion)}: {warning.message}"
    return named


def over_candidates(parts: Sequence[GateDecision], best: bool) -> GateDecision:
    """All must pass or, with `best`, the best one. A pass ranks above any higher estimate."""
    if best:
        whole = copy(max(parts, key=lambda part: (part.decision == PASS, _margin(part))))
        lead = f"{quoted(whole.candidate)} is the best of the {len(parts):,} candidates"
    else:
        whole = _all_of(parts)
        passed = sum(part.decision == PASS for part in parts)
        lead = f"of the {len(parts):,} candidates, {passed:,} {'passes' if passed == 1 else 'pass'}"
    if len(parts) > 1:
        whole.reason = f"{lead}; {whole.reason}"
    whole.best = best
    whole.candidates.extend(parts)
    for part in whole.candidates:  # They are the fit's, and the whole has them.
        for each in with_parts(part):
            each.ClearField("warnings")
    return whole


def _all_of(parts: Sequence[GateDecision]) -> GateDecision:
    """The worst of the decisions, with what blocked any of them and what was waived in any."""
    whole = copy(min(parts, key=lambda part: (_WORST_FIRST.index(part.decision), _margin(part))))
    whole.blocked_by[:] = dict.fromkeys(code for part in parts for code in part.blocked_by)
    for part in parts:
        whole.waivers.extend([each for each in part.waivers if each not in whole.waivers])
    needs = [part.prompts_needed for part in parts if part.decision == INCONCLUSIVE]
    # One fail settles the whole, but a pass must wait for the slowest part.
    if whole.prompts_needed and _margin(whole) >= 0:
        whole.ClearField("prompts_needed")
        whole.MergeFrom(GateDecision(prompts_needed=max(needs) if all(needs) else None))
    return whole


def _margin(decision: GateDecision) -> float:
    """How far its estimate is above the bar, on the criterion where that is least."""
    return min(
        each.vs_baseline.estimate - each.at_least for each in decision.criteria or [decision]
    )
