"""Reads files and tables into one checked set of votes."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from evenhand._core.errors import InputError
from evenhand._core.text import counted, first_twins, listed, quoted
from evenhand._core.votes.columns import (
    CASE_MATTERS,
    COLUMN_TYPES,
    LARGEST,
    NAME_TABLES,
    as_count,
    check_shape,
)
from evenhand._core.votes.controls import FEATURE
from evenhand._core.votes.vote_set import LABELLER, VoteSet
from evenhand._files.answers.rows import ANSWER_COLUMNS, AnswerTexts, answer_texts, holds_answers
from evenhand._files.cells.codes import Codes
from evenhand._files.cells.headers import Headers
from evenhand._files.cells.table import ROW, ROW_B, SOURCE, SOURCE_B, Table
from evenhand._files.sources.naming import each_source, with_model_named
from evenhand._files.sources.opening import open_table
from evenhand._files.votes.criteria import (
    only_criteria,
    with_criterion_column,
    with_metrics_as_criteria,
)
from evenhand._files.votes.features import with_features
from evenhand._files.votes.label_sheets import is_sheet, sheet_votes
from evenhand._files.votes.merging import Part, merge
from evenhand._files.votes.native import as_votes, unnamed_baseline
from evenhand._files.votes.prompt_ids import with_shared_prompt_ids
from evenhand._files.votes.prompt_texts import with_ids_from_prompts, with_prompt_digests
from evenhand._files.votes.score_pairs import score_votes
from evenhand._files.votes.score_table import columns_used, holds_scores
from evenhand._files.votes.times import with_times
from evenhand._files.votes.vote_rows import parse_votes
from evenhand._files.votes.winners import SCORE_SIDES, result_columns
from evenhand._files.write.vote_files import FORMAT_COLUMN
from evenhand.v1.comparisons_pb2 import Catalog

log = logging.getLogger("evenhand")


def votes_in(
    tables: Sequence[Table],
    baseline: str | None,
    values: Mapping[Any, Any] | None,
    criteria: Sequence[str] = (),
) -> VoteSet:
    """All the tables' votes as one checked set. The arguments are those of `evenhand.read`."""
    return locate_votes(tables, baseline, values, criteria).votes


class Located(NamedTuple):
    """Votes, and where each came from. `places` has each vote's `ROW` and `SOURCE`."""

    votes: VoteSet
    places: pl.DataFrame
    # Indexed by `SOURCE`: the rewritten tables of votes, then those of scores, but not sheets.
    tables: list[Table]
    answered: list[Table]


def locate_votes(
    tables: Sequence[Table],
    baseline: str | None,
    values: Mapping[Any, Any] | None,
    criteria: Sequence[str] = (),
) -> Located:
    sheets = [table for table in tables if is_sheet(table)]
    others = [table for table in tables if not is_sheet(table)]
    pairwise, scored, answered = _split_by_kind(others, has_sheets=bool(sheets))
    scored, codes = with_metrics_as_criteria(scored, criteria), Codes(values)
    answers = answer_texts(answered)
    if answers:  # The texts that were given win over a battle's own token counts.
        pairwise = [table.without("conv_metadata") for table in pairwise]
    unnamed = unnamed_baseline(pairwise, answers, baseline)
    parts = [_pairwise_part(table, number, unnamed, codes) for number, table in enumerate(pairwise)]
    as_read = [part.table for part in parts]
    parts = with_ids_from_prompts(parts, others_have_ids=bool(scored or sheets))
    if scored:
        parts.append(Part(scored[0], *score_votes(scored, len(pairwise), codes, criteria)))
    for number, sheet in enumerate(sheets, len(pairwise) + len(scored)):
        parts.append(_sheet_part(sheet, number, parts, answers))
    codes.check_used()
    _check_mapped_are_used(pairwise, scored, answered)
    if answers:
        log.info("Read %s, for lengths and style", counted(len(answers), "answer"))
    has_votes = any(len(part.votes) for part in parts)
    for table in pairwise:
        if not has_votes and any(table.records()):
            raise InputError(
                f"{table.source} has no votes, as every row compares a model with itself; add a "
                "file in which another model meets it"
            )
    parts = [part for part in parts if len(part.votes)] or parts[:1]
    merged, unusable = merge(parts, answers)
    merged = only_criteria(merged, criteria)
    whole = _encode(merged, [*pairwise, *scored, *sheets], unusable)
    if not pairwise and (unscored := {model for _, model in answers} - {*whole.table("model_a")}):
        log.warning("There are answers by %s, but no scores to compare", listed(sorted(unscored)))
    guessed = any("judge" not in part.votes for part in parts)
    whole = replace(whole, judges_are_guessed=guessed, gold=LABELLER if sheets else None)
    places = merged.select(pl.selectors.by_name(SOURCE, ROW, SOURCE_B, ROW_B, require_all=False))
    return Located(whole, places, [*as_read, *scored], answered)


