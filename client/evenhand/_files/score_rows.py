"""Reads rows of one model's score on one prompt, and pairs them up as votes."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenhand._core.columns import NO_NAME
from evenhand._core.controls import FEATURE, features_in
from evenhand._core.errors import InputError
from evenhand._core.text import counted, listed, quoted
from evenhand._files.cells import named_rows
from evenhand._files.chats import ASSISTANT, is_chat, message_text, turns_of, unpacked
from evenhand._files.features import numeric_columns
from evenhand._files.layouts import with_prompt_ids
from evenhand._files.measures import MEASURES, measure
from evenhand._files.numbers import read_numbers
from evenhand._files.records import Record
from evenhand._files.rewriting import prompt_digest, rewritten
from evenhand._files.scores import outcome_of, read_scores
from evenhand._files.table import ROW, ROW_B, SOURCE, SOURCE_B, Table
from evenhand._files.values import Codes

log = logging.getLogger("evenhand")
# Scores are compared only where these agree.
GROUP = ("prompt_id", "judge", "category")
# Columns that, in a long table, say which of several things a row's score is of.
_KINDS = ("dataset", *(FEATURE + name for name in ("metric", "criterion", "scorer", "task")))
# In a larger group each score meets this many others, drawn at random. More would add hardly any
# information, as the same scores are in all of them, and the pairs grow with the square.
MOST_OPPONENTS = 24
# Past this many pairs in all, each score meets fewer still.
MOST_PAIRS = 12_000_000


def holds_scores(table: Table) -> bool:
    is_pairwise = any(table.has(name) for name in ("model_a", "loser", "games", "g1_winner"))
    return not is_pairwise and (table.has("score") or bool(table.tool and table.has("model")))


def columns_used(table: Table) -> list[str]:
    stand_ins = {"prompt_id": "prompt", "answer": "messages"}
    first_choices = [name if table.has(name) else other for name, other in stand_ins.items()]
    return [*GROUP, "model", "score", "length", "sample", *first_choices]


def score_votes(
    tables: Sequence[Table], first_source: int, codes: Codes
) -> tuple[pl.DataFrame, dict[str, str]]:
    """The comparisons among all the tables' rows, and why any numeric column cannot be a control.

    Each vote has `SOURCE`, which counts the tables from `first_source`, and `ROW`, of its side A.
    """
    metrics = {table.given[0] for table in tables if table.tool and len(table.given) == 1}
    if len(metrics) > 1:
        raise InputError(
            f"the logs are scored by {listed(sorted(metrics))}; give logs that share a metric"
        )
    picked = [table for table in tables if "score" in table.mapped]
    for table in (table for table in tables if picked and "score" not in table.mapped):
        raise InputError(
            f"{table.source} lacks the column that gives the scores in {picked[0].source}; if its "
            "own scores measure the same, give them the same name"
        )
    frames = [
        _rows(table, codes).with_columns(pl.lit(n).alias(SOURCE))
        for n, table in enumerate(tables, first_source)
    ]
    rows = pl.concat(frames, how="diagonal")
    group = [name for name in GROUP if name in rows]
    rows = rows.with_columns(pl.col(group).fill_null(NO_NAME))
    rows, unusable = _with_whole_columns(rows, tables, first_source)
    _refuse_two_runs(rows, group, dict(enumerate(tables, first_source)))
    _log_gaps(rows, group)

    # In an order of their own, so that the same rows give the same pairs however they came.
    rows = rows.sort(*group, "model", "score")
    first, second = _pairs(rows.select(pl.struct(group).rle_id()).to_series().to_numpy())
    model = rows["model"].rank("dense").to_numpy()
    differ = model[first] != model[second]
    first, second = np.minimum(first, second)[differ], np.maximum(first, second)[differ]
    if not len(first):
        raise InputError(
            f"{tables[0].source}: no two models have a score on the same {', '.join(group)}; add "
            "another model's scores, with the same prompt ids"
        )

    def side(name: str, places: NDArray[Any]) -> pl.Series:
        return rows[name].gather(places)

    votes = rows.select(ROW, SOURCE, *group)[first].with_columns(
        model_a=side("model", first),
        model_b=side("model", second),
        outcome=outcome_of(pl.lit(side("score", first)), pl.lit(side("score", second))),
        order_known=0.0,
        **{ROW_B: side(ROW, second), SOURCE_B: side(SOURCE, second)},
        **{f"{n}_a": side(n, first) for n in MEASURES if n in rows},
        **{f"{n}_b": side(n, second) for n in MEASURES if n in rows},
        **{n: side(n, first) - side(n, second) for n in rows.columns if n.startswith(FEATURE)},
    )
    log.info("The higher score wins: that makes %s", counted(len(votes), "comparison"))
    return votes, unusable


def _rows(table: Table, codes: Codes) -> pl.DataFrame:
    """Names, the score, and what is known of the answer: its length, style and other numbers."""
    if not table.has("score"):
        raise InputError(
            f"{table.source} has the metrics {listed(table.given, 20) or 'none'}; pick one with "
            "--column score=NAME"
        )
    if not any(table.records()):
        raise InputError(f"{table.source} has no rows of scores; add them, or leave the file out")
    table = with_prompt_ids(table)
    for other in ("model_id", "generator"):
        if table.has(other) and not table.has("model"):
            table = table.renamed(other, "model")
    if any(table.has(name) for name in ("answer", "messages")) or not table.has("prompt_id"):
        table = rewritten(table, "a row of scores", lambda record: [_measured(record)])
    if not table.has("prompt_id"):
        raise table.missing("prompt_id")
    counts = {n: FEATURE + n if table.has(FEATURE + n) else n for n in MEASURES}
    counts = {name: column for name, column in counts.items() if table.has(column)}
    frame = named_rows(
        table,
        [*GROUP, "model", "sample"],
        ["score", *counts.values()],
        ["prompt_id", "model", "judge"],
    )
    if "prompt_id" not in frame:
        raise table.error(frame[ROW][0], "prompt_id is empty; fill it in, or remove the column")
    _check_repeats(table, frame)
    if "model" not in frame:
        if any("model" in name.lower() for name in table.given) or (
            not table.has("sample")
            and frame.select(n for n in GROUP if n in frame).is_duplicated().any()
        ):
            raise table.missing("model")  # Its rows may well be by several.
        model = Path(table.source).stem
        log.info("%s names no model, so its model is called %s", table.source, quoted(model))
        frame = frame.with_columns(model=pl.lit(model))
    (score,) = read_scores(table, frame.select(ROW, "score"), codes)
    sizes = read_numbers(table, frame.select(ROW, **counts)) if counts else pl.DataFrame()
    frame = frame.select(
        ROW, *(name for name in (*GROUP, "model", "sample") if name in frame), score, *sizes
    )
    if own := numeric_columns(table, features_in(table.names)):
        numbers = pl.DataFrame(
            [table.frame([])[ROW], *(c.alias(FEATURE + n) for n, c in own.items())]
        )
        frame = frame.join(numbers, ROW, "left", maintain_order="left")
    if table.has("weight"):
        log.warning("%s: its weight column is not used, as each score counts once", table.source)
    kind = f"{table.tool} score" if table.tool else "score"
    missing = f"{score.null_count():,} missing"
    log.info("Read %s from %s, with %s", counted(len(frame), kind), table.source, missing)
    return frame


def _check_repeats(table: Table, frame: pl.DataFrame) -> None:
    """A model's scores on one prompt are taken as samples, which scores of other things are not."""
    key = [name for name in (*GROUP, "model", "sample") if name in frame]
    repeats = len(frame) - frame.n_unique(key)
    for kind in (kind for kind in _KINDS if repeats and table.has(kind)):
        if frame.join(table.frame([kind]), ROW).n_unique([*key, kind]) > frame.n_unique(key):
            name = kind.removeprefix(FEATURE)
            raise InputError(
                f"{table.source} has scores of more than one {name} on a prompt; keep one {name}, "
                f"or compare within each with --column category={name}"
            )
    if repeats and "model" in frame and "sample" not in frame and not table.tool:
        log.warning(
            "%s has %s that score a model on a prompt again. They count as samples; if they are, "
            "number them in a sample column",
            table.source,
            counted(repeats, "row"),
        )


