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


_BUILT_IN = ", ".join(CONTROLS)


def _gold(text: str) -> Option:
    return Option(text, one_of="judges", needs=["judge", "prompt_id"], metavar="JUDGE")


_FAMILIES = Option(
    "A TOML file whose [families] table says which models and judges come from "
    "the same maker. A panel file will do.",
    metavar="FILE.toml",
)


@dataclass(kw_only=True, eq=False, repr=False)
class _FittingOptions:
    controls: Annotated[
        Names | None,
        Option(
            f"The biases to remove, separated by commas. Choose from {_BUILT_IN} and the "
            "names of your own numeric columns, or write none.  [default: length]",
            metavar="LIST",
        ),
    ] = None
    baseline: Annotated[
        str | int | None,
        Option(
            "The model to compare the others with, such as the one in production. Its "
            "rating is fixed at 1000, and every other model gets a chance of beating "
            "it.",
            one_of="models",
            metavar="MODEL",
        ),
    ] = None
    length_shape: Annotated[
        LengthShape | None,
        Option(
            "How a difference in length is assumed to sway a judge. With capped, the "
            "effect grows with the difference up to a cap, so that blank and runaway "
            "answers earn nothing.",
            "capped",
            choices=get_args(LengthShape),
            metavar="SHAPE",
        ),
    ] = None
    per_judge: Annotated[
        bool,
        Option(
            "Estimate the biases separately for each judge. This needs a judge column.",
            needs=["judge"],
        ),
    ] = False
    families: Annotated[Families | None, _FAMILIES] = None
    prompt_effects: Annotated[
        bool,
        Option(
            "Allow for the baseline being harder to beat on some prompts than on "
            "others. Every vote must involve the baseline and have a prompt_id.",
            needs=["prompt_id"],
        ),
    ] = False
    by_category: Annotated[
        bool | None,
        Option(
            "Also fit and gate each value of the category column on its own.  [default: "
            "on if there is a baseline and the votes have 2 to 200 categories]",
            needs=["category"],
        ),
    ] = None
    order_unknown: Annotated[
        bool,
        Option(
            "Do not assume that the judge saw model_a's answer first. Use this if the "
            "votes do not record the order in which the answers were shown."
        ),
    ] = False
    gold: Annotated[
        str | None,
        _gold(
            "The judge whose votes are the truth, usually people who labelled a random "
            "sample of the pairs. The other judges' votes are corrected to agree with "
            "them."
        ),
    ] = None
    pin: Annotated[
        EarlierFit | str | PathLike[str] | None,
        Option(
            "An earlier result, saved with --format json. Its models keep their scores, "
            "and only new models are fitted.",
            metavar="RESULT.json",
        ),
    ] = None
    exact: Annotated[
        str | int | None,
        Option(
            "Compute this model's interval against the baseline exactly, even in a fit "
            "so large that intervals are approximated.",
            one_of="models",
            metavar="MODEL",
        ),
    ] = None
    ridge: Annotated[
        float | None,
        Option(
            "The strength of the L2 penalty on ratings and biases. It keeps the rating "
            "of a model that never lost finite, and matters less as votes are added.",
            default=RIDGE,
            least=0,
            most=LARGEST_SETTING,
        ),
    ] = None
    bootstrap: Annotated[
        int | None,
        Option(
            "Compute the intervals by resampling the prompts N times, at least 20. With "
            "0, they come from a formula, which is faster.",
            default=0,
            limit="max_replicates",
            metavar="N",
        ),
    ] = None
    seed: Annotated[int | None, Option("The random seed for --bootstrap.", default=0)] = None
    steps: Annotated[
        int | None,
        Option(
            "Replace the usual solver with exactly this many steps of plain gradient "
            "descent. It is only for comparison, gives no intervals, and needs "
            "--learning-rate.",
            least=0,
            limit="max_steps",
        ),
    ] = None
    learning_rate: Annotated[
        float | None,
        Option(
            "The step size of the gradient descent that --steps runs.",
            least=0,
            most=LARGEST_SETTING,
        ),
    ] = None


@dataclass(kw_only=True, eq=False, repr=False)
class SelectionOptions:
    """The options of a fit that leave votes out."""

    since: Annotated[
        Edge | None,
        Option(
            "Leave out the votes that were cast before this. Give an ISO date or time, "
            "or an age such as 30d.",
            needs=["time"],
            metavar="WHEN",
        ),
    ] = None
    until: Annotated[
        Edge | None,
        Option(
            "Leave out the votes that were cast after this. It takes the same forms as --since.",
            needs=["time"],
            metavar="WHEN",
        ),
    ] = None
    exclude_model: Annotated[
        Names | str | None,
        Option(
            "Leave out every vote that involves this model. Repeat it for several.", metavar="MODEL"
        ),
    ] = None
    exclude_judge: Annotated[
        Names | str | None,
        Option("Leave out this judge's votes. Repeat it for several.", metavar="JUDGE"),
    ] = None
    exclude_voter: Annotated[
        Names | str | None,
        Option(
            "Leave out the votes that have this name in the voter column. Repeat it for several.",
            metavar="VOTER",
        ),
    ] = None


@dataclass(kw_only=True, eq=False, repr=False)
class FitOptions(SelectionOptions, _FittingOptions):
    pass


@dataclass(kw_only=True, eq=False, repr=False)
class AuditOptions:
    families: Annotated[Families | None, _FAMILIES] = None
    gold: Annotated[
        str | None,
        Option(
            "The judge whose votes are the truth, usually people. The audit measures "
            "how well each other judge agrees with it.",
            one_of="judges",
            metavar="JUDGE",
        ),
    ] = None
    controls: Annotated[
        Names | None,
        Option(
            f"The biases to measure, separated by commas. Choose from {_BUILT_IN} and the "
            "names of your own numeric columns.  "
            "[default: length,position,family, where the votes allow]",
            metavar="LIST",
        ),
    ] = None


@dataclass(kw_only=True, eq=False, repr=False)
class ArbitrateOptions:
    families: Annotated[Families | None, _FAMILIES] = None
    rule: Annotated[
        Rule | None,
        Option(
            "How to combine the judges' votes on a pair. With plurality, the most "
            "common vote wins. With borda, the votes are averaged. The rule consistent "
            "also counts a judge for less if its vote changes when the answers swap "
            "places. The rule learned weights the judges by what it learns from --gold.",
            "consistent",
            choices=get_args(Rule),
        ),
    ] = None
    recusal_weight: Annotated[
        float | None,
        Option(
            "How much a judge's vote counts, from 0 to 1, when the judge is of the same "
            "family as just one of the two models. This needs --families.",
            0.5,
            least=0,
            most=1,
        ),
    ] = None
    quorum: Annotated[
        int | None,
        Option("How many judges must vote on a pair for it to get a verdict.", 1, least=1),
    ] = None
    gold: Annotated[
        str | None, _gold("The judge whose votes are the truth for --rule learned.")
    ] = None


@cache
def declared(options: type) -> dict[str, Option]:
    """The options of one of the classes above, by name."""
    return {field.name: get_args(field.type)[1] for field in fields(options)}
