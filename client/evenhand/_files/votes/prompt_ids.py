"""Gives a question one id and category in all the sources that are read with a tool's log."""

from collections.abc import Sequence
from dataclasses import replace

from evenhand._files.cells.rewriting import rewrite_rows
from evenhand._files.cells.table import Origin, Record, Table
from evenhand._files.votes.label_sheets import is_sheet


def with_shared_prompt_ids(tables: Sequence[Table]) -> list[Table]:
    logs = [table for table in tables if table.origin.task is not None]
    tasks = {str(table.origin.task) for table in logs}
    # Two set-ups of one evaluation often have different task names. If each log has its own
    # model and its own task, treat the tasks as one.
    if 1 < len(logs) == len(tasks) == len({table.record(0)["model"] for table in logs}):
        tables = [_rename_task(table, min(tasks)) for table in tables]
    elif len(tasks) > 1:
        tables = list(map(_with_task_in_categories, tables))
    current_ids = {old: new for table in tables for old, new in table.origin.stored_ids.items()}
    return [_with_current_ids(table, current_ids) if current_ids else table for table in tables]


def _rename_task(table: Table, task: str) -> Table:
    """Renames a log's task, both in its prompt ids and where the task is the category."""
    own = table.origin.task
    if own is None:
        return table

    def renamed(record: Record) -> list[Record]:
        prompt_id = str(record["prompt_id"])
        if prompt_id.startswith(f"{own}/"):
            record = record | {"prompt_id": task + prompt_id.removeprefix(own)}
        return [record | {"category": task} if record.get("category") == own else record]

    stored_ids = {old: task + new.removeprefix(own) for old, new in table.origin.stored_ids.items()}
    origin = replace(table.origin, task=task, stored_ids=stored_ids)
    return replace(rewrite_rows(table, "a log", renamed), origin=origin)


def _with_task_in_categories(table: Table) -> Table:
    """Names a log's own categories TASK/CATEGORY, so that no task can hide in another's."""
    task = table.origin.task
    if task is None or all(record.get("category") == task for record in table.records()):
        return table

    def renamed(record: Record) -> list[Record]:
        category = record.get("category")
        return [record if category == task else record | {"category": f"{task}/{category}"}]

    return rewrite_rows(table, "a log", renamed)


def _with_current_ids(table: Table, current_ids: dict[str, str]) -> Table:
    """Updates the prompt ids of votes and sheets that version 0.1 made from a log."""
    if is_sheet(table):
        return replace(table, origin=Origin(stored_ids=current_ids))
    if table.tool or not table.has("prompt_id"):
        return table

    def renamed(record: Record) -> list[Record]:
        given = record.get("prompt_id")
        return [record | {"prompt_id": current_ids.get(str(given), given)}]

    return rewrite_rows(table, "votes", renamed)