def _split_by_kind(
    tables: Sequence[Table], has_sheets: bool
) -> tuple[list[Table], list[Table], list[Table]]:
    """Sorts tables into pairwise votes, scores, and answers that only provide lengths."""
    pairwise = [table for table in tables if not (holds_scores(table) or holds_answers(table))]
    scored, answered = [], []
    for table in tables:
        is_asked_for = not pairwise or table.tool or "score" in table.mapped
        if holds_scores(table) and (is_asked_for or not holds_answers(table)):
            scored.append(table)
        elif holds_answers(table):
            answered.append(table)
            if table.has("score"):
                message = "%s gives lengths; for its scores too, add --column score=score"
                log.info(message, table.source)
    if not (pairwise or scored or has_sheets):
        raise InputError(
            "these are answers, not votes; add a votes file, run `evenhand judge`, or name a "
            "column of scores, where higher is better, with --column score=NAME"
        )
    return pairwise, scored, answered


def _pairwise_part(table: Table, number: int, unnamed: str, codes: Codes) -> Part:
    kind, votes = as_votes(with_criterion_column(table), unnamed)
    frame = parse_votes(votes, codes)
    try:
        check_shape({name: frame[ROW].to_numpy() for name in frame.columns})
    except InputError as error:
        raise InputError(f"{table.source}: {error}") from None
    weight = frame.get_column("weight", default=pl.ones(len(frame), eager=True)).clip(0, LARGEST)
    total = as_count(float(weight.sum()))
    abstained = as_count(float((weight * frame["outcome"].is_null()).sum()))
    abstentions = counted(abstained, "abstention")
    log.info("Read %s from %s, with %s", counted(total, kind), table.source, abstentions)
    # Scores that decided a vote cannot also be a control for it.
    deciding_scores = set(result_columns(votes)) & set(SCORE_SIDES)
    frame, unusable = with_features(votes.without(*deciding_scores), frame)
    frame, unread = with_times(votes, frame)
    frame = with_prompt_digests(votes, frame)
    return Part(votes, frame.with_columns(pl.lit(number).alias(SOURCE)), unusable | unread)


def _sheet_part(sheet: Table, number: int, others: Sequence[Part], answers: AnswerTexts) -> Part:
    sides = [
        part.votes.select("prompt_id", side).unique().iter_rows()
        for part in others
        for side in ("model_a", "model_b")
        if "prompt_id" in part.votes
    ]
    # Its verdicts are always sides, even where a model is called A or the votes use other codes.
    votes = sheet_votes(sheet, chain(answers, *sides))
    frame = parse_votes(votes, Codes({"a": "a", "b": "b"}))
    labels = counted(len(frame), "label")
    log.info("Read %s from %s, as the judge %s", labels, sheet.source, LABELLER)
    return Part(votes, frame.with_columns(pl.lit(number).alias(SOURCE)), {})


