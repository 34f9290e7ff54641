"""Pairs up the models' scores on each prompt as votes."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenhand._core.errors import InputError
from evenhand._core.text import counted, quoted
from evenhand._core.votes.columns import NO_NAME
from evenhand._core.votes.controls import FEATURE
from evenhand._files.answers.measures import MEASURES
from evenhand._files.cells.codes import Codes
from evenhand._files.cells.table import ROW, ROW_B, SOURCE, SOURCE_B, Table
from evenhand._files.votes.directions import higher_as_better
from evenhand._files.votes.score_table import GROUP, PROMPT_DIGEST, parse_score_rows
from evenhand._files.votes.scores import outcome_of
from evenhand._files.votes.times import with_times

log = logging.getLogger("evenhand")
# Each score is compared with at most this many others, drawn at random. More would add little
# information, as the same scores are reused, and the number of pairs grows quadratically.
MOST_OPPONENTS = 24
# Each score gets fewer opponents if the total would exceed this many pairs.
MOST_PAIRS = 12_000_000


def score_votes(
    tables: Sequence[Table], first_source: int, codes: Codes, criteria: Sequence[str] = ()
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Returns the comparisons among the tables' scores, and why any control is unusable.

    Each vote has the `ROW` and `SOURCE` of its side A. Sources are numbered from `first_source`.
    """
    # Report each table's own errors first: a failed run would otherwise look like a mismatch.
    frames, unread = [], dict[str, str]()
    for number, table in enumerate(tables, first_source):
        parsed = higher_as_better(table, parse_score_rows(table, codes), codes, criteria)
        frame, why = with_times(table, parsed)
        frames.append(frame.with_columns(pl.lit(number).alias(SOURCE)))
        unread = why | unread
    _check_scored_alike(tables)
    rows = pl.concat(frames, how="diagonal")
    group = [name for name in GROUP if name in rows]
    rows = rows.with_columns(pl.col(group).fill_null(NO_NAME))
    by_source = dict(enumerate(tables, first_source))
    rows, unusable = _drop_incomplete_columns(rows, by_source)
    _refuse_two_runs(rows, group, by_source)
    if not any(table.tool for table in tables):
        _refuse_positional_ids(rows, tables[0])
    _warn_of_missing_rows(rows, group)

    if rows["model"].n_unique() == 1:
        raise InputError(
            f"every score is of {quoted(rows['model'][0])}, and scores are compared only among "
            "the files that are given together; add another model's or, for two set-ups of one, "
            "name each file's model, as in old=FILE new=FILE"
        )
    _refuse_lone_criteria(rows)
    is_alone = pl.col("model").n_unique().over(group) == 1
    if len(alone := rows.filter(is_alone)) == len(rows):
        raise InputError(
            f"{tables[0].source}: no two models have a score on the same {', '.join(group)}; give "
            "two models' scores on the same prompts"
        )
    rows = pl.concat([rows, _missing_opponents(alone.unique(group, maintain_order=True), rows)])

    # Sorted, so that the pairs do not depend on the order of the input.
    rows = rows.sort(*group, "model", "score")
    first, second = _draw_pairs(rows.select(pl.struct(group).rle_id()).to_series().to_numpy())
    model = rows["model"].rank("dense").to_numpy()
    differ = model[first] != model[second]
    first, second = np.minimum(first, second)[differ], np.maximum(first, second)[differ]

    def side(name: str, places: NDArray[Any]) -> pl.Series:
        return rows[name].gather(places)

    votes = rows.select(ROW, SOURCE, *group)[first].with_columns(
        model_a=side("model", first),
        model_b=side("model", second),
        outcome=outcome_of(pl.lit(side("score", first)), pl.lit(side("score", second))),
        order_known=0.0,
        compared_score_a=side("score", first),
        compared_score_b=side("score", second),
        **{ROW_B: side(ROW, second), SOURCE_B: side(SOURCE, second)},
        **{f"{n}_a": side(n, first) for n in MEASURES if n in rows},
        **{f"{n}_b": side(n, second) for n in MEASURES if n in rows},
        **{n: side(n, first) - side(n, second) for n in rows.columns if n.startswith(FEATURE)},
    )
    if "time" in rows:  # The two could not be compared before the later was scored.
        times = (pl.lit(side("time", places)) for places in (first, second))
        votes = votes.with_columns(time=pl.max_horizontal(times))
    if rows["grader_failed"].sum():
        votes = votes.with_columns(
            grader_failed_a=side("grader_failed", first),
            grader_failed_b=side("grader_failed", second),
        )
    if rows["mechanical"].sum():
        # A row with no score may not know its scorer. Its votes abstain anyway.
        fits = (rows["mechanical"] != 0) | rows["score"].is_null()
        votes = votes.with_columns(mechanical=(fits[first] & fits[second]).cast(pl.Float64))
    if rows["mechanical_assumed"].sum():
        assumed = side("mechanical_assumed", first) + side("mechanical_assumed", second)
        votes = votes.with_columns(mechanical_assumed=(assumed > 0).cast(pl.Float64))
    which = "better" if codes.any_is_lower else "higher"
    log.info("The %s score wins: that makes %s", which, counted(len(votes), "comparison"))
    return votes, unusable | unread


