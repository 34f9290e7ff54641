"""Finds the criteria of votes and scores, and keeps only those that were asked for."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from evenhand._core.checks import check_name
from evenhand._core.tasks.criteria import check_one_criterion
from evenhand._core.text import counted, listed, quoted
from evenhand._core.votes.columns import NO_NAME
from evenhand._core.votes.controls import FEATURE
from evenhand._core.votes.vote_set import SHEET_FINGERPRINT
from evenhand._files.cells.headers import CRITERION_SYNONYMS
from evenhand._files.cells.table import ROW, Table

log = logging.getLogger("evenhand")
# A value that fewer prompts share, on average, is a prompt's own rubric and not a criterion.
FEWEST_PROMPTS_A_CRITERION = 10


def with_criterion_column(table: Table) -> Table:
    """Takes a column such as `rubric` for the criteria, if it has several that prompts share."""
    synonyms = [] if table.has("criterion") else [FEATURE + name for name in CRITERION_SYNONYMS]
    for name in filter(table.has_plain, synonyms):
        prompt = next(filter(table.has_plain, ("prompt_id", "question_id", "prompt")), None)
        frame = table.frame([prompt, name] if prompt else [name])
        values = frame[name].unique().cast(pl.String)
        are_names = values.cast(pl.Float64, strict=False).null_count() > values.null_count()
        uses = frame.n_unique([prompt or ROW, name])
        if are_names and 1 < len(values) <= uses / FEWEST_PROMPTS_A_CRITERION:
            column = quoted(name.removeprefix(FEATURE))
            log.info("The column %s of %s names the criteria", column, table.source)
            return table.renamed(name, "criterion")
    return table


def with_metrics_as_criteria(scored: Sequence[Table], wanted: Sequence[str]) -> list[Table]:
    """If the logs have several metrics, a table for each metric of each log, as a criterion."""
    metrics = list(dict.fromkeys(name for table in scored for name in table.origin.metrics))
    if not (len(metrics) > 1 or (metrics and wanted)):
        return list(scored)
    for name in wanted:
        check_name("the criterion", name, metrics, of="metrics of the logs")
    if not wanted:
        log.info("Each of the metrics %s is a criterion; --criterion NAME picks", listed(metrics))
    return [each for table in scored for each in _by_metric(table, wanted or metrics)]


def _by_metric(table: Table, names: Sequence[str]) -> Iterator[Table]:
    if not table.origin.metrics:
        yield table
    for name, metric in table.origin.metrics.items():
        if name in names:
            graded = zip(table.records(), metric.columns, strict=True)
            own = table.with_records([row | grade | {"criterion": name} for row, grade in graded])
            origin = replace(table.origin, reducer=metric.reducer, metrics={name: metric})
            yield replace(own, origin=origin, given=[name], mapped={*table.mapped, "score"})


def only_criteria(votes: pl.DataFrame, wanted: Sequence[str]) -> pl.DataFrame:
    """The votes on the `wanted` criteria, or on all. A sheet's labels take the one that is left."""
    if "criterion" not in votes:
        for name in wanted:
            check_name("the criterion", name, [])
        return votes
    is_label = pl.lit(False)
    if "judge_fingerprint" in votes:
        is_label = pl.col("judge_fingerprint").eq(SHEET_FINGERPRINT) & pl.col("criterion").eq(
            NO_NAME
        )
    present = votes.filter(~is_label)["criterion"].unique().sort().to_list()
    for name in wanted:
        check_name("the criterion", name, present)
    kept = votes.filter(pl.col("criterion").is_in(wanted) | is_label) if wanted else votes
    if left_out := len(votes) - len(kept):
        log.info("Left out %s on other criteria", counted(left_out, "vote"))
    if present and len(kept.filter(is_label)):
        check_one_criterion("a sheet of labels", wanted or present)
        return kept.with_columns(criterion=pl.lit((wanted or present)[0]))
    return kept
