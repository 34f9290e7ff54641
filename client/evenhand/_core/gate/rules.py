"""Decides from a fit whether a candidate may be released."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from evenhand._core.checks import check_choice, check_name
from evenhand._core.errors import InputError
from evenhand._core.gate.boundary import FEWEST_PROMPTS, MOST_PROMPTS
from evenhand._core.gate.forecast import labels_or_votes, prompts_needed
from evenhand._core.gate.objections import (
    WAIVABLE,
    Match,
    ask_exactly,
    is_plainly_below,
    is_unjudged,
    objections,
    objections_to_passing,
    order_warning,
)
from evenhand._core.text import counted, listed, quoted
from evenhand.v1 import results_pb2 as pb

PASS, FAIL, INCONCLUSIVE = "pass", "fail", "inconclusive"


@dataclass(frozen=True)
class Rules:
    """What a gate demands. `category_at_least` is None unless it goes by category."""

    candidate: str
    baseline: str
    at_least: float
    allowed: frozenset[str]
    anytime: bool
    category_at_least: float | None

    @classmethod
    def checked(
        cls,
        candidate: str,
        baseline: str,
        at_least: float,
        allow: Iterable[str],
        anytime: bool,
        by_category: bool = False,
        category_at_least: float | None = None,
    ) -> "Rules":
        """From the arguments of `gate`, refusing those that make no sense."""
        for name, bar in (("at_least", at_least), ("category_at_least", category_at_least)):
            if bar is not None and not 0 < bar < 1:
                raise InputError(f"{name} is {bar:g}; it must be a probability between 0 and 1")
        if category_at_least is not None and not by_category:
            raise InputError("category_at_least has no effect without by_category; add that")
        if candidate == baseline:
            raise InputError(f"{quoted(candidate)} is both candidate and baseline; name two models")
        codes = {code.strip().upper() for code in ([allow] if isinstance(allow, str) else allow)}
        for code in codes:
            check_choice("allow", code, WAIVABLE)
        category_bar = (category_at_least or at_least) if by_category else None
        return cls(candidate, baseline, at_least, frozenset(codes), anytime, category_bar)

    def decide(self, summary: pb.FitSummary) -> pb.GateDecision:
        check_name("the model", self.candidate, summary.models)
        match = Match.on(summary, self.candidate, self.baseline)
        rate, found = self._rate(match), self._objections(match, self.at_least)
        side, reason = self._reading(match, self.at_least)
        decision = pb.GateDecision(
            decision=INCONCLUSIVE if found else side,
            reason=_with_objections(reason, found),
            vs_baseline=rate,
            raw_rate=_raw_rate(match),
            candidate=self.candidate,
            baseline=self.baseline,
            at_least=self.at_least,
            anytime=self.anytime,
            category_at_least=self.category_at_least,
            allowed=sorted(self.allowed),
            blocked_by=dict.fromkeys(each.partition(":")[0] for each in found),
            warnings=[*summary.warnings, *order_warning(match)],
        )
        if self.category_at_least is not None:
            self._add_categories(
                decision, summary, self.category_at_least, is_sound=not any(self._unsound(match))
            )
        elif summary.categories:
            message = "The fit has categories, but this gate looks at none. Give it by_category."
            decision.warnings.add(code="OPTION_UNUSED", message=message)
        if match.candidate.pinned and match.baseline.pinned:
            decision.reason += "; both are pinned, so later votes do not move this"
        elif decision.decision == INCONCLUSIVE and rate and rate.HasField("low"):
            if side == INCONCLUSIVE and all(each.startswith("FEW_LABELS") for each in found):
                self._add_forecast(decision, match, rate)
            if not self.anytime:
                decision.reason += "; looking again with more votes calls for --anytime"
        return decision

    def _add_forecast(self, decision: pb.GateDecision, match: Match, rate: pb.Estimate) -> None:
        more = prompts_needed(rate, self.at_least, match.prompts, self.anytime)
        if not match.anchored:
            decision.prompts_needed = more
        elif match.prompts >= (FEWEST_PROMPTS if self.anytime else 1):
            labels, prompts, way = labels_or_votes(match, more)
            decision.MergeFrom(pb.GateDecision(labels_needed=labels, prompts_needed=prompts))
            decision.reason += f"; {way}"
        else:  # No number of votes can stand in for the first labels.
            labels = max(match.board.anchoring.labels, 1)
            decision.labels_needed = min(
                math.ceil(labels * more / max(match.prompts, 1)), MOST_PROMPTS
            )
            decision.reason += (
                f"; about {counted(decision.labels_needed, 'more label')} would settle it"
            )

    def _rate(self, match: Match) -> pb.Estimate | None:
        """`vs_baseline` with the interval that this gate decides on."""
        row, is_category = match.candidate, match.board.HasField("category")
        if not row.HasField("vs_baseline"):
            return None
        if not row.vs_baseline.HasField("low") or not (self.anytime or is_category):
            return row.vs_baseline
        if not match.evidence.model:
            return None
        return match.evidence.anytime if self.anytime else match.evidence.among_categories

    def _reading(self, match: Match, bar: float) -> tuple[str, str]:
        """What the interval alone would decide, and a sentence that says so."""
        rate = self._rate(match)
        for row in (match.candidate, match.baseline):
            if not row.prompts:
                return INCONCLUSIVE, f"{quoted(row.model)} has no vote with an outcome"
        if rate is None or not rate.HasField("low"):
            by_descent = match.board.settings.HasField("steps")
            return (
                INCONCLUSIVE,
                "the reference descent gives no intervals"
                if by_descent
                else "there is no interval",
            )
        raw = f"{_raw_rate(match):.1%}"
        if not match.evidence.HasField("raw_head_to_head"):
            raw += f" to {match.baseline.raw_win_rate:.1%}, each against its own opponents"
        if match.anchored and (judged := match.anchored[0].judges).HasField("low"):
            raw += f"; {judged.estimate:.1%} by the judges alone"
        found = (
            f"{quoted(self.candidate)} beats {quoted(self.baseline)} {rate.estimate:.1%} of the "
            f"time{' for people' if match.anchored else ''} (raw {raw}), {_controls(match.board)}"
        )
        if self.anytime and match.prompts < FEWEST_PROMPTS:
            noun = "labelled prompts" if match.anchored else "prompts"
            few = f"{FEWEST_PROMPTS} {noun} to decide, and has {match.prompts}"
            return INCONCLUSIVE, f"{found}, but an anytime gate needs {few}"
        kind = "anytime " if self.anytime else "" if match.board.HasField("category") else "95% "
        found += f", and the {kind}interval of {rate.low:.1%} to {rate.high:.1%}"
        if rate.low >= bar:
            return PASS, f"{found} is at or above {bar:.1%}"
        if rate.high < bar:
            return FAIL, f"{found} is below {bar:.1%}"
        return INCONCLUSIVE, f"{found} includes {bar:.1%}"

    def _unsound(self, match: Match) -> Iterator[str]:
        """Waiving a code cannot conjure up an interval, so without one every code is listed."""
        has_interval = match.candidate.vs_baseline.HasField("low")
        for code, why in objections(match):
            if code not in self.allowed or not has_interval:
                yield f"{code}: {why}"

    def _objections(self, match: Match, bar: float) -> list[str]:
        found = list(self._unsound(match))
        if not found and (rate := self._rate(match)) and self._reading(match, bar)[0] == PASS:
            further = objections_to_passing(match, rate, bar)
            found = [f"{code}: {why}" for code, why in further if code not in self.allowed]
        return list(dict.fromkeys(found))

    def _add_categories(
        self, decision: pb.GateDecision, summary: pb.FitSummary, bar: float, is_sound: bool
    ) -> None:
        suspect = {}
        for board in summary.categories:
            match = Match.on(board, self.candidate, self.baseline)
            side, reason = self._reading(match, bar)
            # A doubt must never turn a category's failure into the whole's pass.
            found = (
                self._objections(match, bar)
                if side != FAIL and match.candidate.prompts and match.baseline.prompts
                else []
            )
            if side != FAIL and self._is_suspect(match, bar, is_doubted=bool(found)):
                suspect[board.category] = match
            decision.categories.add(
                category=board.category,
                decision=INCONCLUSIVE if found else side,
                reason=_with_objections(reason, found),
                vs_baseline=self._rate(match),
                raw_rate=_raw_rate(match),
            )
        regressed = [each.category for each in decision.categories if each.decision == FAIL]
        undecided = sum(each.decision == INCONCLUSIVE for each in decision.categories)
        may_block = decision.decision == PASS and "CATEGORY_REGRESSED" not in self.allowed
        if regressed:
            below = f"is below {bar:.1%} in {listed(regressed)}"
            message = f"{quoted(self.candidate)} {below}. Read its losses there before a release."
            decision.warnings.add(
                code="CATEGORY_REGRESSED", message=message, models=[self.candidate]
            )
            if "CATEGORY_REGRESSED" not in self.allowed:
                decision.reason = f"CATEGORY_REGRESSED: it {below}; overall, {decision.reason}"
                decision.decision = FAIL if is_sound else INCONCLUSIVE
        elif may_block and self._lacks_pinned_votes(summary):
            decision.decision = INCONCLUSIVE
            decision.reason += (
                ", but the categories lack votes that it was pinned on; add them "
                "(CATEGORY_REGRESSED)"
            )
        elif may_block and suspect:
            decision.decision = INCONCLUSIVE
            decision.reason += (
                f", but in {listed(list(suspect))} it plainly loses the votes, or most are "
                "abstentions, and no sound interval clears it (CATEGORY_REGRESSED)"
            )
            if any(match.evidence.unprofiled for match in suspect.values()):
                decision.reason += f"; {ask_exactly(self.candidate)}"
        elif undecided:
            share = f"{undecided} of {len(summary.categories)}"
            decision.reason += f"; no category fails, though {share} cannot be decided"

    def _lacks_pinned_votes(self, summary: pb.FitSummary) -> bool:
        whole, *parts = (
            Match.on(board, self.candidate, self.baseline).candidate
            for board in (summary, *summary.categories)
        )
        # Each count is rounded, as weights need not be whole.
        return whole.pinned and sum(part.votes + 0.5 for part in parts) < whole.votes

    def _is_suspect(self, match: Match, bar: float, is_doubted: bool) -> bool:
        """Whether a category looks bad, and escapes failing only as it cannot be measured."""
        later = match.evidence.unpinned  # A pin keeps a category undecided, whatever comes after.
        if match.candidate.pinned and later.HasField("high") and later.high < bar:
            return True
        if match.evidence.unprofiled and match.candidate.vs_baseline.estimate < bar:
            return True
        is_too_small = self.anytime and match.prompts < FEWEST_PROMPTS
        if (is_doubted or is_too_small) and is_plainly_below(match, bar):
            return True
        return is_unjudged(match) and "LOW_COVERAGE" not in self.allowed


def _controls(board: pb.FitSummary) -> str:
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


def _with_objections(reason: str, found: list[str]) -> str:
    return f"{reason}, but {'; '.join(found)}" if found else reason


def _raw_rate(match: Match) -> float | None:
    row = match.candidate
    if match.evidence.HasField("raw_head_to_head"):
        return match.evidence.raw_head_to_head
    return row.raw_win_rate if row.HasField("vs_baseline") else None
