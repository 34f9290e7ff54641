"""Converts a task's options from the forms in which users give them to a message."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from evenhand._api.results import FitResult
from evenhand._core.errors import InputError
from evenhand._core.tasks.options import declared
from evenhand._core.tasks.pins import packed
from evenhand._core.tasks.selection import EXCLUSIONS
from evenhand._core.tasks.windows import EDGES, as_edge
from evenhand._core.text import as_list, quoted
from evenhand._core.wire.chunks import M, build


def plain_options(options: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """Copies the `given` options of the class `options`, and loads those that name a file."""
    plain = {}
    for name, option in declared(options).items():
        if name not in given:
            continue
        value = given[name]
        if name == "controls" and isinstance(value, Iterable):
            value = value.split(",") if isinstance(value, str) else list(value)
        elif name == "families" and isinstance(value, str | PathLike):
            from evenhand._files.sources.toml_files import read_families

            value = read_families(value)
        elif name == "pin" and value is not None:
            value = _load_pin(value)
        elif name in EDGES:
            value = as_edge(value)
        elif name in EXCLUSIONS and value is not None:
            value = sorted({*as_list(value)})
        elif isinstance(value, Mapping):
            value = dict(value)
        elif option.one_of == "models" and value is not None:
            value = str(value)
        plain[name] = value
    return plain


def settings_message(kind: type[M], plain: Mapping[str, Any]) -> M:
    fields = dict(plain)
    if fields.get("controls") is not None:
        fields["controls"] = {"names": fields["controls"]}
    if fields.get("pin") is not None:
        fields["pin"] = packed(fields["pin"].summary)
    return build(kind, **fields)


def _load_pin(pin: object) -> FitResult:
    if isinstance(pin, FitResult):
        return pin
    if not isinstance(pin, str | PathLike):
        kind = type(pin).__name__
        raise InputError(f"pin is a {kind}; give a FitResult, or the path of its JSON")
    try:
        return FitResult.from_json(Path(pin).read_bytes())
    except OSError as error:
        raise InputError(f"the pin {quoted(pin)} cannot be read: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{pin}: {error}; `fit --format json` writes a pin") from None
