"""Sets what each cross-check says of a candidate against the bar."""

from collections.abc import Iterator
from typing import NamedTuple

from evenhand._core.gate.match import Match
from evenhand._core.gate.objections import Objection
from evenhand._core.gate.selection import stretch_for, stretched
from evenhand._core.text import quoted
from evenhand.v1.results_pb2 import CheckOutcome, FitSummary, GateEvidence

# A mean of scores gives a rate much nearer a half than a count of wins does, so a higher bar would
# ask far more of it.
HIGHEST_BAR_OF_A_MEAN = 0.5


class Checked(NamedTuple):
    """A cross-check's outcome, with the bar that it had to meet and what to do if it did not."""

    outcome: CheckOutcome
    bar: float
    remedy: str

    @property
    def is_below(self) -> bool:
        return self.outcome.vs_baseline.high < self.bar

    def objection(self) -> Objection:
        return Objection(
            self.outcome.code, f"{self.finding()}, which does not clear the bar; {self.remedy}"
        )

    def finding(self) -> str:
        rate = self.outcome.vs_baseline
        interval = f"{rate.low:.1%} to {rate.high:.1%}"
        return f"{self.outcome.reading}, the candidate's rate is {rate.estimate:.1%} ({interval})"


def cross_checks(match: Match, bar: float, anytime: bool, best_of: int = 1) -> list[Checked]:
    """The candidate's cross-checks, widened if it may have been picked from `best_of` models."""
    stretch = stretch_for(match, best_of, anytime) if best_of > 1 else 1
    return checks_of(match.board, match.evidence, bar, anytime, stretch)


def checks_of(
    board: FitSummary, evidence: GateEvidence, bar: float, anytime: bool = False, stretch: float = 1
) -> list[Checked]:
    """One for each cross-check that applies. Of its readings, it is the first to fail, if any."""
    worst: dict[str, Checked] = {}
    for each in _readings(board, evidence, bar, anytime, stretch):
        earlier = worst.get(each.outcome.name)
        if earlier is None or (earlier.outcome.holds and not each.outcome.holds):
            worst[each.outcome.name] = each
    return list(worst.values())


def _readings(
    board: FitSummary, evidence: GateEvidence, bar: float, anytime: bool, stretch: float
) -> Iterator[Checked]:
    described = {check.name: check for check in board.cross_checks}
    for reading in evidence.readings:
        check, rate = described[reading.check], reading.anytime if anytime else reading.vs_baseline
        if not reading.weak:  # A wider interval would make a weak one easier to hold.
            rate = stretched(rate, stretch)
        own_bar = min(bar, HIGHEST_BAR_OF_A_MEAN) if reading.is_mean else bar
        outcome = CheckOutcome(
            name=check.name,
            vs_baseline=rate,
            holds=(rate.high if reading.weak else rate.low) >= own_bar,
            code=check.code,
            reading=check.phrase.replace("{}", quoted(reading.subject)),
            subject=reading.subject,
            weak=reading.weak,
        )
        yield Checked(outcome, own_bar, check.remedy)
