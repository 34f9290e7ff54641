"""Joins the votes of several sources, and the lengths that live in answer files."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from evenhand._core.errors import InputError
from evenhand._core.text import quoted
from evenhand._core.votes.columns import FLAGS, WHEN_ABSENT, has_lengths
from evenhand._core.votes.controls import FEATURE, STYLE_COLUMNS, features_in
from evenhand._files.answers.measures import MEASURES, measure
from evenhand._files.answers.rows import AnswerTexts
from evenhand._files.cells.table import ROW, Table

log = logging.getLogger("evenhand")


class Part(NamedTuple):
    """One table's votes. `unusable` has the reason for each control that they cannot provide."""

    table: Table
    votes: pl.DataFrame
    unusable: dict[str, str]


def merge(parts: Sequence[Part], answers: AnswerTexts) -> tuple[pl.DataFrame, dict[str, str]]:
    """Returns all the votes in one frame, and the reason for each control that some part lacks."""
    parts = [part._replace(votes=_fill_differences(part.votes, parts)) for part in parts]
    unusable = {name: why for part in reversed(parts) for name, why in part.unusable.items()}
    for name in {name for part in parts for name in features_in(part.votes.columns)}:
        for table, votes, _ in parts:
            if FEATURE + name not in votes:
                why = f"{table.source} has no {name}, but another file has; add it"
                unusable.setdefault(name, why)
    merged = _concatenate(parts, answers)
    return merged.drop((FEATURE + name for name in unusable), strict=False), unusable


def _fill_differences(votes: pl.DataFrame, parts: Sequence[Part]) -> pl.DataFrame:
    """Copies each difference column that the votes lack from other parts, if all pairs match."""
    key = ["prompt_id", "model_a", "model_b"]
    donors = [part.votes for part in parts if "prompt_id" in part.votes and "prompt_id" in votes]
    for name in {name for frame in donors for name in frame.columns} - {*votes.columns}:
        if name.startswith(FEATURE) or (name == "length_difference" and "length_a" not in votes):
            known = pl.concat([frame.select(*key, name) for frame in donors if name in frame])
            swapped = known.with_columns(-pl.col(name), model_a="model_b", model_b="model_a")
            both = pl.concat([known, swapped]).join(votes, key, "semi").group_by(key).mean()
            filled = votes.join(both, key, "left", maintain_order="left")
            votes = votes if filled[name].has_nulls() else filled
    return votes


def _concatenate(parts: Sequence[Part], answers: AnswerTexts) -> pl.DataFrame:
    """Gives all the parts the same columns, and concatenates them."""
    frames = [part.votes for part in parts]
    if not all(has_lengths(frame.columns) for frame in frames):
        known = _measure_answers(answers) if answers else _measures_in_votes(frames)
        for index, (table, frame, _) in enumerate(parts):
            if known is not None and not has_lengths(frame.columns):
                frames[index] = _join_measures(table, frame, known)
    if any("length_a" not in frame.columns for frame in frames):
        frames = [_as_difference(frame) for frame in frames]
    if any("both_bad" in frame for frame in frames):  # The other files would dilute its rate.
        frames = [f if "both_bad" in f else f.with_columns(both_bad_unknown=1.0) for f in frames]
    present = {name for frame in frames for name in frame.columns}
    sources = [part.table.source for part in parts]
    for source, frame in zip(sources, frames, strict=True):
        if "prompt_id" in present and "prompt_id" not in frame.columns:
            raise InputError(f"{source} has no prompt_id, but another file has; add it")
        if has_lengths(present) and not has_lengths(frame.columns):
            raise InputError(f"{source} has no lengths, but another file has; add them")
    in_all = set.intersection(*(set(frame.columns) for frame in frames))
    partial = (present - in_all) & {"length_difference", *STYLE_COLUMNS}
    if partial & {*STYLE_COLUMNS}:
        log.warning("Style counts were left out, because not every file has them")
    if len(frames) > 1:
        frames = _with_judges(sources, frames)
    whole = [_with_defaults(frame, present).drop(partial, strict=False) for frame in frames]
    return pl.concat(whole, how="diagonal")


def _as_difference(frame: pl.DataFrame) -> pl.DataFrame:
    if not {"length_a", "length_b"} <= set(frame.columns):
        return frame
    difference = (pl.col("length_a") - pl.col("length_b")).alias("length_difference")
    return frame.with_columns(difference).drop("length_a", "length_b")


def _with_judges(sources: Sequence[str], frames: Sequence[pl.DataFrame]) -> list[pl.DataFrame]:
    """Names the judge after the file, for each source that has no judge column."""
    stems = [Path(source).stem for source in sources]
    named = []
    for number, (source, stem, frame) in enumerate(zip(sources, stems, frames, strict=True), 1):
        if "judge" not in frame.columns:
            judge = stem if stems.count(stem) == 1 else f"{stem}-{number}"
            log.info("%s names no judge, so its judge is called %s", source, quoted(judge))
            frame = frame.with_columns(judge=pl.lit(judge))
        named.append(frame)
    return named


def _with_defaults(frame: pl.DataFrame, present: set[str]) -> pl.DataFrame:
    if "weight" in present and "weight" not in frame.columns:
        frame = frame.with_columns(weight=pl.lit(WHEN_ABSENT["weight"]))
    for name in (*FLAGS, "category", "judge_fingerprint", "voter", "criterion"):
        if name in present:
            default = WHEN_ABSENT[name]
            given = pl.col(name).fill_null(default) if name in frame.columns else pl.lit(default)
            frame = frame.with_columns(given.alias(name))
    return frame


def _measure_answers(answers: AnswerTexts) -> pl.DataFrame:
    rows = [(*key, *measure(text).values()) for key, text in answers.items()]
    schema = {"prompt_id": pl.String, "model": pl.String} | dict.fromkeys(MEASURES, pl.Float64)
    return pl.DataFrame(rows, schema, orient="row")


def _measures_in_votes(frames: Sequence[pl.DataFrame]) -> pl.DataFrame | None:
    """Each answer's length and style according to the votes that have them, or None if none do."""
    sides = []
    for frame in frames:
        if {"prompt_id", "length_a", "length_b"} <= set(frame.columns):
            for side in "ab":
                counts = {name: f"{name}_{side}" for name in MEASURES if f"{name}_{side}" in frame}
                sides.append(frame.select("prompt_id", model=f"model_{side}", **counts))
    if not sides:
        return None
    return pl.concat(sides, how="diagonal").group_by("prompt_id", "model").mean()


def _join_measures(table: Table, frame: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """Joins each side's length and style from `known`. Raises if an answer is not there."""
    if "prompt_id" not in frame.columns:
        raise table.missing("prompt_id")
    for side in "ab":
        theirs = known.select("prompt_id", pl.exclude("prompt_id").name.suffix(f"_{side}"))
        theirs = theirs.drop(set(frame.columns) & {*STYLE_COLUMNS}, strict=False)
        frame = frame.join(theirs, ["prompt_id", f"model_{side}"], "left", maintain_order="left")
        if frame[f"length_{side}"].has_nulls():
            vote = frame.filter(pl.col(f"length_{side}").is_null()).row(0, named=True)
            raise table.error(
                vote[ROW],
                f"no file gives the length of the answer of {quoted(vote[f'model_{side}'])} to "
                f"prompt {quoted(vote['prompt_id'])}; add that model's answer file",
            )
    return frame
