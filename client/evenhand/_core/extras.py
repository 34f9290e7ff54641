"""Turns a missing optional dependency into an error that says how to install it."""

from collections.abc import Iterator
from contextlib import contextmanager

from evenhand._core.errors import MissingDependencyError


@contextmanager
def needs_extra(extra: str, purpose: str, alternative: str = "") -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingDependencyError(
            f"{purpose} needs {error.name}; in Evenhand's source folder, run: "
            f"pip install '.[{extra}]'{alternative}"
        ) from None
