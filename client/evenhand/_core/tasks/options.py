"""Every option of every task, each declared once.

The SDK's keyword arguments, the command's flags, the defaults and the checks at admission all
follow from these classes. Each name is also a field of the task's message in tasks.proto.
This module imports nothing heavy, because `evenhand --help` loads it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import date, datetime, timedelta
from functools import cache
from os import PathLike
from typing import Annotated, Any, Literal, Protocol, get_args

from evenhand._core.votes.controls import CONTROLS

# Name or glob to family, or the path of a TOML file with a [families] table.
Families = Mapping[str, str] | str | PathLike[str]
# Not `Sequence[str]`, which a bare string would pass for.
Names = list[str] | tuple[str, ...]
# An ISO date or time, or an age such as "30d". A time with no zone is in UTC.
Edge = str | date | datetime | timedelta
LengthShape = Literal["capped", "linear", "tanh", "relative"]
Rule = Literal["plurality", "borda", "consistent", "learned"]


class EarlierFit(Protocol):
    """A `FitResult`."""

    summary: Any


RIDGE = 1e-4
# Far above any useful penalty or rate, and low enough that nothing overflows.
LARGEST_SETTING = 1e12


@dataclass(frozen=True)
class Option:
    """An option's help, default and checks. Its name and type are those of its field."""

    help: str
    # Filled in where the option is not given, and echoed in the result's settings.
    default: str | float | None = None
    choices: Sequence[str] = ()
    least: float | None = None
    most: float = math.inf
    # Set if its value must name one of the votes' models, or one of their judges.
    one_of: Literal["models", "judges"] | None = None
    # The columns that it cannot work without.
    needs: Sequence[str] = ()
    # The field of the service's `Limits` that bounds it.
    limit: str | None = None
    metavar: str | None = None


_BUILT_IN = ",".join(CONTROLS)


def _gold(text: str) -> Option:
    return Option(text, one_of="judges", needs=["judge", "prompt_id"], metavar="JUDGE")


_FAMILIES = Option("A [families] table, or a panel file.", metavar="FILE.toml")


@dataclass(kw_only=True, eq=False, repr=False)
class _FittingOptions:
    controls: Annotated[
        Names | None,
        Option(f"Of {_BUILT_IN} and your own columns; or none.  [default: length]", metavar="LIST"),
    ] = None
    baseline: Annotated[
        str | int | None, Option("The model to compare with.", one_of="models", metavar="MODEL")
    ] = None
    length_shape: Annotated[
        LengthShape | None,
        Option("How length enters.", "capped", choices=get_args(LengthShape), metavar="SHAPE"),
    ] = None
    per_judge: Annotated[bool, Option("Fit each judge's own biases.", needs=["judge"])] = False
    families: Annotated[Families | None, _FAMILIES] = None
    prompt_effects: Annotated[
        bool, Option("Let the baseline's strength vary by prompt.", needs=["prompt_id"])
    ] = False
    by_category: Annotated[
        bool | None,
        Option("Fit and gate each category too.  [default: only for a gate]", needs=["category"]),
    ] = None
    order_unknown: Annotated[
        bool, Option("A is not known to be the answer that was shown first.")
    ] = False
    gold: Annotated[
        str | None, _gold("Anchor the judges to this one's labels of random pairs.")
    ] = None
    pin: Annotated[
        EarlierFit | str | PathLike[str] | None,
        Option("Keep this result's scores, and fit only new models.", metavar="RESULT.json"),
    ] = None
    exact: Annotated[
        str | int | None,
        Option(
            "In a large fit, the model whose interval against the baseline must be exact.",
            one_of="models",
            metavar="MODEL",
        ),
    ] = None
    ridge: Annotated[
        float | None, Option("The penalty.", default=RIDGE, least=0, most=LARGEST_SETTING)
    ] = None
    bootstrap: Annotated[
        int | None,
        Option(
            "Take intervals from N resamples of the prompts.",
            default=0,
            limit="max_replicates",
            metavar="N",
        ),
    ] = None
    seed: Annotated[int | None, Option("Seeds the bootstrap.", default=0)] = None
    steps: Annotated[
        int | None, Option("Run the reference descent for this long.", least=0, limit="max_steps")
    ] = None
    learning_rate: Annotated[
        float | None, Option("The reference descent's rate.", least=0, most=LARGEST_SETTING)
    ] = None


@dataclass(kw_only=True, eq=False, repr=False)
class SelectionOptions:
    """The options of a fit that leave votes out."""

    since: Annotated[
        Edge | None,
        Option(
            "Use only votes from this date, time or age (30d) on.", needs=["time"], metavar="WHEN"
        ),
    ] = None
    until: Annotated[
        Edge | None,
        Option("Use only votes up to this date, time or age.", needs=["time"], metavar="WHEN"),
    ] = None
    exclude_model: Annotated[
        Names | str | None, Option("Leave out the votes on this model.", metavar="MODEL")
    ] = None
    exclude_judge: Annotated[
        Names | str | None, Option("Leave out this judge's votes.", metavar="JUDGE")
    ] = None
    exclude_voter: Annotated[
        Names | str | None, Option("Leave out this voter's votes.", metavar="VOTER")
    ] = None


@dataclass(kw_only=True, eq=False, repr=False)
class FitOptions(SelectionOptions, _FittingOptions):
    pass


@dataclass(kw_only=True, eq=False, repr=False)
class AuditOptions:
    families: Annotated[Families | None, _FAMILIES] = None
    gold: Annotated[
        str | None,
        Option("Score the other judges against this one.", one_of="judges", metavar="JUDGE"),
    ] = None
    controls: Annotated[
        Names | None,
        Option(
            f"The biases to measure, of {_BUILT_IN} and your own columns.  "
            "[default: length,position,family, where the votes allow]",
            metavar="LIST",
        ),
    ] = None


@dataclass(kw_only=True, eq=False, repr=False)
class ArbitrateOptions:
    families: Annotated[Families | None, _FAMILIES] = None
    rule: Annotated[
        Rule | None, Option("How ballots add up.", "consistent", choices=get_args(Rule))
    ] = None
    recusal_weight: Annotated[
        float | None, Option("The weight of a judge that is kin to one side.", 0.5, least=0, most=1)
    ] = None
    quorum: Annotated[int | None, Option("The fewest judges for a verdict.", 1, least=1)] = None
    gold: Annotated[str | None, _gold("The judge that the rule learned learns from.")] = None


@cache
def declared(options: type) -> dict[str, Option]:
    """The options of one of the classes above, by name."""
    return {field.name: get_args(field.type)[1] for field in fields(options)}
