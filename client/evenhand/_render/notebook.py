"""What a notebook shows for each object that the SDK returns, and for a list of them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from google.protobuf.message import Message

from evenhand._render import loss_cases
from evenhand._render.pages.page import notebook_html
from evenhand._render.tables import board_tables, decisions, job_tables, results
from evenhand._render.tables.left_out import left_out_sentences
from evenhand._render.tables.table import ABSENT, TextTable, bounds, figure, with_bounds
from evenhand.v1 import boards_pb2, jobs_pb2
from evenhand.v1 import results_pb2 as pb

# A longer list shows half as many from each of its ends.
MOST_ROWS = 40


def of_losses(found: loss_cases.LossList) -> str:
    tables = (loss_cases.category_table(found), loss_cases.loss_table(found))
    return notebook_html(loss_cases.finding(found), [], [each for each in tables if each.rows])


def of_message(message: Message) -> str:
    if isinstance(message, results.AnySummary):
        sentences = [results.headline(message)]
        return notebook_html(
            [*sentences, *left_out_sentences(message)],
            results.warnings(message),
            results.tables(message),
        )
    if isinstance(message, pb.GateDecision):
        tables = decisions.tables(message)
        if not (message.candidates or message.criteria):
            tables.insert(0, _decisions_table([message]))
        warnings = [(each.code, each.message) for each in message.warnings]
        return notebook_html(decisions.sentences(message), warnings, tables)
    return of_messages([message])


def of_messages(messages: Sequence[Message]) -> str:
    """A row for each of some messages of one kind."""
    tabulate: Callable[[Any], TextTable] = _TABLES.get(type(messages[0]), _fields_table)
    half = MOST_ROWS // 2
    if len(messages) <= MOST_ROWS:
        return notebook_html([], [], [tabulate(messages)])
    table = tabulate([*messages[:half], *messages[-half:]])
    rows = [*table.rows[:half], ["…"] * len(table.header), *table.rows[half:]]
    note = f"These are the first {half} and the last {half} of {len(messages):,}. {table.note}"
    return notebook_html([], [], [replace(table, rows=rows, note=note.strip())])


def _decisions_table(found: Sequence[pb.GateDecision]) -> TextTable:
    columns = {"Candidate": [each.candidate for each in found]}
    columns["Baseline"] = [each.baseline for each in found]
    if any(each.criterion for each in found):
        columns["Criterion"] = [each.criterion for each in found]
    columns["Decision"] = [each.decision for each in found]
    columns["Beats baseline"] = [figure(each, "vs_baseline", ".1%") for each in found]
    columns["Interval"] = [bounds(each.vs_baseline, ".1%") for each in found]
    columns["Bar"] = [f"{each.at_least:.1%}" for each in found]
    if any(each.blocked_by for each in found):
        columns["Stopped by"] = [" ".join(each.blocked_by) for each in found]
    texts = ("Candidate", "Baseline", "Criterion", "Decision", "Stopped by")
    return TextTable.of_columns("", columns, texts)


def _fields_table(messages: Sequence[Any]) -> TextTable:
    """A column for each field that some message has, under the name by which a program reads it."""

    def cell(message: Any, field: Any) -> str | None:
        value = getattr(message, field.name)
        if field.has_presence and not message.HasField(field.name):
            return None
        if isinstance(value, pb.Estimate):
            return with_bounds(value, ".4g" if abs(value.estimate) < 1000 else ".0f")
        if isinstance(value, str | int | float):
            return f"{value:.4g}" if isinstance(value, float) else str(value)
        return None if field.message_type else ", ".join(map(str, value)) or None

    columns, texts = {}, []
    for field in messages[0].DESCRIPTOR.fields:
        if any(cells := [cell(message, field) for message in messages]):
            columns[field.name] = [ABSENT if each is None else each for each in cells]
            texts += [field.name] if field.type == field.TYPE_STRING else []
    return TextTable.of_columns("", columns, texts)


_TABLES: dict[type, Callable[[Any], TextTable]] = {
    pb.GateDecision: _decisions_table,
    boards_pb2.Board: board_tables.boards_table,
    boards_pb2.BoardEvent: board_tables.history_table,
    jobs_pb2.Job: job_tables.jobs_table,
    jobs_pb2.JobEvent: lambda events: job_tables.jobs_table([event.job for event in events]),
    jobs_pb2.Worker: job_tables.workers_table,
}
