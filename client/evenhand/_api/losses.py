"""`losses`: the prompts on which a candidate loses to the baseline most clearly."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenhand._api.comparisons import Comparisons
from evenhand._api.settings import plain_options, settings_message
from evenhand._api.tasks import Fit
from evenhand._core.checks import check_columns, check_name, check_range
from evenhand._core.errors import InputError
from evenhand._core.tasks.criteria import check_one_criterion
from evenhand._core.tasks.options import Edge, Names, SelectionOptions, declared
from evenhand._core.tasks.selection import check_not_excluded, resolve_selection, select, selects
from evenhand._core.text import as_list, quoted
from evenhand._core.votes.columns import as_count
from evenhand._core.votes.vote_set import VoteSet
from evenhand._files.votes import texts
from evenhand._files.votes.reading import Located
from evenhand._files.write.frames import to_pandas
from evenhand._render.loss_cases import CategoryCounts, Loss, LossList, Reason, print_losses
from evenhand._render.tables.left_out import left_out_sentence
from evenhand._render.terminal import console_for
from evenhand.v1.tasks_pb2 import FitTask

if TYPE_CHECKING:
    import pandas as pd

# A rate this near a half is a tie that was summed in floating point.
TIE_TOLERANCE = 1e-9


class Losses(LossList):
    """What `losses` returns. Iterating gives each loss, by category and the clearest first."""

    def __iter__(self) -> Iterator[Loss]:
        return iter(self.losses)

    def __len__(self) -> int:
        return len(self.losses)

    def __getitem__(self, index: int) -> Loss:
        return self.losses[index]

    def __repr__(self) -> str:
        with io.StringIO() as buffer:
            print_losses(console_for(buffer), self)
            return buffer.getvalue().rstrip()

    def _repr_html_(self) -> str:
        from evenhand._render.notebook import of_losses

        return of_losses(self)

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def to_pandas(self) -> "pd.DataFrame":
        """One row a loss, with its reasons as lines of one text."""
        return to_pandas(self._table())

    def _table(self) -> dict[str, Any]:
        columns = {f.name: [getattr(loss, f.name) for loss in self] for f in fields(Loss)}
        reasons = ["\n".join(f"{r.judge}: {r.text}" for r in loss.reasons) for loss in self]
        return columns | {"reasons": [text or None for text in reasons]}


def losses(
    *sources: Any,
    candidate: str | int,
    baseline: str | int,
    limit: int = 10,
    columns: Mapping[str, str] | None = None,
    values: Mapping[Any, Any] | None = None,
    criterion: str | Sequence[str] = (),
    since: Edge | None = None,
    until: Edge | None = None,
    exclude_model: Names | str | None = None,
    exclude_judge: Names | str | None = None,
    exclude_voter: Names | str | None = None,
) -> Losses:
    """Finds the prompts that a candidate loses most clearly, with the answers and the reasons.

    Args:
        sources, columns, values, criterion: As for `read`. A lone `Comparisons` also works, but has
            no texts.
        candidate, baseline: The two models.
        limit: The most prompts in each category. Those on which more votes agree come first.
        since, until, exclude_model, exclude_judge, exclude_voter: Leave votes out, as in `Fit`.

    Returns:
        `Losses`, which iterates over those prompts and counts each category's in `tallies`.

    Raises:
        InputError: The votes have no prompt_id, or none sets the two models against each other.
    """
    selection = {n: value for n, value in locals().items() if n in declared(SelectionOptions)}
    candidate, baseline = str(candidate), str(baseline)
    check_range("limit", limit, 1)
    if candidate == baseline:
        raise InputError(f"{quoted(candidate)} is both candidate and baseline; name two models")
    if any(isinstance(source, Comparisons) for source in sources):
        if len(sources) > 1 or columns or values or criterion:
            advice = "for texts, give the files that it came from"
            raise InputError(f"a Comparisons cannot be given together with other sources; {advice}")
        located = Located(sources[0]._set, pl.DataFrame(), [], [])
    else:
        located = texts.read_with_words(sources, columns, baseline, values, as_list(criterion))
    check_one_criterion("finding losses", located.votes.catalog.criteria)

    kept, left_out = _selected(located.votes, selection, candidate, baseline)
    votes = _head_to_head(located.votes, candidate, baseline, kept)
    weight, lead = pl.col("weight"), pl.col("weight") * (2 * pl.col("outcome") - 1)
    prompts = votes.group_by("category", "prompt_id", maintain_order=True).agg(
        "row",
        "outcome",
        "judge",
        votes=weight.sum(),
        rate=0.5 + lead.sum() / weight.sum() / 2,
        # Adding 1 ranks many votes that mostly agree above a single vote.
        clarity=-lead.sum() / (weight.sum() + 1),
    )
    tallies = _category_counts(prompts)
    lost = prompts.filter(pl.col("rate") < 0.5 - TIE_TOLERANCE)
    lost = lost.sort("clarity", descending=True, maintain_order=True)
    chosen = []
    for counts in tallies:
        in_category = lost.filter(pl.col("category").eq_missing(counts.category))
        chosen += in_category.head(int(limit)).to_dicts()
    words = texts.words_behind(located, {r: p["prompt_id"] for p in chosen for r in p["row"]})
    found = (_loss(prompt, words, located.votes, candidate) for prompt in chosen)
    return Losses(candidate, baseline, tallies, tuple(found), left_out)


def _selected(
    votes: VoteSet, options: Mapping[str, Any], candidate: str, baseline: str
) -> tuple[NDArray[np.bool_] | bool, str | None]:
    """The rows that a fit with these options would keep, and the sentence that it would give."""
    if not selects(settings_message(FitTask, plain_options(SelectionOptions, options))):
        return True, None
    fit = Fit(Comparisons._of(votes), controls=[], **options)._message().fit
    resolve_selection(fit)
    check_not_excluded("candidate", candidate, fit)
    check_not_excluded("baseline", baseline, fit)
    kept, counts = select(fit, votes.catalog, votes.columns)
    return kept, left_out_sentence(counts, fit)


def _head_to_head(
    votes: VoteSet, candidate: str, baseline: str, kept: NDArray[np.bool_] | bool
) -> pl.DataFrame:
    """The two models' votes against each other, with outcomes from the candidate's side."""
    models, given = list(votes.table("model_a")), votes.columns
    check_name("candidate", candidate, models)
    check_name("baseline", baseline, models)
    check_columns("finding losses", ["prompt_id"], given)
    ours, theirs = models.index(candidate), models.index(baseline)
    a, b = given["model_a"], given["model_b"]
    weight = given.get("weight", np.ones(len(a)))
    met = ((a == ours) & (b == theirs)) | ((a == theirs) & (b == ours))
    rows = np.flatnonzero(met & kept & ~np.isnan(given["outcome"]) & (weight > 0))
    if not len(rows):
        raise InputError(
            f"no vote with an outcome sets {quoted(candidate)} against {quoted(baseline)}; name a "
            f"baseline that it met{'' if kept is True else ', or leave out fewer votes'}"
        )

    def names(column: str) -> pl.Series:
        if column not in given:
            return pl.Series(column, [None] * len(rows), pl.String)
        table, ids = votes.table(column), given[column][rows]
        if table:
            return pl.Series(column, table).gather(ids)
        return pl.Series(column, ids).cast(pl.String)

    outcome = np.where(a[rows] == ours, given["outcome"][rows], 1 - given["outcome"][rows])
    frame = pl.DataFrame({"row": rows, "outcome": outcome, "weight": weight[rows]})
    return frame.with_columns(map(names, ("category", "prompt_id", "judge")))


def _category_counts(prompts: pl.DataFrame) -> tuple[CategoryCounts, ...]:
    """Each category's wins, ties and losses, with the largest share lost first."""
    lead = pl.col("rate") - 0.5
    won, lost = lead > TIE_TOLERANCE, lead < -TIE_TOLERANCE
    tied = lead.abs() <= TIE_TOLERANCE
    sums = prompts.group_by("category").agg(won=won.sum(), tied=tied.sum(), lost=lost.sum())
    counts = (CategoryCounts(**row) for row in sums.to_dicts())
    return tuple(sorted(counts, key=lambda each: (-each.lost / each.prompts, each.category)))


