"""Every option of a gate, each declared once, as those of the tasks are in `tasks/options.py`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from evenhand._core.gate.codes import Code, CodeName
from evenhand._core.tasks.options import Names, Option

DEFAULT_BAR = 0.5
# A model's name or id, a pattern, or several of those.
Candidates = str | int | Sequence[str | int]
Waivers = Sequence[Code | CodeName]


@dataclass(kw_only=True)
class CandidateOptions:
    """Whom a gate is about."""

    candidate: Annotated[
        Names | None,
        Option(
            "The model under test. Repeat it, or give a pattern such as 'ckpt-*'.", metavar="MODEL"
        ),
    ] = None
    best: Annotated[
        bool | None, Option("Gate only the best of the candidates. Without it, all must pass.")
    ] = None


@dataclass(kw_only=True)
class GateOptions:
    """What a gate demands. Each name is also a field of `GateRules` in results.proto."""

    at_least: Annotated[
        float | None, Option("The bar for its chance of beating the baseline.", DEFAULT_BAR)
    ] = None
    category_at_least: Annotated[
        float | None, Option("The bar in each category.  [default: the bar of the whole]")
    ] = None
    require: Annotated[
        Mapping[str, float] | None,
        Option("A criterion that the votes must have, and its own bar.", metavar="NAME=BAR"),
    ] = None
    allow: Annotated[Waivers | None, Option("Waive an objection.", metavar="CODE")] = None
    anytime: Annotated[
        bool | None,
        Option("Use intervals that hold however often you rerun.  [default: only on a board]"),
    ] = None
