"""Reads TOML files, and in particular that of a panel of judges with its model families."""

import re
import tomllib
from collections.abc import Mapping
from os import PathLike
from typing import Any

from evenhand._core.decoding import decode
from evenhand._core.errors import InputError
from evenhand._core.text import listed, quoted
from evenhand._core.votes.families import with_judges
from evenhand._files.sources.opening import read_bytes


def normalise_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    """The table with its keys in lower case, and with underscores between their words."""
    plain = {re.sub(r"[ -]", "_", key.strip().lower()): value for key, value in table.items()}
    if len(plain) < len(table):
        raise InputError(f"two of the keys {listed(table, 20)} mean the same; keep one")
    return plain


def read_toml(path: str | PathLike[str]) -> dict[str, Any]:
    name, data = read_bytes(path)
    try:
        return tomllib.loads(decode(name, data))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{name} is not valid TOML: {error}; mend it there") from None


def read_panel(path: str | PathLike[str]) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """The [[judges]] entries, and the [families] table."""
    name, document = path, normalise_keys(read_toml(path))
    judges, families = document.pop("judges", []), document.pop("families", {})
    if document:
        key = quoted(next(iter(document)))
        raise InputError(f"{name} has {key} outside [[judges]] and [families]; move it into one")
    if not isinstance(judges, list) or not all(isinstance(judge, dict) for judge in judges):
        raise InputError(f"{name}: start each judge with the line [[judges]], in double brackets")
    if not isinstance(families, dict):
        raise InputError(f"{name}: start the families with the line [families], in single brackets")
    for pattern, family in families.items():
        if not isinstance(family, str):
            raise InputError(
                f"{name}: the entry {quoted(pattern)} of [families] must read "
                '"name or glob" = "family", with quotes on both sides'
            )
    return [normalise_keys(judge) for judge in judges], families


def read_families(path: str | PathLike[str]) -> dict[str, str]:
    """The family of each model name or glob, from [families] and from the judges' entries."""
    judges, families = read_panel(path)
    named = [
        (str(judge.get("name", judge.get("model"))), str(judge.get("model")), judge.get("family"))
        for judge in judges
    ]
    if not (table := with_judges(families, named)):
        raise InputError(
            f'{path} names no families; add [families] with lines like "gpt-*" = "openai"'
        )
    return table