def _measured(record: Record) -> Record:
    """With its answer's length and style, and an id made from its prompt if it has none."""
    found: Record = {}
    if "prompt_id" not in record and record.get("prompt") is not None:
        found["prompt_id"] = prompt_digest(str(record["prompt"]).strip())
    if "answer" in record or is_chat(unpacked(record.get("messages"))):
        answer = record["answer"] if "answer" in record else unpacked(record["messages"])
        if is_chat(answer):
            answer = [turn.text for turn in turns_of(answer) if turn.role == ASSISTANT][-1:]
        found |= measure(message_text(answer))
    # A length that the row gives itself wins over the computed one.
    return record | found | {"length": record["length"]} if "length" in record else record | found


def _with_whole_columns(
    rows: pl.DataFrame, tables: Sequence[Table], first_source: int
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Without the numbers that some scored row lacks. A row with no score needs none."""
    unusable = {}
    for name in (n for n in rows.columns if n in MEASURES or n.startswith(FEATURE)):
        is_bad = ~pl.col(name).abs().lt(1e11).fill_null(False)
        for row in (
            rows.filter(is_bad & pl.col("score").is_not_null()).head(1).iter_rows(named=True)
        ):
            title = name.removeprefix(FEATURE)
            problem = f"it has no usable {title}, but other rows have; add it, or its answer"
            error = tables[row[SOURCE] - first_source].error(row[ROW], problem)
            if name == "length":
                raise error
            unusable["style" if name in MEASURES else title] = str(error)
            rows = rows.drop(name)
        if name in rows:
            rows = rows.with_columns(pl.when(is_bad).then(0.0).otherwise(name).alias(name))
    return rows, unusable


def _refuse_two_runs(rows: pl.DataFrame, group: Sequence[str], tables: Mapping[int, Table]) -> None:
    """Two files that score one model on one prompt are likely two versions under one name."""
    key = [*group, "model", *({"sample"} & {*rows.columns})]
    if len(tables) > 1 and len(
        again := rows.filter(pl.col(SOURCE) > pl.col(SOURCE).min().over(key))
    ):
        row = again.row(0, named=True)
        raise tables[row[SOURCE]].error(
            row[ROW],
            f"an earlier file also scores {quoted(row['model'])} on this prompt. If they are two "
            "versions, give each its own name; if two runs of one, number them in a sample column",
        )


def _log_gaps(rows: pl.DataFrame, group: Sequence[str]) -> None:
    """A row that is absent makes no comparison at all, so only this can tell of it."""
    groups = rows.n_unique(group)
    counts = rows.unique([*group, "model"])["model"].value_counts().sort("count", "model")
    if short := [f"{quoted(m)} for {groups - n:,}" for m, n in counts.iter_rows() if n < groups]:
        log.warning(
            "Of %s, some have no row for a model, and make no comparison with it: %s. If it failed "
            "on those, add them with a failing or an empty score",
            counted(groups, "prompt"),
            ", ".join(short[:6]) + (", and more" if short[6:] else ""),
        )


def _pairs(group: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """From each row's group, in rising order, the two rows of each pair.

    The rows of a group stand in a ring, in a shuffled order, and each meets those up to a few
    places ahead. In a small group that is all the others.
    """
    sizes = np.bincount(group)
    size, start = sizes[group], (np.cumsum(sizes) - sizes)[group]
    ring = np.lexsort((np.random.default_rng(0).random(len(group)), group)).astype(np.int32)
    place = np.arange(len(group)) - start
    firsts, seconds = [], []
    for ahead in range(1, min(MOST_OPPONENTS // 2, max(MOST_PAIRS // max(len(group), 1), 1)) + 1):
        # Halfway round an even ring, two rows would meet each other twice.
        rows = np.flatnonzero((2 * ahead < size) | ((2 * ahead == size) & (place < ahead)))
        firsts.append(ring[rows])
        seconds.append(ring[start[rows] + (place[rows] + ahead) % size[rows]])
    return np.concatenate(firsts), np.concatenate(seconds)
