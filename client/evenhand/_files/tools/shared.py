"""What the readers of all the tools share."""

import json
import logging
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from evenhand._core.errors import InputError
from evenhand._core.text import counted, listed, quoted
from evenhand._files.cells.rewriting import prompt_digest
from evenhand._files.cells.table import Record

log = logging.getLogger("evenhand")


class Grade(NamedTuple):
    """One answer's value in one metric. Higher is better, and None abstains."""

    value: Any = None
    # Whether the value is missing because the grader failed, rather than the model.
    grader_failed: bool = False
    # Whether a program gave the value, as by an exact match, rather than a judge.
    mechanical: bool = False
    # False for an epoch whose score was reduced into another epoch's grade.
    is_counted: bool = True
    # Whether `mechanical` is a guess, as the scorer is not one of the tool's own.
    mechanical_assumed: bool = False


@dataclass(frozen=True)
class Log:
    """A tool's records. `places` numbers each record in the source, counted in `unit`s.

    `grades` has each record's grades by metric, if the tool scores single answers.
    """

    tool: str
    unit: str
    records: list[Record]
    places: list[int]
    grades: list[dict[str, Grade]] = field(default_factory=list)
    # The task that was run, if the tool has tasks.
    task: str | None = None
    # For each metric that reduces several epochs to one score, how, as in "max of 3 epochs".
    reducers: Mapping[str, str] = field(default_factory=dict)
    # Maps each prompt id of version 0.1, which users' votes and sheets hold, to the current id.
    stored_ids: Mapping[str, str] = field(default_factory=dict)
    # The metrics of which the log does not say whether higher is better.
    undirected: Collection[str] = ()


def has_keys(value: Any, *keys: str) -> bool:
    """Whether the value is a JSON object with all of these keys."""
    return isinstance(value, dict) and all(key in value for key in keys)


def digest(*content: Any) -> str:
    """A short id for JSON values, whatever the order of their keys."""
    return prompt_digest(json.dumps(content, sort_keys=True))


def without_none(**fields: Any) -> Record:
    """A record of those fields that are not None."""
    return {key: value for key, value in fields.items() if value is not None}


def category_in(metadata: Any) -> str | None:
    """The category that a test's metadata names, if it names exactly one."""
    category = (metadata or {}).get("category")
    return str(category) if isinstance(category, str | int) and category != "" else None


def only_document(name: str, tool: str, values: Sequence[Any]) -> Any:
    """The file's one JSON value. A second is refused, as it would go unread."""
    if len(values) > 1:
        raise InputError(f"{name} holds more after its {tool} log; give each log its own file")
    return values[0]


@contextmanager
def format_errors(where: str, tool: str) -> Iterator[None]:
    """Turns a missing or misshapen field into an `InputError` that starts with `where`."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        why = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"{where}: this is not as {tool} writes it ({why}); use the file as the tool saved it"
        ) from None


def numeric_grades(name: str, grades: Sequence[dict[str, Grade]]) -> list[dict[str, Grade]]:
    """Gives every answer the same metrics, with each value a float or None.

    In a metric that is a number for most answers, any other value is a missing score, which a gate
    checks as the lowest. A metric of texts, lists or letter grades is dropped with a warning.
    """
    values: dict[str, list[Any]] = {}
    for own in grades:
        for metric, grade in own.items():
            values.setdefault(metric, []).append(grade.value)
    kept, left_out = [], []
    for metric, given in values.items():
        strays = [value for value in given if not isinstance(value, int | float | None)]
        # Among letter grades, a C has only been mistaken for "correct".
        has_letters = any(isinstance(v, str) and re.fullmatch("[A-Z][+-]?", v) for v in strays)
        if has_letters or 2 * len(strays) > len(given) - given.count(None):
            left_out.append(metric)
            continue
        kept.append(metric)
        if strays:
            message = "%s: %s is no number for %s, such as %s, so those have no score"
            log.warning(
                message, name, quoted(metric), counted(len(strays), "answer"), quoted(strays[0])
            )
    if left_out:
        log.warning("%s: left out %s, as it is not one number an answer", name, listed(left_out))
    return [{metric: _as_float(own.get(metric, Grade())) for metric in kept} for own in grades]


def _as_float(grade: Grade) -> Grade:
    is_missing = not isinstance(grade.value, int | float) or math.isnan(grade.value)
    return grade._replace(value=None if is_missing else float(grade.value))


def number_repeats(records: Iterable[Record]) -> None:
    """Sets each `sample`: a model's first answer to a prompt is 1, its next is 2, and so on."""
    seen: Counter[tuple[str, str]] = Counter()
    for record in records:
        key = record["prompt_id"], record["model"]
        seen[key] += 1
        record["sample"] = seen[key]


def choice_number(label: Any) -> int | None:
    """The index, from 0, of the choice that a label such as 2, "2", "C" or "(C)" means."""
    text = str(label).strip(" ()")
    if re.fullmatch("[A-Z]", text):
        return ord(text) - ord("A")
    return int(text) if re.fullmatch("[0-9]{1,3}", text) else None


def warn_of_errors(name: str, count: int, unit: str) -> None:
    """Warns that `count` answers have no score because the run failed on them, unless it is 0."""
    if count:
        log.warning("%s: no score for %s that ended in an error", name, counted(count, unit))