def _missing_opponents(alone: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """For each row that is alone on its prompt, an empty one of another model with the same judge.

    The two make an abstention. Without it, a prompt that a model failed on would leave no trace.
    """
    judge = [name for name in ("judge", "criterion") if name in rows]
    # Of any two models, at least one is not the lone row's own.
    two = pl.col("model").unique().sort().head(2).implode().alias("#two")
    with_two = (
        alone.join(rows.group_by(judge).agg(two), judge)
        if judge
        else alone.join(rows.select(two), how="cross")
    )
    first, second = (pl.col("#two").list.get(n, null_on_oob=True) for n in (0, 1))
    other = pl.when(first != pl.col("model")).then(first).otherwise(second)
    empty = with_two.with_columns(model=other, score=pl.lit(None, pl.Float64), grader_failed=0.0)
    return empty.drop("#two").drop_nulls("model")


def _refuse_lone_criteria(rows: pl.DataFrame) -> None:
    if "criterion" not in rows:
        return
    lone = rows.filter(pl.col("model").n_unique().over("criterion") == 1)
    if len(lone):
        raise InputError(
            f"only {quoted(lone['model'][0])} is scored by {quoted(lone['criterion'][0])}; score "
            "the other models by it too, or pick what they share with --criterion NAME"
        )


def _check_scored_alike(tables: Sequence[Table]) -> None:
    picked = [table for table in tables if "score" in table.mapped]
    lacking = [table for table in tables if "score" not in table.mapped]
    if picked and lacking:
        raise InputError(
            f"{lacking[0].source} lacks the column that gives the scores in {picked[0].source}; "
            "if its own scores measure the same, give them the same name"
        )
    first_run: dict[tuple[str | None, ...], Table] = {}
    for table in tables:
        other = first_run.setdefault((table.origin.task, *table.origin.metrics), table)
        if other.origin.reducer != table.origin.reducer:
            one, two = (each.origin.reducer or "single answers" for each in (other, table))
            raise InputError(
                f"{other.source} scores {one}, but {table.source} scores {two}, so they cannot be "
                "compared; run both with the same epochs and reducer"
            )


def _refuse_positional_ids(rows: pl.DataFrame, table: Table) -> None:
    """Raises if the prompt ids look like row numbers, which pair different questions."""
    if PROMPT_DIGEST not in rows:
        return
    asked = rows.select("model", "prompt_id", PROMPT_DIGEST).drop_nulls().unique()

    def shared_texts(*key: str) -> int:
        is_shared = pl.col("model").n_unique().over(key) > 1
        return asked.filter(is_shared)[PROMPT_DIGEST].n_unique()

    has_two_texts = asked.n_unique(["prompt_id", PROMPT_DIGEST]) > asked["prompt_id"].n_unique()
    if has_two_texts and shared_texts(PROMPT_DIGEST) > shared_texts(PROMPT_DIGEST, "prompt_id"):
        raise InputError(
            f"{table.source}: the models have the same prompts under other ids, so prompt_id would "
            "set one question against another; match them by their text with --column "
            "prompt_id=prompt"
        )


def _drop_incomplete_columns(
    rows: pl.DataFrame, tables: Mapping[int, Table]
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Drops each numeric column that a scored row lacks. Also returns the reason for each."""
    unusable = {}
    for name in (n for n in rows.columns if n in MEASURES or n.startswith(FEATURE)):
        is_bad = ~pl.col(name).abs().lt(1e11).fill_null(False)
        if len(lacking := rows.filter(is_bad & pl.col("score").is_not_null())):
            title = name.removeprefix(FEATURE)
            problem = f"it has no usable {title}, but other rows have; add it, or its answer"
            error = tables[lacking[SOURCE][0]].error(lacking[ROW][0], problem)
            if name == "length":
                raise error
            unusable["style" if name in MEASURES else title] = str(error)
            rows = rows.drop(name)
        else:
            rows = rows.with_columns(pl.when(is_bad).then(0.0).otherwise(name).alias(name))
    return rows, unusable


def _refuse_two_runs(rows: pl.DataFrame, group: Sequence[str], tables: Mapping[int, Table]) -> None:
    """Raises if two files score one model on one prompt, as they are likely two versions."""
    key = [*group, "model", *({"sample"} & {*rows.columns})]
    is_repeat = pl.col(SOURCE) > pl.col(SOURCE).min().over(key)
    if len(tables) > 1 and len(again := rows.filter(is_repeat)):
        row = again.row(0, named=True)
        raise tables[row[SOURCE]].error(
            row[ROW],
            f"an earlier file also scores {quoted(row['model'])} on this prompt. If they are two "
            "versions or set-ups, name each file's model, as in old=FILE new=FILE",
        )


def _warn_of_missing_rows(rows: pl.DataFrame, group: Sequence[str]) -> None:
    """Warns of models with no row for some prompts, which a gate counts against them."""
    group = [name for name in group if name != "criterion"]
    groups = rows.n_unique(group)
    counts = rows.unique([*group, "model"])["model"].value_counts().sort("count", "model")
    if short := [f"{quoted(m)} for {groups - n:,}" for m, n in counts.iter_rows() if n < groups]:
        log.warning(
            "Of %s, some have no row for a model, and give no vote on that model: %s. A gate also "
            "checks the result with each missing score counted as the lowest, so run every model "
            "on the same prompts",
            counted(groups, "prompt"),
            ", ".join(short[:6]) + (", and more" if short[6:] else ""),
        )


def _draw_pairs(group: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The two row indices of each pair. `group` is each row's group number, in rising order.

    Each group's rows are shuffled into a ring, and each row is paired with the next few. In a small
    group, that gives every pair.
    """
    sizes = np.bincount(group)
    size, start = sizes[group], (np.cumsum(sizes) - sizes)[group]
    ring = np.lexsort((np.random.default_rng(0).random(len(group)), group)).astype(np.int32)
    place = np.arange(len(group)) - start
    firsts, seconds = [], []
    reach = min(MOST_OPPONENTS // 2, max(MOST_PAIRS // max(len(group), 1), 1))
    for ahead in range(1, reach + 1):
        # Opposite rows of an even ring would be paired twice, so keep one of the two.
        rows = np.flatnonzero((2 * ahead < size) | ((2 * ahead == size) & (place < ahead)))
        firsts.append(ring[rows])
        seconds.append(ring[start[rows] + (place[rows] + ahead) % size[rows]])
    return np.concatenate(firsts), np.concatenate(seconds)
