"""Reads one table in which each row is one model's score on one prompt."""

import logging
import re
from pathlib import Path

import polars as pl

from evenhand._core.errors import InputError
from evenhand._core.text import counted, letters, listed, quoted
from evenhand._core.votes.controls import FEATURE, features_in
from evenhand._files.answers.measures import MEASURES, measure
from evenhand._files.cells.chats import is_chat, last_reply, message_text, parse_cell
from evenhand._files.cells.codes import Codes
from evenhand._files.cells.headers import CRITERION_SYNONYMS, STOOD_FOR
from evenhand._files.cells.names import read_names
from evenhand._files.cells.numbers import read_numbers
from evenhand._files.cells.rewriting import prompt_digest, rewrite_rows
from evenhand._files.cells.table import ROW, Record, Table
from evenhand._files.votes.features import numeric_columns
from evenhand._files.votes.layouts import with_judge_names, with_prompt_ids
from evenhand._files.votes.scores import read_scores

log = logging.getLogger("evenhand")
# Scores are compared only where these agree.
GROUP = ("prompt_id", "judge", "category", "criterion")
# Flags on a score, each false by default.
MARKS = ("grader_failed", "mechanical", "mechanical_assumed")
# A digest of the row's prompt, where it has the text as well as an id.
PROMPT_DIGEST = "#prompt"
# Columns that, in a long-format table, say which metric or data set a score belongs to.
_METRIC_COLUMNS = tuple(FEATURE + name for name in (*CRITERION_SYNONYMS, "scorer"))
_DATA_SET_COLUMNS = ("dataset", FEATURE + "task")
_OTHER_NAMES = {
    "model": ("model_id", "generator"),
    "answer": tuple(f"{FEATURE}model_{word}" for word in ("answer", "output", "response")),
}
_MODEL_COLUMN = re.compile(r"(?!.*(judge|grader|scorer|reward)).*model(name|id|version|label|s)?")
# FastChat's score for a grade that it could not get or read.
_MT_BENCH_FAILED = -1


def holds_scores(table: Table) -> bool:
    is_pairwise = any(table.has(name) for name in ("model_a", "loser", "games", "g1_winner"))
    return not is_pairwise and (table.has("score") or bool(table.tool and table.has("model")))


def columns_used(table: Table) -> list[str]:
    stand_ins = {"prompt_id": "prompt", "answer": "messages"}
    first_choices = [name if table.has(name) else other for name, other in stand_ins.items()]
    return [*GROUP, *MARKS, "model", "score", "length", "sample", "time", *first_choices]


def parse_score_rows(table: Table, codes: Codes) -> pl.DataFrame:
    """A frame of each row's names, score, `MARKS`, length, style counts and other numbers."""
    if not table.has("score"):
        if "prompt_id" in table.given:  # A log with no metrics lists its columns instead.
            remedy = "score the run, or use `evenhand judge`"
            raise InputError(f"{table.source} has no scores; {remedy}")
        raise InputError(
            f"{table.source} has the metrics {listed(table.given, 20)}; name one of them in "
            "--column score=NAME, or leave that out"
        )
    if not any(table.records()):
        raise InputError(f"{table.source} has no rows of scores; add them, or leave the file out")
    table = _with_criteria(_standardise(table))
    counts = {n: FEATURE + n if table.has(FEATURE + n) else n for n in MEASURES}
    counts = {name: column for name, column in counts.items() if table.has(column)}
    names = [*GROUP, "model", "sample", PROMPT_DIGEST]
    others = ["score", *MARKS, STOOD_FOR, *counts.values()]
    frame = read_names(table, names, others, required=["prompt_id", "model", "judge"])
    if "prompt_id" not in frame:
        raise table.error(frame[ROW][0], "prompt_id is empty; fill it in")
    if STOOD_FOR in frame:
        frame = frame.filter(pl.col(STOOD_FOR) != "True")
    _check_repeats(table, frame)
    if "model" not in frame:
        frame = frame.with_columns(model=pl.lit(_model_of_file(table, frame)))
    sizes = read_numbers(table, frame.select(ROW, **counts)) if counts else pl.DataFrame()
    names = [name for name in names if name in frame]
    frame = frame.select(ROW, *names, *_scores_and_flags(table, frame, codes), *sizes)
    if features := numeric_columns(table, features_in(table.names)):
        numbers = table.frame([]).with_columns(**{FEATURE + n: c for n, c in features.items()})
        frame = frame.join(numbers, ROW, "left", maintain_order="left")
    if table.has("weight"):
        log.warning("%s: its weight column is not used, as each score counts once", table.source)
    _log_what_was_read(table, frame)
    return frame


def _standardise(table: Table) -> Table:
    """Renames the columns to ours, and adds prompt ids and each answer's length and style."""
    table = with_judge_names(with_prompt_ids(table))
    for ours, others in _OTHER_NAMES.items():
        for other in others:
            if table.has(other) and not table.has(ours):
                table = table.renamed(other, ours)
    if any(map(table.has, ("answer", "messages", "prompt"))):
        table = rewrite_rows(table, "a row of scores", lambda record: [_with_measures(record)])
    if not table.has("prompt_id"):
        raise table.missing("prompt_id")
    return table


