"""What a run cost and gave, by judge."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from evenhand._report.sheet import Sheet


@dataclass
class Tally:
    """`cached`, `new_calls` and `estimated_tokens` are known before a run; the rest after it."""

    judge: str
    cached: int = 0
    new_calls: int = 0
    estimated_tokens: int = 0
    skipped: int = 0
    asked: int = 0
    not_asked: int = 0
    votes: int = 0
    abstentions: Counter[str] = field(default_factory=Counter)
    tokens: int = 0
    stopped: str | None = None


def plan_sheet(tallies: Iterable[Tally]) -> Sheet:
    counts = [(t.judge, t.new_calls, t.estimated_tokens, t.cached, t.skipped) for t in tallies]
    total = ("(all)", *map(sum, list(zip(*counts, strict=True))[1:]))
    return Sheet(
        "Dry run",
        ["Judge", "Calls", "Estimated input tokens", "Cached", "Skipped"],
        [[str(name), *(f"{count:,}" for count in rest)] for name, *rest in (*counts, total)],
        note="Tokens are estimated at four bytes each; replies come on top.",
    )


def tally_sheet(tallies: Iterable[Tally]) -> Sheet:
    def row(t: Tally) -> list[str]:
        counts = (
            t.votes,
            t.abstentions.total(),
            t.asked,
            t.cached,
            t.not_asked + t.skipped,
            t.tokens,
        )
        return [t.judge, *(f"{count:,}" for count in counts)]

    header = ["Judge", "Votes", "Abstained", "Calls", "Cached", "Not asked", "New tokens"]
    return Sheet("Judges", header, [row(tally) for tally in tallies])


def planned(tally: Tally) -> dict[str, int]:
    return {
        "calls": tally.new_calls,
        "estimated_tokens": tally.estimated_tokens,
        "cached": tally.cached,
        "skipped": tally.skipped,
    }
