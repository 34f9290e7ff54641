"""Writes a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from evenhand._core.errors import InputError


def check_destination(path: str | PathLike[str]) -> Path:
    destination = Path(path)
    if destination.is_dir():
        raise InputError(f"{destination} is a folder; name a file in it")
    if not os.access(destination.parent, os.W_OK):
        raise InputError(f"{destination} cannot be written; its folder is missing or read-only")
    return destination


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[Path]:
    """Yields a draft to write, which then takes the file's place."""
    destination = check_destination(path).resolve()
    draft = destination.with_name(f".{secrets.token_hex(6)}.draft")
    try:
        yield draft
        draft.replace(destination)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}") from None
    finally:
        draft.unlink(missing_ok=True)
