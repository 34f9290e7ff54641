"""The meanings that the user gives, with --values, to codes in a winner or score column.

The meanings "lower" and "higher" instead say which way the score of that name points.
"""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from evenhand._core.errors import InputError
from evenhand._core.text import letters, listed, quoted

log = logging.getLogger("evenhand")


class Codes:
    """A code matches in any letter case, and 1 matches 1.0."""

    def __init__(self, values: Mapping[Any, Any] | None) -> None:
        if not isinstance(values or {}, Mapping):
            raise InputError("values must be a dict from each code to what it means")
        self._values = dict(values or {})
        self._directions = {
            str(name): letters(self._values.pop(name))
            for name, meaning in (values or {}).items()
            if letters(meaning) in ("lower", "higher")
        }
        self._directions_used: set[str] = set()
        self._were_read = self._any_matched = False
        self._codes = _normalise(pl.Series(list(map(str, self._values)), dtype=pl.String))

    def meanings(self, read: Callable[[Any], float | None]) -> dict[str, float | None]:
        """Maps each normalised code to its meaning, which `read` converts to a number or None."""
        self._were_read = True
        meanings: dict[str, float | None] = {}
        for code, meaning in zip(self._codes, map(read, self._values.values()), strict=True):
            if meanings.setdefault(code, meaning) != meaning:
                raise InputError(f"values gives {quoted(code)} two meanings; keep one")
        return meanings

    @property
    def any_is_lower(self) -> bool:
        """Whether the user said of any score that lower is better."""
        return "lower" in self._directions.values()

    def direction(self, score: str) -> str | None:
        """Which is better in the score of this name, "lower" or "higher", if the user said."""
        alike = [name for name in self._directions if letters(name) == letters(score)]
        self._directions_used.update(alike)
        return self._directions[alike[0]] if alike else None

    def normalise(self, cells: pl.Series) -> pl.Series:
        """Returns the cells normalised as the codes are, and notes whether any is a code."""
        spelled = _normalise(cells)
        self._any_matched |= spelled.is_in(self._codes.to_list()).any()
        return spelled

    def check_used(self) -> None:
        """Raises if codes were given but no column could use them. Warns if no cell matched."""
        if unused := sorted(self._directions.keys() - self._directions_used):
            raise InputError(
                f"values says which way {listed(unused)} points, but no rows of scores have that "
                "name; give the name of a metric, a criterion or the column of scores"
            )
        if self._values and not self._were_read:
            raise InputError(
                "values has no effect, as no file has a winner or score column that is read; map "
                "the column that holds the codes with --column winner=NAME"
            )
        if self._values and not self._any_matched:
            log.warning("No winner or score is any of the codes %s", listed(self._codes))


def _normalise(cells: pl.Series) -> pl.Series:
    text = cells.cast(pl.String).str.strip_chars().str.to_lowercase()
    return text.str.replace(r"^\+?(-?\d+)([.,]0+)?$", "$1")
