"""Checks of one value. Each returns nothing, or raises an `InputError` that names the option."""

import math
from collections.abc import Collection, Sequence
from difflib import get_close_matches

from evenhand._core.errors import InputError
from evenhand._core.text import listed, quoted


def check_name(option: str, name: str, names: Sequence[str], of: str = "votes") -> None:
    """Refuses a name that is not among `names`, and suggests the nearest."""
    if name not in names:
        close = get_close_matches(name, names, n=1)
        known = listed(names) or "none"
        hint = f"did you mean {quoted(close[0])}?" if close else f"they have {known}"
        raise InputError(f"{option} {quoted(name)} is not in the {of}; {hint}")


def check_choice(option: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        problem = f"{option} is {quoted(value)}; it must be one of {', '.join(choices)}"
        close = get_close_matches(str(value), choices, n=1)
        raise InputError(f"{problem}. Did you mean {quoted(close[0])}?" if close else problem)


def check_range(option: str, value: float, least: float, most: float = math.inf) -> None:
    if not (least <= value <= most and math.isfinite(value)):
        wanted = f"from {least:g} to {most:g}" if most < math.inf else f"{least:g} or more"
        raise InputError(f"{option} is {value:g}; it must be {wanted}")


def check_columns(purpose: str, needed: Sequence[str], present: Collection[str]) -> None:
    if missing := [name for name in needed if name not in present]:
        raise InputError(f"{purpose} needs {', '.join(missing)}; add that to the votes")