def _with_criteria(table: Table) -> Table:
    """Takes a column of metrics for the criteria, if a model has several of them on a prompt."""
    for name in filter(table.has_plain, () if table.has("criterion") else _METRIC_COLUMNS):
        key = list(filter(table.has, (*GROUP, "model", "sample")))
        frame = table.frame([*key, name])
        if frame.n_unique([*key, name]) > frame.n_unique(key):
            return table.renamed(name, "criterion")
    return table


def _scores_and_flags(table: Table, frame: pl.DataFrame, codes: Codes) -> pl.DataFrame:
    """The parsed `score`, null where the grader failed, and each of `MARKS` as 0 or 1."""
    (score,) = read_scores(table, frame.select(ROW, "score"), codes)
    given = frame.select(ROW, *(pl.col(n) if n in frame else pl.lit(0).alias(n) for n in MARKS))
    marks = read_numbers(table, given).fill_null(0)
    failed = pl.col("grader_failed") != 0
    if {"questionid", "judge", "judgment"} <= {*map(letters, table.given)}:
        failed |= (pl.col("score") == _MT_BENCH_FAILED).fill_null(False)
    return marks.with_columns(score).with_columns(
        score=pl.when(~failed).then("score"), grader_failed=failed.cast(pl.Float64)
    )


def _model_of_file(table: Table, frame: pl.DataFrame) -> str:
    """Names the model after the file. Raises if the rows may be by several models."""
    has_repeats = frame.select(n for n in GROUP if n in frame).is_duplicated().any()
    may_name_them = [name for name in table.given if _MODEL_COLUMN.fullmatch(letters(name))]
    if may_name_them or (has_repeats and not table.has("sample")):
        raise InputError(
            f"{table.source} has no model column (it has {listed(table.given, 12)}). Map the "
            f"column that names the models with --column model={[*may_name_them, 'NAME'][0]} or, "
            "if all its rows are by one model, name that, as in NAME=FILE"
        )
    model = Path(table.source.removesuffix(".gz")).stem
    log.info("%s names no model, so its model is called %s", table.source, quoted(model))
    return model


def _log_what_was_read(table: Table, frame: pl.DataFrame) -> None:
    missing, by_grader = frame["score"].null_count(), int(frame["grader_failed"].sum())
    if table.tool and missing == len(frame):
        is_graders = by_grader == missing
        cause = "its grader failed on every answer" if is_graders else "every answer failed"
        raise InputError(f"{table.source} has no score, as {cause}; mend that, and run it again")
    kind = f"{table.tool} score" if table.tool else "score"
    kind = f"mechanical {kind}" if frame["mechanical"].min() else kind
    whose = f", {by_grader:,} of them because the grader failed" if by_grader else ""
    read = counted(len(frame), kind)
    if table.tool and "criterion" in frame:
        read += f" of {quoted(table.given[0])}"
    log.info(
        "Read %s from %s, with %s missing%s%s",
        read,
        table.source,
        f"{missing:,}",
        whose,
        _mean_phrase(frame) if table.tool else "",
    )


def _mean_phrase(frame: pl.DataFrame) -> str:
    """One model's mean score, which users can check against the figure that their tool printed."""
    # A negative score may be a loss that was turned round, and would not match that figure.
    if frame["model"].n_unique() > 1 or (frame["score"] < 0).any():
        return ""
    return f"; their mean is {frame.select(pl.col('score').mean()).item():.4g}"


def _check_repeats(table: Table, frame: pl.DataFrame) -> None:
    """Checks that a model's repeated scores on a prompt are samples, not different metrics."""
    key = [name for name in (*GROUP, "model", "sample") if name in frame]
    repeats = len(frame) - frame.n_unique(key)
    for kind in filter(table.has_plain, (*_METRIC_COLUMNS, *_DATA_SET_COLUMNS) if repeats else ()):
        if frame.join(table.frame([kind]), ROW).n_unique([*key, kind]) > frame.n_unique(key):
            name = kind.removeprefix(FEATURE)
            role = "category" if kind in _DATA_SET_COLUMNS else "criterion"
            remedy = f"compare within each with --column {role}={name}"
            raise InputError(
                f"{table.source} has scores of more than one {name} on a prompt; {remedy}"
            )
    if repeats and "model" in frame and "sample" not in frame and not table.tool:
        log.warning(
            "%s has %s that score a model on a prompt again. They count as repeated samples; if "
            "that is right, number them in a sample column",
            table.source,
            counted(repeats, "row"),
        )


def _with_measures(record: Record) -> Record:
    """Adds the answer's length and style, and a prompt id from the prompt if there is none."""
    found: Record = {}
    if record.get("prompt") is not None:
        digest = prompt_digest(str(record["prompt"]).strip())
        found[PROMPT_DIGEST if "prompt_id" in record else "prompt_id"] = digest
    if "answer" in record or is_chat(parse_cell(record.get("messages"))):
        answer = record["answer"] if "answer" in record else parse_cell(record["messages"])
        found |= measure(last_reply(answer) if is_chat(answer) else message_text(answer))
    # A length that the row gives itself wins over the computed one.
    return record | found | {"length": record["length"]} if "length" in record else record | found
