"""Each judge's calls, tokens, cost and votes in a run, and the tables that show them."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from evenhand._judges.plan.budget import ASSUMED_REPLY_TOKENS
from evenhand._render.tables.table import ABSENT, TextTable

_Counts = Sequence[Sequence[int]]


@dataclass
class JudgeUsage:
    """A dry run fills in only the fields down to `cost`, which is None without a price."""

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
        """Whether the judge was stopped, or only ever abstained."""
        return bool(self.stopped) or 0 < self.votes == self.abstentions.total()


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 or not amount else f"${amount:.4f}"


def planned_usage(usage: JudgeUsage) -> dict[str, float]:
    counts: dict[str, float] = {
        "calls": usage.new_calls,
        "estimated_tokens": usage.estimated_tokens,
        "cached": usage.cached,
        "skipped": usage.skipped,
    }
    return counts if usage.cost is None else counts | {"estimated_cost": usage.cost}


def plan_table(usages: Collection[JudgeUsage]) -> TextTable:
    note = "Tokens are estimated at four bytes each; replies come on top."
    if any(usage.cost is not None for usage in usages):
        note += (
            " The cost takes each reply at its max_completion_tokens or max_tokens, or else at "
            f"{ASSUMED_REPLY_TOKENS}."
        )
    rows = [(u.new_calls, u.estimated_tokens, u.cached, u.skipped) for u in usages]
    headings = ("Calls", "Estimated input tokens", "Cached", "Skipped")
    return _table("Dry run", usages, headings, rows, note)


def usage_table(usages: Collection[JudgeUsage]) -> TextTable:
    headings = ("Votes", "Abstained", "Calls", "Cached", "Not asked", "New tokens")
    rows = [
        (u.votes, u.abstentions.total(), u.asked, u.cached, u.not_asked + u.skipped, u.tokens)
        for u in usages
    ]
    return _table("Judges", usages, headings, rows, "")


def _table(
    title: str, usages: Collection[JudgeUsage], headings: Sequence[str], rows: _Counts, note: str
) -> TextTable:
    """A row for each judge, and a row of totals. The total cost is unknown if any judge's is."""
    columns = {"Judge": [*(usage.judge for usage in usages), "(all)"]}
    for heading, values in zip(headings, zip(*rows, strict=True), strict=True):
        columns[heading] = [f"{value:,}" for value in (*values, sum(values))]
    costs = [usage.cost for usage in usages]
    if known := [cost for cost in costs if cost is not None]:
        total = sum(known) if len(known) == len(costs) else None
        columns["Cost"] = [ABSENT if cost is None else dollars(cost) for cost in (*costs, total)]
    return TextTable.of_columns(title, columns, ["Judge"], note)
