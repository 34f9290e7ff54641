"""Finds faults in who judged whom: changed set-ups, unshared judges, and people pooled in."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand._core.votes.columns import LARGEST_PANEL, NO_NAME
from evenhand._core.votes.vote_set import PEOPLES_FINGERPRINTS
from evenhand._core.wire.chunks import Columns

# The share of a model's votes that must come from the baseline's judges.
LEAST_SHARED = 0.1
# A word in a judge's name that shows it to be a person, as in "human", "rater_3" or "expert_0".
_PERSON = re.compile(
    r"(?<![a-z])(people|gold|manual|crowd(worker)?|mturk"
    r"|(human|person|annotator|rater|labell?er|expert|author)s?)(?![a-z])",
    re.IGNORECASE,
)
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])")


def mixed_judges(columns: Columns, fingerprints: Sequence[str]) -> list[int]:
    """The ids of the judges that voted under more than one known set-up. The default id is 0."""
    if "judge_fingerprint" not in columns or len(fingerprints) < 2:
        return []
    setup = columns["judge_fingerprint"]
    judge = columns.get("judge", np.zeros_like(setup)).astype(np.int64)
    rows = _counted(columns) & np.array([name != NO_NAME for name in fingerprints])[setup]
    seen = np.unique(judge[rows] * len(fingerprints) + setup[rows])
    judges, setups = np.unique(seen // len(fingerprints), return_counts=True)
    return list(map(int, judges[setups > 1]))


def judged_apart(columns: Columns, baseline: int, judges: Sequence[str]) -> list[int]:
    """The ids of the models that were hardly ever judged by any of the baseline's judges."""
    if "judge" not in columns or not 2 <= len(judges) <= LARGEST_PANEL:
        return []
    rows = _counted(columns) & np.array([name != NO_NAME for name in judges])[columns["judge"]]
    a, b, judge = (columns[name][rows] for name in ("model_a", "model_b", "judge"))
    is_shared = np.isin(judge, judge[(a == baseline) | (b == baseline)])
    if is_shared.all() or not is_shared.any():
        return []
    weight = np.tile(columns["weight"][rows] if "weight" in columns else np.ones(len(a)), 2)
    models, model = np.unique(np.concatenate([a, b]), return_inverse=True)
    shared = np.bincount(model, weight * np.tile(is_shared, 2))
    return list(map(int, models[shared < LEAST_SHARED * np.bincount(model, weight)]))


def pooled_people(
    columns: Columns, judges: Sequence[str], fingerprints: Sequence[str]
) -> list[str]:
    """The names of the judges that seem to be people, if other judges have voted too."""
    if "judge" not in columns:
        return []
    is_person = np.array([_PERSON.search(_CAMEL_CASE.sub(" ", name)) for name in judges], bool)
    if "judge_fingerprint" in columns and (marks := {*fingerprints} & PEOPLES_FINGERPRINTS):
        is_marked = np.isin(columns["judge_fingerprint"], [*map(list(fingerprints).index, marks)])
        is_person[columns["judge"][is_marked]] = True
    if not is_person.any():
        return []
    voted = np.unique(columns["judge"][_counted(columns)])
    return [] if is_person[voted].all() else [judges[n] for n in voted if is_person[n]]


def _counted(columns: Columns) -> NDArray[Any]:
    counted: NDArray[Any] = ~np.isnan(columns["outcome"]) & (columns.get("weight", 1) > 0)
    return counted
