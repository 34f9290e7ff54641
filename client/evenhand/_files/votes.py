"""From files and tables to one checked set of votes."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from evenhand._core.columns import NAME_TABLES, check_shape
from evenhand._core.controls import FEATURE, features_in
from evenhand._core.errors import InputError
from evenhand._core.text import counted, first_twins, listed, quoted
from evenhand._core.vote_set import VoteSet
from evenhand._files.answers import AnswerTexts, answer_texts, holds_answers
from evenhand._files.cells import typed_votes
from evenhand._files.features import with_features
from evenhand._files.merging import SOURCE, merge
from evenhand._files.native import as_votes, is_arena_hard
from evenhand._files.sources import open_table
from evenhand._files.table import ROW, Headers, Table
from evenhand.v1.comparisons_pb2 import Catalog

log = logging.getLogger("evenhand")
UNNAMED_BASELINE = "baseline"


def read_votes(
    sources: Sequence[Any], columns: Mapping[str, str] | None, baseline: str | None
) -> VoteSet:
    """All the sources' votes as one checked set. The arguments are those of `evenhand.read`."""
    tables = open_tables(sources, columns)
    answers = answer_texts(table for table in tables if holds_answers(table))
    tables = [table for table in tables if not holds_answers(table)]
    if not tables:
        raise InputError("these are answers, not votes; add a votes file, or run `evenhand judge`")
    unnamed = _unnamed_baseline(tables, answers, baseline)
    parts, unusable = [], dict[str, str]()
    for table in tables:
        kind, votes = as_votes(table, unnamed)
        frame = typed_votes(votes)
        try:
            check_shape({name: frame[ROW].to_numpy() for name in frame.columns})
        except InputError as error:
            raise InputError(f"{table.source}: {error}") from None
        abstentions = counted(frame["outcome"].null_count(), "abstention")
        log.info("Read %s from %s, with %s", counted(len(frame), kind), table.source, abstentions)
        frame, troubles = with_features(votes, frame)
        parts.append((votes, frame))
        unusable = troubles | unusable
    if answers:
        log.info("Read %s, for lengths and style", counted(len(answers), "answer"))
    parts = [part for part in parts if len(part[1])] or parts[:1]
    for name in {name for _, frame in parts for name in features_in(frame.columns)}:
        for table, frame in parts:
            if FEATURE + name not in frame.columns:
                unusable.setdefault(
                    name, f"{table.source} has no {name}, but another file has; add it"
                )
    merged = merge(parts, answers).drop((FEATURE + name for name in unusable), strict=False)
    guessed = any("judge" not in frame.columns for _, frame in parts)
    whole = _encode(merged, [table for table, _ in parts], unusable)
    return replace(whole, judges_are_guessed=guessed)


def open_tables(
    sources: Sequence[Any], columns: Mapping[str, str] | None, keep_all: bool = False
) -> list[Table]:
    headers, flat = Headers(columns or {}, keep_all), list(_flatten(sources))
    if not flat:
        raise InputError("there is nothing to read; give at least one path or table")
    paths = [Path(source).resolve() for source in flat if isinstance(source, str | PathLike)]
    for path in paths:
        if paths.count(path) > 1:
            raise InputError(f"{path.name} is given twice, so its rows would count double")
    tables = [open_table(source, headers) for source in flat]
    headers.check_mapped([name for table in tables for name in table.given])
    return tables


def _flatten(sources: Sequence[Any]) -> Iterator[Any]:
    for source in sources:
        parts = list(source) if isinstance(source, list | tuple | Iterator) else [source]
        yield from [parts] if parts and all(isinstance(part, Mapping) for part in parts) else parts


def _unnamed_baseline(tables: Sequence[Table], answers: AnswerTexts, given: str | None) -> str:
    judgments = [table for table in tables if is_arena_hard(table) and not table.has("baseline")]
    judged = {str(record.get("model")) for table in judgments for record in table.records()}
    if given and given not in judged:
        return given
    if len(others := sorted({model for _, model in answers} - judged)) == 1:
        return others[0]
    if judgments and others:
        raise InputError(
            f"{judgments[0].source} does not name its baseline, and it could be {listed(others)}; "
            "name it with --baseline"
        )
    if judgments:
        log.warning(
            "%s does not name its baseline, so it is called %s; name it with --baseline",
            judgments[0].source,
            quoted(UNNAMED_BASELINE),
        )
    return UNNAMED_BASELINE


def _encode(frame: pl.DataFrame, tables: Sequence[Table], unusable: Mapping[str, str]) -> VoteSet:
    def where(index: int) -> str:
        table = tables[frame[SOURCE][index]]
        return f"{table.source}, {table.unit} {frame[ROW][index]}"

    def to_ids(*names: str, case_matters: bool = False) -> list[str]:
        table = pl.concat(frame[name].unique() for name in names).unique().sort()
        if not case_matters:
            _refuse_case_twins(table, [frame[name] for name in names], where)
        for name in names:
            columns[name] = frame[name].cast(pl.Enum(table)).to_physical().to_numpy()
        return table.to_list()

    columns = {column.name: column.to_numpy() for column in frame.select(pl.col(pl.Float64))}
    catalog, prompt_names = Catalog(models=to_ids("model_a", "model_b")), []
    for name, table in NAME_TABLES.items():
        if name in frame.columns:
            getattr(catalog, table).extend(to_ids(name, case_matters=name == "judge_fingerprint"))
    if "prompt_id" in frame.columns:
        if frame["prompt_id"].str.contains("^(0|[1-9][0-9]{0,8})$").all():
            columns["prompt_id"] = frame["prompt_id"].cast(pl.Int32).to_numpy()
        else:
            prompt_names = to_ids("prompt_id", case_matters=True)
    return VoteSet.checked(catalog, columns, prompt_names, unusable, where)


def _refuse_case_twins(
    names: pl.Series, columns: Sequence[pl.Series], where: Callable[[int], str]
) -> None:
    if twins := first_twins(names):
        rows = {
            text: min(row for column in columns for row in (column == text).arg_true().head(1))
            for text in reversed(twins)
        }
        first, second = sorted(rows, key=rows.__getitem__)
        raise InputError(
            f"{where(rows[second])}: {quoted(second)} differs only in letter case or form "
            f"from {quoted(first)}; spell them alike if they are the same, or rename one"
        )
