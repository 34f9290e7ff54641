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
            "The model that you want to release. For several, repeat it or give a "
            "pattern such as 'ckpt-*'.",
            metavar="MODEL",
        ),
    ] = None
    best: Annotated[
        bool | None,
        Option(
            "With several candidates, pick the best and require only that one to pass. "
            "Without this, all must pass."
        ),
    ] = None


@dataclass(kw_only=True)
class GateOptions:
    """What a gate demands. Each name is also a field of `GateRules` in results.proto."""

    at_least: Annotated[
        float | None,
        Option(
            "The bar: the candidate passes if its chance of beating the baseline is "
            "shown to be above this. 0.5 demands a better model, and 0.45 one that is "
            "not much worse.",
            DEFAULT_BAR,
        ),
    ] = None
    category_at_least: Annotated[
        float | None,
        Option(
            "The gate fails if the candidate is clearly below this bar in any category.  "
            "[default: the same as --at-least]"
        ),
    ] = None
    require: Annotated[
        Mapping[str, float] | None,
        Option(
            "Give one criterion its own bar, as in safety=0.6, and refuse votes that "
            "lack that criterion. Repeat it for several.",
            metavar="NAME=BAR",
        ),
    ] = None
    allow: Annotated[
        Waivers | None,
        Option(
            "Let the gate decide in spite of the problem with this code, such as "
            "ONE_SIDED_ORDER. The decision records the waiver. Repeat it for several.",
            metavar="CODE",
        ),
    ] = None
    anytime: Annotated[
        bool | None,
        Option(
            "Use wider intervals that stay valid however often you add votes and run "
            "the gate again.  [default: on for a board, and otherwise off]"
        ),
    ] = None
