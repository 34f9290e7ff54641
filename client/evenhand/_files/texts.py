"""Finds the words behind votes: prompts, answers and the judges' reasons."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import polars as pl

from evenhand._core.errors import InputError
from evenhand._core.text import quoted
from evenhand._files import chats
from evenhand._files.answers import Answer, as_answers, holds_answers, read_answer
from evenhand._files.records import Record
from evenhand._files.table import ROW, SOURCE, Table, is_blank
from evenhand._files.votes import Located, open_tables

_REASONS = ("reason", "explanation", "rationale", "reasoning", "judgment", "judgement")
_OF_MT_BENCH = ("g1_judgment", "g2_judgment")


def open_with_reasons(sources: Sequence[Any], columns: Mapping[str, str] | None) -> list[Table]:
    """As `open_tables`, keeping a column of reasons, which `columns` may name."""
    mapped = dict(columns or {})
    theirs = mapped.pop("reason", None)
    also = dict.fromkeys([theirs] if theirs else _REASONS, "reason") | {n: n for n in _OF_MT_BENCH}
    tables = open_tables(sources, mapped, also)
    if theirs and not any(table.has("reason") for table in tables):
        raise InputError(f"no column {quoted(theirs)} to use as reason; give its name, not a path")
    return tables


def records_behind(located: Located, rows: Collection[int]) -> dict[int, Record]:
    """By row of the votes, the record that each came from, unless that was one of scores."""
    # One row of a file can hold several votes, which keep their order.
    places = located.places.with_columns(turn=pl.int_range(pl.len()).over(SOURCE, ROW))
    wanted = {places.row(row): row for row in rows}
    found = {}
    for source, table in enumerate(located.pairwise):
        if not any(map(table.has, ("reason", "text_a", "prompt"))):
            continue
        turns = defaultdict[int, int](int)
        for record in table.records():
            if (row := wanted.get((source, record[ROW], turns[record[ROW]]))) is not None:
                found[row] = record
            turns[record[ROW]] += 1
    return found


def answers_to(
    tables: Sequence[Table], prompts: Collection[str], models: Collection[str]
) -> dict[tuple[str, str], tuple[Answer, str]]:
    """By prompt id and model: its answer, and any reason that is given for its score."""
    found: dict[tuple[str, str], tuple[Answer, str]] = {}
    for table in map(as_answers, filter(holds_answers, tables)):
        for record in table.records():
            answer = read_answer(table, record)
            if answer.prompt_id in prompts and answer.model in models:
                found.setdefault(
                    (answer.prompt_id, answer.model), (answer, as_text(record.get("reason")))
                )
    return found


def prompt_in(record: Record) -> str:
    """The prompt that a vote has with it, as a column or as the user's turns of a chat."""
    chat = chats.unpacked(record.get("conversation_a"))
    if is_blank(record.get("prompt")) and chats.is_chat(chat):
        return "\n\n".join(turn.text for turn in chats.turns_of(chat) if turn.role == chats.USER)
    return as_text(record.get("prompt"))


def as_text(cell: Any) -> str:
    if (
        isinstance(cell, dict) and "answer" in cell
    ):  # Arena-Hard 2 keeps the judge's prompt beside it.
        cell = cell["answer"]
    text = "" if is_blank(cell) or cell != cell else chats.as_text(cell)
    return text.encode(errors="replace").decode()
