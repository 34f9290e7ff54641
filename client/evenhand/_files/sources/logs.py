"""Turns an evaluation tool's log into a `Table`, with one of its metrics as the score."""

from dataclasses import replace

from evenhand._core.text import letters
from evenhand._core.votes.controls import FEATURE
from evenhand._files.cells.headers import STOOD_FOR, Headers
from evenhand._files.cells.table import Metric, Origin, Record, Table
from evenhand._files.tools import Log
from evenhand._files.tools.shared import Grade


def log_table(name: str, log: Log, headers: Headers) -> Table:
    """The table's `given` lists the log's metrics. `--column score=NAME` picks one of them."""
    metrics = list(log.grades[0]) if log.grades else []
    wanted = headers.mapped.get("score")
    alike = [key for key in metrics if wanted is None or letters(key) == letters(wanted)]
    chosen = [wanted] if wanted in metrics else alike
    records, reducer = log.records, None
    if len(chosen) == 1:
        grades = (_grade_columns(own[chosen[0]]) for own in log.grades)
        records = [record | grade for record, grade in zip(records, grades, strict=True)]
        reducer = log.reducers.get(chosen[0])
        mapped = {ours.removeprefix(FEATURE): theirs for ours, theirs in headers.mapped.items()}
        headers = Headers(mapped | {"score": "score"})
    table = Table.from_records(name, log.unit, records, log.places, headers)
    unpicked = {
        metric: Metric(
            [_grade_columns(own[metric]) for own in log.grades], log.reducers.get(metric)
        )
        for metric in (metrics if wanted is None else [])
    }
    origin = Origin(log.task, reducer, log.stored_ids, unpicked, log.undirected)
    table = replace(table, score_name=chosen[0] if len(chosen) == 1 else None)
    return replace(table, tool=log.tool, origin=origin, given=metrics or table.given)


def _grade_columns(grade: Grade) -> Record:
    return {
        "score": grade.value,
        "grader_failed": grade.grader_failed,
        "mechanical": grade.mechanical,
        "mechanical_assumed": grade.mechanical_assumed,
        STOOD_FOR: not grade.is_counted,
    }
