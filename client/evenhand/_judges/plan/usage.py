"""What a run cost and gave, by judge."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from evenhand._judges.plan.budget import ASSUMED_REPLY_TOKENS
from evenhand._render.tables.table import ABSENT, TextTable


@dataclass
class Tally:
    """A dry run fills in the fields down to `cost`, which is None for a judge with no price."""

    judge: str
    cached: int = 0
    new_calls: int = 0
    estimated_tokens: int = 0
    skipped: int = 0
    cost: float | None = None
    asked: int = 0
    not_asked: int = 0
    votes: int = 0
    abstentions: Counter[str] = field(default_factory=Counter)
    tokens: int = 0
    was_limited: bool = False
    stopped: str | None = None

    @property
    def has_failed(self) -> bool:
        return bool(self.stopped) or 0 < self.votes == self.abstentions.total()


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 or not amount else f"${amount:.4f}"


def planned(tally: Tally) -> dict[str, float]:
    counts: dict[str, float] = {
        "calls": tally.new_calls,
        "estimated_tokens": tally.estimated_tokens,
        "cached": tally.cached,
        "skipped": tally.skipped,
    }
    return counts if tally.cost is None else counts | {"estimated_cost": tally.cost}


def plan_table(tallies: Collection[Tally]) -> TextTable:
    note = "Tokens are estimated at four bytes each; replies come on top."
    if any(tally.cost is not None for tally in tallies):
        note += (
            " The cost takes each reply at its max_completion_tokens or max_tokens, or else at "
            f"{ASSUMED_REPLY_TOKENS}."
        )
    counts: dict[str, Callable[[Tally], int]] = {
        "Calls": lambda tally: tally.new_calls,
        "Estimated input tokens": lambda tally: tally.estimated_tokens,
        "Cached": lambda tally: tally.cached,
        "Skipped": lambda tally: tally.skipped,
    }
    return _table("Dry run", tallies, counts, note)


def tally_table(tallies: Collection[Tally]) -> TextTable:
    counts: dict[str, Callable[[Tally], int]] = {
        "Votes": lambda tally: tally.votes,
        "Abstained": lambda tally: tally.abstentions.total(),
        "Calls": lambda tally: tally.asked,
        "Cached": lambda tally: tally.cached,
        "Not asked": lambda tally: tally.not_asked + tally.skipped,
        "New tokens": lambda tally: tally.tokens,
    }
    return _table("Judges", tallies, counts, "")


def _table(
    title: str, tallies: Collection[Tally], counts: dict[str, Callable[[Tally], int]], note: str
) -> TextTable:
    """A row for each judge and one for all. The total cost is unknown if any judge's is."""
    columns = {"Judge": [*(tally.judge for tally in tallies), "(all)"]}
    for heading, count in counts.items():
        values = list(map(count, tallies))
        columns[heading] = [f"{value:,}" for value in (*values, sum(values))]
    costs = [tally.cost for tally in tallies]
    if known := [cost for cost in costs if cost is not None]:
        total = sum(known) if len(known) == len(costs) else None
        columns["Cost"] = [ABSENT if cost is None else dollars(cost) for cost in (*costs, total)]
    return TextTable.of_columns(title, columns, ["Judge"], note)
