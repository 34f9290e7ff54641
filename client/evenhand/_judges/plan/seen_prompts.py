"""Recognises a row that differs from one already checked only in its model and its answer.

Every model's row repeats the prompt, and reading it again would be most of the work of planning.
"""

from typing import Any, Generic, TypeGuard, TypeVar

from evenhand._files.answers.rows import ANSWER_COLUMNS
from evenhand._files.cells.chats import parse_cell
from evenhand._files.cells.table import Record, Table

# When the rows that are remembered hold more than this, they are all forgotten.
MOST_CHARACTERS = 1 << 25
# What a row costs beyond its texts, counted as characters.
_OVERHEAD = 400
_TEXT_COLUMNS = [name for name in ANSWER_COLUMNS if name not in ("prompt_id", "model", "answer")]
_Value = TypeVar("_Value")


class SeenPrompts(Generic[_Value]):
    """Maps all of a row's cells but its model and answer to a value. It keeps only plain rows."""

    def __init__(self) -> None:
        self._values: dict[tuple[Any, ...], _Value] = {}
        self._characters = 0

    def find(self, table: Table, record: Record) -> _Value | None:
        try:
            return self._values.get(_key(table, record))
        except TypeError:  # A cell holds a list or an object.
            return None

    def add(self, table: Table, record: Record, value: _Value) -> None:
        if record.get("messages") is not None or type(record["prompt_id"]) not in (str, int):
            return
        texts = [cell for cell in map(record.get, _TEXT_COLUMNS) if cell is not None]
        if all(is_plain_text(text, table) for text in texts):
            if self._characters > MOST_CHARACTERS:
                self.clear()
            self._characters += _OVERHEAD + sum(map(len, texts))
            self._values[_key(table, record)] = value

    def clear(self) -> None:
        self._values, self._characters = {}, 0


def is_plain_text(cell: Any, table: Table) -> TypeGuard[str]:
    """Whether a cell is text that is read as it stands, and not as a chat."""
    return type(cell) is str and (not table.separator or parse_cell(cell) is cell)


def _key(table: Table, record: Record) -> tuple[Any, ...]:
    # The type is there because True equals 1, but is another id.
    prompt_id = record.get("prompt_id")
    return table.separator, type(prompt_id), prompt_id, *map(record.get, _TEXT_COLUMNS)
