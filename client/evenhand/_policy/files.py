"""Finds a policy file, and reads its options."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from evenhand._core.checks import check_choice
from evenhand._core.errors import InputError
from evenhand._core.gate.demands import demands_of
from evenhand._core.gate.options import CandidateOptions, GateOptions
from evenhand._core.tasks.options import FitOptions, declared
from evenhand._core.tasks.resolving import check_option
from evenhand._core.tasks.selection import EXCLUSIONS
from evenhand._core.tasks.windows import EDGES, as_edge, instant
from evenhand._core.text import quoted
from evenhand._files.sources.toml_files import normalise_keys, read_toml

FILE_NAME, PROJECT_FILE = "evenhand.toml", "pyproject.toml"
VERSION = 1
# The flags that say how to read the files of votes, with the types that they have in a policy.
READING = {
    "column": Mapping[str, str] | None,
    "values": Mapping[str, str | float] | None,
    "criterion": list[str] | None,
}
# By table, each option's type.
TABLES: dict[str, dict[str, Any]] = {
    "fit": get_type_hints(FitOptions) | READING,
    "gate": get_type_hints(CandidateOptions) | get_type_hints(GateOptions),
}
_DESCRIPTIONS = {
    bool: "true or false",
    list: "a list of names in quotes",
    str: "text in quotes",
    int: "a whole number",
    float: "a number",
    dict: "a table, as in { name = ... }",
}


def find_policy(start: Path) -> Path | None:
    """The nearest evenhand.toml, or pyproject.toml with [tool.evenhand], from `start` upwards."""
    for folder in (start, *start.parents):
        own, project = folder / FILE_NAME, folder / PROJECT_FILE
        in_project = project.is_file() and _has_section(project)
        if own.is_file() and in_project:
            raise InputError(f"both {own} and {project} hold a policy; keep one, or use --config")
        if own.is_file() or in_project:
            return project if in_project else own
    return None


def _has_section(project: Path) -> bool:
    # Another tool's file need not be valid, so long as it says nothing of Evenhand.
    return b"evenhand" in project.read_bytes() and _section(read_toml(project)) is not None


def _section(document: Mapping[str, Any]) -> Any:
    tools = document.get("tool")
    return tools.get("evenhand") if isinstance(tools, dict) else None


def read_policy(path: Path) -> dict[str, Any]:
    """The file's checked options, by name. Paths in it are taken from its own folder."""
    document = read_toml(path)
    try:
        if path.name == PROJECT_FILE or "tool" in document:
            if stray := sorted(document.keys() & TABLES.keys()):
                raise InputError(f"[{stray[0]}] must be [tool.evenhand.{stray[0]}] here; rename it")
            document = _section(document)
            if not isinstance(document, dict):
                raise InputError("it has no [tool.evenhand] table; add one")
        options = _options_in(normalise_keys(document), path.parent)
        demands_of({name: options.get(name) for name in declared(GateOptions)})
        for name, option in declared(FitOptions).items():
            if name in options:
                check_option(name, options[name], option)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return options


def _options_in(document: dict[str, Any], folder: Path) -> dict[str, Any]:
    if (version := document.pop("version", VERSION)) != VERSION:
        raise InputError(
            f"version is {quoted(version)}, and this Evenhand reads {VERSION}; upgrade"
        )
    options = {}
    for table, entries in document.items():
        _check_place(table, None)
        check_choice("a table's name", table, list(TABLES))
        if not isinstance(entries, dict):
            raise InputError(f"{table} must be a table; start it with the line [{table}]")
        for key, value in normalise_keys(entries).items():
            name = "controls" if key == "control" else key  # The flag is in the singular.
            _check_place(name, table)
            check_choice(f"a key of [{table}]", name, list(TABLES[table]))
            if name in options:
                raise InputError(f"{key} is given twice; keep one")
            options[name] = _as_option(name, value, TABLES[table][name], folder)
    return options


def _check_place(name: str, table: str | None) -> None:
    for home, options in TABLES.items():
        if name in options and home != table:
            raise InputError(f"{name} belongs under [{home}]; move it there")


def _as_option(name: str, value: Any, kind: Any, folder: Path) -> Any:
    """The value in the form that the option takes, if it is of one of the types in `kind`."""
    forms = _forms(kind)
    if isinstance(value, str) and PathLike[str] in forms:
        return folder / Path(value).expanduser()
    if isinstance(value, str) and list in map(_toml_type, forms):  # As the flag would take it.
        value = [value] if name in ("candidate", "criterion", *EXCLUSIONS) else value.split(",")
    if not any(_is_of(value, form) for form in forms):
        wanted = type_in_words(kind)
        raise InputError(f"{name} is {quoted(value)}, a wrong type; it must be {wanted}")
    if name == "controls":
        names = [word.strip().lower() for word in value]
        return [] if names == ["none"] else names
    if name in EDGES:
        instant(name, value := as_edge(value), now=0)  # Raises if it is neither a time nor an age.
    return value


def type_in_words(kind: Any) -> str:
    """How to write a value of this type in TOML. Of several ways, it is the most usual."""
    forms = set(map(_toml_type, _forms(kind)))
    return next(text for form, text in _DESCRIPTIONS.items() if form in forms)


def _forms(kind: Any) -> tuple[Any, ...]:
    """The types of a union, or the one type of a switch."""
    return get_args(kind) or (kind,)


def _toml_type(form: Any) -> Any:
    origin = get_origin(form) or form
    kinds = {Literal: str, PathLike: str, Sequence: list, tuple: list, Mapping: dict}
    return kinds.get(origin, origin)


def _is_of(value: Any, form: Any) -> bool:
    wanted = _toml_type(form)
    if wanted is list:
        return isinstance(value, list) and all(isinstance(each, str) for each in value)
    if wanted is dict:
        kinds = get_args(get_args(form)[1]) or get_args(form)[1:]
        return isinstance(value, dict) and all(
            any(_is_of(each, kind) for kind in kinds) for each in value.values()
        )
    return type(value) is wanted or (type(value), wanted) == (int, float)
