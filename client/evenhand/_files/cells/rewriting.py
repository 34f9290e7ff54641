"""Rewrites a table a record at a time, and makes ids for prompts that have none."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import replace

from evenhand._core.errors import InputError
from evenhand._core.votes.columns import REQUIRED
from evenhand._files.cells.table import ROW, Record, Table

Rewrite = Callable[[Record], Iterable[Record]]


def rewrite_rows(table: Table, kind: str, rewrite: Rewrite) -> Table:
    """Replaces each record with those that `rewrite` returns. `kind` names the format in errors."""
    records = []
    for record in table.records():
        try:
            records += [{**new, ROW: record[ROW]} for new in rewrite(record)]
        except InputError:
            raise
        except KeyError as error:
            problem = f"{error} is missing or unknown for {kind}; mend or remove the record"
            raise table.error(record[ROW], problem) from None
        except (TypeError, ValueError, IndexError, AttributeError) as error:
            problem = f"the record is not in the form of {kind} ({error}); mend or remove it"
            raise table.error(record[ROW], problem) from None
    votes = table.with_records(records)
    return votes if records else replace(votes, names=REQUIRED)


def prompt_digest(prompt: str) -> str:
    return hashlib.sha256(prompt.encode(errors="replace")).hexdigest()[:16]


def turn_id(question: object, turn: int) -> object:
    return question if turn == 1 else f"{question}#{turn}"
