"""The prompts that a candidate loses, and how to show them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rich.console import Console

from evenhand._core.text import counted, quoted
from evenhand._render.pages.page import Page
from evenhand._render.tables.table import TextTable
from evenhand._render.terminal import plain, print_table

# In a terminal. The page, CSV and JSON have every word.
LONGEST_EXCERPT = 300


@dataclass(frozen=True)
class Reason:
    """`outcome` is the candidate's in that vote, and `model_a` whom the judge calls A, if known.

    The reason for a score has neither.
    """

    judge: str
    outcome: float | None
    text: str
    model_a: str | None


@dataclass(frozen=True)
class Loss:
    """A prompt that the candidate loses. `rate` is its share of `votes`. Absent text is None."""

    prompt_id: str
    category: str | None
    rate: float
    votes: int
    prompt: str | None
    candidate_answer: str | None
    baseline_answer: str | None
    reasons: tuple[Reason, ...]


@dataclass(frozen=True)
class Tally:
    """On how many of a category's prompts the candidate's rate is above, at and below a half."""

    category: str | None
    won: int
    tied: int
    lost: int

    @property
    def prompts(self) -> int:
        return self.won + self.tied + self.lost


@dataclass(frozen=True, repr=False)
class LossList:
    """`tallies` has the category with the largest share lost first, and `losses` follows it."""

    candidate: str
    baseline: str
    tallies: tuple[Tally, ...]
    losses: tuple[Loss, ...]


class Case(NamedTuple):
    title: str
    prompt: str | None
    answers: list[tuple[str, str]]
    reasons: list[tuple[str, str]]


@dataclass(frozen=True)
class Cases:
    title: str
    note: str
    cases: Sequence[Case]


def finding(found: LossList) -> list[str]:
    won, tied, lost = (
        sum(getattr(t, name) for t in found.tallies) for name in ("won", "tied", "lost")
    )
    sentences = [
        f"{quoted(found.candidate)} loses {lost:,} of {counted(won + tied + lost, 'prompt')} to "
        f"{quoted(found.baseline)}, wins {won:,} and ties {tied:,}."
    ]
    if lost and len(found.tallies) > 1:
        worst = found.tallies[0]
        sentences.append(
            f"Its worst category is {quoted(worst.category)}: {worst.lost:,} of {worst.prompts:,}."
        )
    sentences.append(
        "These are raw votes, with no bias removed. An equal model would lose some too."
    )
    if found.losses and all(loss.candidate_answer is None for loss in found.losses):
        sentences.append("To read the answers, add the files that have them.")
    return sentences


def tally_table(found: LossList) -> TextTable:
    tallies = found.tallies if len(found.tallies) > 1 else ()
    header = ["Category", "Prompts", "Won", "Tied", "Lost", "Share lost"]
    rows = [
        [
            t.category or "",
            *(f"{n:,}" for n in (t.prompts, t.won, t.tied, t.lost)),
            f"{t.lost / t.prompts:.0%}",
        ]
        for t in tallies
    ]
    return TextTable("By category", header, rows)


def loss_table(found: LossList) -> TextTable:
    losses = found.losses
    columns = {"Prompt id": [loss.prompt_id for loss in losses]}
    if any(loss.category for loss in losses):
        columns["Category"] = [loss.category or "" for loss in losses]
    columns["Raw"] = [f"{loss.rate:.0%}" for loss in losses]
    columns["Votes"] = [f"{loss.votes:,}" for loss in losses]
    if any(loss.prompt for loss in losses):
        columns["Prompt"] = [excerpt(loss.prompt or "", 60) for loss in losses]
    note = "Raw is the share of the prompt's votes that the candidate won."
    return TextTable.of_columns(
        "The clearest losses", columns, ("Prompt id", "Category", "Prompt"), note
    )


def excerpt(text: str, most: int = LONGEST_EXCERPT) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[: most - 1]}…"


def cases(found: LossList) -> Iterator[Cases]:
    """For each category, its losses that have any words to show."""
    for tally in found.tallies:
        own = [_case(found, loss) for loss in found.losses if loss.category == tally.category]
        if any(case.prompt or case.answers or case.reasons for case in own):
            title = f"Losses in {tally.category}" if tally.category else "Losses"
            yield Cases(title, f"The clearest {len(own):,} of {tally.lost:,}.", own)


def _case(found: LossList, loss: Loss) -> Case:
    sides = ((found.candidate, loss.candidate_answer), (found.baseline, loss.baseline_answer))

    def who(reason: Reason) -> str:
        if reason.outcome is None:
            return f"{reason.judge}:"
        winner = found.candidate if reason.outcome > 0.5 else found.baseline
        verdict = "a tie" if reason.outcome == 0.5 else winner
        order = f"A is {reason.model_a}" if reason.model_a else "the order shown is unknown"
        return f"{reason.judge}, for {verdict} ({order}):"

    return Case(
        f"Prompt {loss.prompt_id}: won {loss.rate:.0%} of {counted(loss.votes, 'vote')}",
        loss.prompt,
        [
            (f"{model} ({counted(len(text), 'character')})", text)
            for model, text in sides
            if text is not None
        ],
        [(who(reason), reason.text) for reason in loss.reasons],
    )


def losses_report(found: LossList, source: str) -> Page:
    tables = [table for table in (tally_table(found), loss_table(found)) if table.rows]
    return Page(
        f"Where {found.candidate} loses", f"{source}.", finding(found), [*tables, *cases(found)]
    )


def print_losses(console: Console, found: LossList) -> None:
    console.print(plain(" ".join(finding(found))), width=min(console.width, 100))
    for table in (tally_table(found), loss_table(found)):
        if table.rows:
            console.print()
            print_table(console, table)
    for case in (case for group in cases(found) for case in group.cases):
        console.print()
        console.print(plain(case.title, "bold"))
        parts = [("", case.prompt)] if case.prompt else []
        parts += [(f"{whose}: ", text) for whose, text in case.answers]
        for label, text in [*parts, *((f"{who} ", text) for who, text in case.reasons)]:
            console.print(plain(f"  {label}{excerpt(text)}"))