def _check_mapped_are_used(
    pairwise: Sequence[Table], scored: Sequence[Table], answered: Sequence[Table]
) -> None:
    used = set()
    for table in pairwise:
        results = []
        if table.has("model_a"):
            results = result_columns(table)
            results += ["tie"] if {"outcome", "winner"} & {*results} else []
        elif table.has("winner", "loser"):
            results = ["winner", "loser", "tie", "outcome"]
        usable = [*(n for n in COLUMN_TYPES if n != "outcome"), "answer_a", "answer_b", *results]
        usable += [] if table.has("prompt_id") else ["prompt"]
        used |= {name for name in table.mapped if name in usable or name.startswith(FEATURE)}
    used |= {name for table in scored for name in table.mapped if name in columns_used(table)}
    used |= {name for table in answered for name in table.mapped if name in ANSWER_COLUMNS}
    for table in (*pairwise, *scored, *answered):
        check_mapped_are_used(table, used)


def check_mapped_are_used(table: Table, used: Collection[str]) -> None:
    """Raises if the user mapped a column of this table that is not among those `used`."""
    if unused := set(table.mapped) - set(used):
        name = min(unused).removeprefix(FEATURE)
        problem = f"{table.source} has no use for a column mapped to {name}"
        raise InputError(f"{problem}; leave out that --column")


def open_tables(
    sources: Sequence[Any],
    columns: Mapping[str, str] | None,
    extra: Mapping[str, str] | None = None,
) -> list[Table]:
    """A table for each source, under our names for columns and the user's names for models."""
    headers = Headers(columns or {}, extra)
    given = list(each_source(sources))
    if not given:
        raise InputError("there is nothing to read; give at least one path or table")
    paths = [Path(path).resolve() for path, _ in given if isinstance(path, str | PathLike)]
    for path in paths:
        if paths.count(path) > 1:
            raise InputError(f"{path.name} is given twice, so its rows would count double")
    tables = []
    for content, model_name in given:
        table = open_table(content, headers)
        # A file that Evenhand itself saved with no votes must open again.
        may_be_empty = not isinstance(content, str | PathLike) or table.has(FORMAT_COLUMN)
        if not (may_be_empty or any(table.records())):
            raise InputError(
                f"{table.source} has no rows, only a header or nothing at all; check what wrote it"
            )
        tables.append(with_model_named(table, model_name) if model_name else table)
    for ours, theirs in headers.mapped.items():
        if not any(ours in table.mapped for table in tables):
            found = listed(dict.fromkeys(name for table in tables for name in table.given), 12)
            use = ours.removeprefix(FEATURE)
            raise InputError(f"no column {quoted(theirs)} to use as {use}; there are {found}")
    return with_shared_prompt_ids(tables)


def _encode(frame: pl.DataFrame, tables: Sequence[Table], unusable: Mapping[str, str]) -> VoteSet:
    """Builds the checked `VoteSet`, with each name replaced by its index in the catalog."""

    def where(index: int) -> str:
        return tables[int(frame[SOURCE][index])].where(frame[ROW][index])

    def to_ids(*names: str, case_matters: bool = False) -> list[str]:
        distinct = pl.concat(frame[name].unique() for name in names).unique().sort()
        if not case_matters:
            _refuse_case_variants(distinct, [frame[name] for name in names], where)
        for name in names:
            columns[name] = frame[name].cast(pl.Enum(distinct)).to_physical().to_numpy()
        return distinct.to_list()

    columns = {column.name: column.to_numpy() for column in frame.select(pl.col(pl.Float64))}
    catalog = Catalog(models=to_ids("model_a", "model_b"))
    for name, table in NAME_TABLES.items():
        if name in frame.columns:
            getattr(catalog, table).extend(to_ids(name, case_matters=name in CASE_MATTERS))
    prompt_names = []
    if "prompt_id" in frame.columns:
        if frame["prompt_id"].str.contains("^(0|[1-9][0-9]{0,8})$").all():
            columns["prompt_id"] = frame["prompt_id"].cast(pl.Int32).to_numpy()
        else:
            prompt_names = to_ids("prompt_id", case_matters=True)
    return VoteSet.checked(catalog, columns, prompt_names, unusable, where)


def _refuse_case_variants(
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