def _loss(
    prompt: dict[str, Any], words: Mapping[int, texts.Words], votes: VoteSet, candidate: str
) -> Loss:
    """Shows the answers of the prompt's worst vote, and only the reasons about those answers."""
    names, known = votes.table("model_a"), votes.columns.get("order_known")

    def models(row: int) -> list[str]:
        return [names[votes.columns[f"model_{side}"][row]] for side in "ab"]

    def answers(row: int) -> tuple[str | None, ...]:
        return words[row].answers[:: 1 if models(row)[0] == candidate else -1]

    ballots = list(zip(prompt["row"], prompt["outcome"], prompt["judge"], strict=True))
    worst, _, _ = min(ballots, key=lambda vote: (vote[1] >= 0.5, None in answers(vote[0]), vote[1]))
    reasons = []
    for row, outcome, judge in ballots:
        if None not in answers(row) and answers(row) != answers(worst):
            continue
        said, who = words[row], judge or "The judge"
        if said.reason:  # A judge speaks of A and B, which say nothing without the order.
            first = models(row)[0] if known is None or known[row] else None
            reasons.append(Reason(who, outcome, said.reason, first))
        for model, text in zip(models(row), said.score_reasons, strict=True):
            if text:
                reasons.append(Reason(f"{who}, on {model}", None, text, None))
    counts = prompt["prompt_id"], prompt["category"], prompt["rate"], as_count(prompt["votes"])
    ours, theirs = answers(worst)
    return Loss(*counts, words[worst].prompt or None, ours, theirs, tuple(dict.fromkeys(reasons)))
