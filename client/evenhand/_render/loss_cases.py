"""The prompts that a candidate loses, and how to show them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rich.console import Console

from evenhand._core.text import counted, quoted
from evenhand._render.pages.page import Page
from evenhand._render.tables.table import TextTable, number
from evenhand._render.terminal import plain, print_table

# Only a terminal shortens texts. The page, CSV and JSON have them in full.
LONGEST_EXCERPT = 300


@dataclass(frozen=True)
class Reason:
    """A judge's explanation. `outcome` is the candidate's, and `model_a` the model it calls A.

    Both are None in the reason for a score, and `model_a` is None where the order is unknown.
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
class CategoryCounts:
    """How many of a category's prompts the candidate won, tied and lost."""

    category: str | None
    won: int
    tied: int
    lost: int

    @property
    def prompts(self) -> int:
        return self.won + self.tied + self.lost


@dataclass(frozen=True, repr=False)
class LossList:
    """`tallies` starts with the category that lost the largest share. `losses` is in that order."""

    candidate: str
    baseline: str
    tallies: tuple[CategoryCounts, ...]
    losses: tuple[Loss, ...]
    # With a window or an exclusion, the sentence that says which votes were left out.
    left_out: str | None = None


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
    won = sum(counts.won for counts in found.tallies)
    tied = sum(counts.tied for counts in found.tallies)
    lost = sum(counts.lost for counts in found.tallies)
    sentences = [
        f"{quoted(found.candidate)} loses {lost:,} of {counted(won + tied + lost, 'prompt')} to "
        f"{quoted(found.baseline)}, wins {won:,} and ties {tied:,}."
    ]
    if lost and len(found.tallies) > 1:
        worst = found.tallies[0]
        sentences.append(
            f"Its worst category is {quoted(worst.category)}: {worst.lost:,} of {worst.prompts:,}."
        )
    if found.left_out:
        sentences.append(found.left_out)
    sentences.append(
        "These are raw votes, with no bias removed. An equal model would lose some too."
    )
    if found.losses and all(loss.candidate_answer is None for loss in found.losses):
        sentences.append("To read the answers, add the files that have them.")
    return sentences


def category_table(found: LossList) -> TextTable:
    tallies = found.tallies if len(found.tallies) > 1 else ()
    header = ["Category", "Prompts", "Won", "Tied", "Lost", "Share lost"]
    rows = []
    for each in tallies:
        numbers = (number(n, ",") for n in (each.prompts, each.won, each.tied, each.lost))
        rows.append([each.category or "", *numbers, number(each.lost / each.prompts, ".0%")])
    return TextTable("By category", header, rows)


def loss_table(found: LossList) -> TextTable:
    losses = found.losses
    columns = {"Prompt id": [loss.prompt_id for loss in losses]}
    if any(loss.category for loss in losses):
        columns["Category"] = [loss.category or "" for loss in losses]
    columns["Raw"] = [number(loss.rate, ".0%") for loss in losses]
    columns["Votes"] = [number(loss.votes, ",") for loss in losses]
    if any(loss.prompt for loss in losses):
        columns["Prompt"] = [excerpt(loss.prompt or "", 60) for loss in losses]
    note = "Raw is the share of the prompt's votes that the candidate won."
    texts = ("Prompt id", "Category", "Prompt")
    return TextTable.of_columns("The clearest losses", columns, texts, note)


def excerpt(text: str, most: int = LONGEST_EXCERPT) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[: most - 1]}…"


def cases(found: LossList) -> Iterator[Cases]:
    """Yields each category's losses, unless none of them has any text to show."""
    for counts in found.tallies:
        own = [_case(found, loss) for loss in found.losses if loss.category == counts.category]
        if any(case.prompt or case.answers or case.reasons for case in own):
            title = f"Losses in {counts.category}" if counts.category else "Losses"
            yield Cases(title, f"The clearest {len(own):,} of {counts.lost:,}.", own)


def _case(found: LossList, loss: Loss) -> Case:
    sides = ((found.candidate, loss.candidate_answer), (found.baseline, loss.baseline_answer))

    def who(reason: Reason) -> str:
        if reason.outcome is None:
            return f"{reason.judge}:"
        winner = found.candidate if reason.outcome > 0.5 else found.baseline
        verdict = "a tie" if reason.outcome == 0.5 else winner
        order = f"A is {reason.model_a}" if reason.model_a else "the order shown is unknown"
        return f"{reason.judge}, for {verdict} ({order}):"

    title = f"Prompt {loss.prompt_id}: won {loss.rate:.0%} of {counted(loss.votes, 'vote')}"
    known = [(model, text) for model, text in sides if text is not None]
    answers = [(f"{model} ({counted(len(text), 'character')})", text) for model, text in known]
    return Case(title, loss.prompt, answers, [(who(each), each.text) for each in loss.reasons])


def losses_report(found: LossList, source: str) -> Page:
    tables = [table for table in (category_table(found), loss_table(found)) if table.rows]
    title = f"Where {found.candidate} loses"
    return Page(title, f"{source}.", finding(found), [*tables, *cases(found)])


def print_losses(console: Console, found: LossList) -> None:
    console.print(plain(" ".join(finding(found))), width=min(console.width, 100))
    for table in (category_table(found), loss_table(found)):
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
