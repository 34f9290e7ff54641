"""What the readers of all the tools share."""

import json
import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from evenhand._core.errors import InputError
from evenhand._core.text import counted, listed
from evenhand._files.records import Record
from evenhand._files.rewriting import prompt_digest

log = logging.getLogger("evenhand")


@dataclass(frozen=True)
class Log:
    """A tool's records. `places` is where each stands in the source, counted in `unit`s."""

    tool: str
    unit: str
    records: list[dict[str, Any]]
    places: list[int]


def has(value: Any, *keys: str) -> bool:
    """Whether the value is a JSON object with all of these keys."""
    return isinstance(value, dict) and all(key in value for key in keys)


def digest(*content: Any) -> str:
    """A short id for JSON values, whatever the order of their keys."""
    return prompt_digest(json.dumps(content, sort_keys=True))


def present(**fields: Any) -> Record:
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
def reading(where: str, tool: str) -> Iterator[None]:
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


def settle_metrics(name: str, records: Sequence[Record]) -> None:
    """Gives every record the same metrics, each a float or None, in place.

    A metric that is ever anything else, such as a pair of texts, is left out whole with a warning:
    to keep only its numbers would rank the models on a part of their answers.
    """
    usable: dict[str, bool] = {}
    for record in records:
        for metric, value in record["metrics"].items():
            is_number = value is None or isinstance(value, int | float)
            usable[metric] = usable.get(metric, True) and is_number
    kept = [metric for metric in usable if usable[metric]]
    if left_out := [metric for metric in usable if not usable[metric]]:
        log.warning("%s: left out %s, as it is not one number an answer", name, listed(left_out))
    for record in records:
        record["metrics"] = {metric: _score(record["metrics"].get(metric)) for metric in kept}


def _score(value: float | None) -> float | None:
    return None if value is None or math.isnan(value) else float(value)


def warn_of_errors(name: str, count: int, unit: str) -> None:
    """Says how many answers abstain because the run failed on them, if any do."""
    if count:
        log.warning("%s: no score for %s that ended in an error", name, counted(count, unit))
