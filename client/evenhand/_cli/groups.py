"""Lets a command take a whole dataclass of flags, or a task's options, as one parameter."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import is_dataclass
from functools import wraps
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from evenhand._cli.options import comma_separated, key_values
from evenhand._core.errors import InputError
from evenhand._core.tasks.options import Option


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Gives typer a flag for each field of a dataclass parameter, and rebuilds the dataclass."""
    groups: dict[str, Any] = {}
    flags: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flags += map(_as_flag, inspect.signature(groups[name]).parameters.values())
        else:
            flags.append(parameter)

    @wraps(command)
    def flat(**given: Any) -> None:
        if given.get("controls") is not None:
            names = [word.lower() for word in comma_separated(given["controls"])]
            given["controls"] = [] if names == ["none"] else names
        if given.get("allow") is not None:
            given["allow"] = comma_separated(given["allow"])
        if given.get("require") is not None:
            given["require"] = _bars(given["require"])
        for name, group in groups.items():
            fields = inspect.signature(group).parameters
            given[name] = group(**{field: given.pop(field) for field in fields})
        command(**given)

    flags = [flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags]
    flat.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
    flat.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return flat


def _as_flag(field: inspect.Parameter) -> inspect.Parameter:
    """Turns a task's `Option` into a typer flag. Any other field is one already."""
    kind, option = get_args(field.annotation)
    if not isinstance(option, Option):
        return field
    # It may be repeated, so the flag for controls is in the singular.
    flag = "--control" if field.name == "controls" else f"--{field.name.replace('_', '-')}"
    if bool in (kind, *get_args(kind)):  # Either form can beat a policy, and neither is None.
        kind, field = bool | None, field.replace(default=None)
        flag += f"/--no-{flag.removeprefix('--')}"
    text = option.help
    if option.choices:
        text += f" One of {', '.join(option.choices)}."
    if option.default is not None:
        text += f"  [default: {option.default}]"
    declaration = typer.Option(flag, help=text, metavar=option.metavar)
    return field.replace(annotation=Annotated[_flag_type(kind), declaration])


def _flag_type(kind: Any) -> Any:
    """The type of an option's flag: of the types that Python callers may give, the simplest."""
    forms = get_args(kind)
    if PathLike[str] in forms:
        return Path | None
    origins = {get_origin(form) for form in forms}
    if origins & {list, Sequence, Mapping}:
        return list[str] | None
    return (str if Literal in origins else forms[0]) | None


def _bars(entries: list[str]) -> dict[str, float]:
    bars = key_values("--require", entries, split=str.rpartition)
    try:
        return {name: float(bar) for name, bar in bars.items()}
    except ValueError:
        raise InputError("--require takes a criterion and a number, as in safety=0.5") from None
