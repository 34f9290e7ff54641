"""The biases that a fit can remove: the built-in ones, and users' own columns.

How a built-in control's column is computed is in the server's `analysis/controls.py`.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from evenhand._core.errors import InputError
from evenhand._core.text import letters, listed, quoted

STYLES = ("headers", "lists", "bold")
STYLE_NOUNS = dict(zip(STYLES, ("headers", "list items", "bold spans"), strict=True))
STYLE_COLUMNS = tuple(f"{style}_{side}" for style in STYLES for side in "ab")
# Each shape, with the unit of its coefficient.
LENGTH_SHAPES: dict[str, str] = {
    "capped": "per unit of length",
    "linear": "per unit of length",
    "tanh": "per unit of tanh(Δ / RMS)",
    "relative": "per unit of Δ / total length",
}
# The prefix of the column of a user's own control.
FEATURE = "features."
LONGEST_FEATURE_NAME = 64
# In an anchored fit, the name of the adjustment that people's labels make to the judges' votes.
JUDGES_TASTE = "judges"
# The name of the adjustment that capping each voter's weight makes.
BUSY_VOTERS = "voters"


@dataclass(frozen=True)
class Control:
    # The coefficients that it adds to a fit.
    terms: Sequence[str]
    # The columns that it cannot work without.
    needs: Sequence[str]
    # The unit of its coefficients.
    unit: str


CONTROLS = {
    # Lengths come in two forms, so `tasks/rules.py` checks for them.
    "length": Control(["length"], [], LENGTH_SHAPES["linear"]),
    "style": Control(STYLES, STYLE_COLUMNS, "per unit of (a − b) / (a + b)"),
    "position": Control(["position"], [], "for being shown first"),
    "family": Control(["family"], ["judge"], "for being of the judge's family"),
}
_BY_TERM = {term: control for control in CONTROLS.values() for term in control.terms}
_RESERVED = {*CONTROLS, *_BY_TERM, "none"}


def control(name: str) -> Control:
    """The built-in control with this name or term. Any other name is a user's own control."""
    own = Control([name], [FEATURE + name], f"per unit of {name}, A's minus B's")
    return CONTROLS.get(name) or _BY_TERM.get(name) or own


def terms_of(controls: Iterable[str]) -> list[str]:
    return [term for name in controls for term in control(name).terms]


def features_in(columns: Iterable[str]) -> list[str]:
    """The names of the users' own controls among these columns."""
    return [name.removeprefix(FEATURE) for name in columns if name.startswith(FEATURE)]


def is_feature_name(name: object) -> bool:
    """Whether `name` can be listed after --control, and be a column's header in any file."""
    return (
        isinstance(name, str)
        and len(name) <= LONGEST_FEATURE_NAME
        and re.fullmatch(r"[^\W_](?:[\w .-]*\w)?", name) is not None
        and letters(name) not in _RESERVED
    )


def check_feature_names(names: Collection[str]) -> None:
    spellings: dict[str, str] = {}
    for name in names:
        if not is_feature_name(name):
            raise InputError(
                f"a feature cannot be called {quoted(name)}; use up to {LONGEST_FEATURE_NAME} "
                f"letters, digits and underscores, and none of {', '.join(sorted(_RESERVED))}"
            )
        if (earlier := spellings.setdefault(letters(name), name)) != name:
            raise InputError(f"the features {listed([earlier, name])} are too alike; rename one")


def find_controls(wanted: Iterable[str], features: Collection[str]) -> list[str]:
    """The controls asked for, spelled as the votes spell them: the built-in ones, then the rest."""
    known = {letters(name): name for name in (*features, *CONTROLS)}
    found = []
    for name in wanted:
        if letters(name) not in known:
            own = f", {listed(features, 12)}" if features else ""
            raise InputError(
                f"control is {quoted(name)}; it must be one of {', '.join(CONTROLS)}{own}, or "
                "your own: a name in features=, or in the numeric columns NAME_a and NAME_b, or "
                "NAME_difference"
            )
        found.append(known[letters(name)])
    return list(dict.fromkeys([*(name for name in CONTROLS if name in found), *found]))
