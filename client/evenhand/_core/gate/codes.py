"""The codes under which a gate objects."""

from enum import StrEnum
from typing import Literal


class Code(StrEnum):
    APPROXIMATE = "APPROXIMATE"
    BEST_OF_MANY = "BEST_OF_MANY"
    CATEGORY_REGRESSED = "CATEGORY_REGRESSED"
    CONTROL_DROPPED = "CONTROL_DROPPED"
    DISCONNECTED = "DISCONNECTED"
    DRIFT = "DRIFT"
    EXTRAPOLATED = "EXTRAPOLATED"
    FEW_LABELS = "FEW_LABELS"
    LENGTH_SHAPE = "LENGTH_SHAPE"
    LOW_COVERAGE = "LOW_COVERAGE"
    MEAN_SCORE = "MEAN_SCORE"
    MIXED_JUDGE = "MIXED_JUDGE"
    NEWEST_BATCH = "NEWEST_BATCH"
    NOT_CONVERGED = "NOT_CONVERGED"
    ONE_JUDGE = "ONE_JUDGE"
    ONE_SIDED_ORDER = "ONE_SIDED_ORDER"
    OUTDATED_RESULT = "OUTDATED_RESULT"
    POOLED_LABELS = "POOLED_LABELS"
    REPEATED_VOTES = "REPEATED_VOTES"
    RETRACTED = "RETRACTED"
    SELF_BATTLES = "SELF_BATTLES"
    STYLE = "STYLE"
    UNBALANCED = "UNBALANCED"
    UNCHECKED = "UNCHECKED"


# The same codes as plain strings, for type checkers, which cannot read them from the enum.
CodeName = Literal[
    "APPROXIMATE",
    "BEST_OF_MANY",
    "CATEGORY_REGRESSED",
    "CONTROL_DROPPED",
    "DISCONNECTED",
    "DRIFT",
    "EXTRAPOLATED",
    "FEW_LABELS",
    "LENGTH_SHAPE",
    "LOW_COVERAGE",
    "MEAN_SCORE",
    "MIXED_JUDGE",
    "NEWEST_BATCH",
    "NOT_CONVERGED",
    "ONE_JUDGE",
    "ONE_SIDED_ORDER",
    "OUTDATED_RESULT",
    "POOLED_LABELS",
    "REPEATED_VOTES",
    "RETRACTED",
    "SELF_BATTLES",
    "STYLE",
    "UNBALANCED",
    "UNCHECKED",
]
# What `--allow` takes. Only another fit settles the rest.
WAIVABLE = tuple(
    code.value for code in Code if code not in (Code.APPROXIMATE, Code.OUTDATED_RESULT)
)
