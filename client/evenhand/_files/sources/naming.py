"""Gives a file's model the name that the user chose for it, as in `old=before.eval`."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from evenhand._core.errors import InputError
from evenhand._core.text import listed, quoted
from evenhand._files.cells.rewriting import rewrite_rows
from evenhand._files.cells.table import Table, is_blank

# In each format, the column of the model that the file is about.
_MODEL_COLUMNS = ("model", "model_id", "generator", "generator_2", "model_1")


class Source(NamedTuple):
    """A path, a table or a list of records, and the name that its model is to have, if any."""

    content: Any
    model_name: str | None = None


def each_source(sources: Sequence[Any]) -> Iterator[Source]:
    """Flattens the sources that `read` was given: lists, dicts by model name, and NAME=FILE."""
    for source in sources:
        if isinstance(source, Mapping):
            for name, own in source.items():
                for each in each_source([own]):
                    yield Source(each.content, _checked_name(name))
        elif isinstance(source, list | tuple | Iterator):
            parts = list(source)
            is_records = parts and all(isinstance(part, Mapping) for part in parts)
            yield from [Source(parts)] if is_records else each_source(parts)
        elif isinstance(source, str):
            yield from _parse_source(source)
        else:
            yield Source(source)


def _parse_source(text: str) -> list[Source]:
    """Parses NAME=FILE. Text that is the path of an existing file is never split."""
    if "=" not in text or os.path.lexists(text):
        return [Source(text)]
    # The name may hold an equals sign too, as in lr=3e-4=run.eval.
    splits = [(text[:n], text[n + 1 :]) for n, mark in enumerate(text) if mark == "="]
    name, path = next((split for split in splits if _files_at(split[1])), splits[0])
    return [Source(each, _checked_name(name)) for each in _files_at(path) or [path]]


def _files_at(path: str) -> list[str]:
    """The files that match a path or a glob. A shell does not expand a glob after NAME=."""
    path = os.path.expanduser(path)
    return [path] if os.path.lexists(path) else sorted(glob.glob(path))


def _checked_name(name: object) -> str:
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"a model cannot be called {quoted(name)}; write NAME=FILE, with a name")
    return name.strip()


def with_model_named(table: Table, name: str) -> Table:
    """The table with its one model called `name`. A table of several models is refused."""
    column = next(filter(table.has, _MODEL_COLUMNS), None)
    is_per_model = table.tool or any(map(table.has, ("score", "answer", "messages", "output")))
    if table.has("model_a") or table.tool == "Label Studio" or not (column or is_per_model):
        raise InputError(
            f"{table.source} holds no one model's scores, answers or judgments, so it has no model "
            f"to call {quoted(name)}; give it without a name"
        )
    column = column or "model"
    models = sorted({str(row[column]) for row in table.records() if not is_blank(row.get(column))})
    if len(models) > 1:
        raise InputError(
            f"{table.source} has the models {listed(models)}, so it has no one model to call "
            f"{quoted(name)}; give it without a name, or give each model its own file"
        )
    return rewrite_rows(table, "a model's rows", lambda record: [record | {column: name}])
