"""Finds the faults in votes that the first release overlooked, such as a judge that changed.

The server warns of what is found here. The client looks too, so that it sends the judges' columns
only where they would show something, and most jobs still run on any release.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand._core.columns import NO_NAME
from evenhand._core.wire import Columns

# More judges than this are a crowd, whose members are expected to vote on different models.
LARGEST_PANEL = 64
# A few votes by a shared judge cannot outweigh the rest.
LEAST_SHARED = 0.1


def mixed_judges(columns: Columns, fingerprints: Sequence[str]) -> list[int]:
    """The ids of the judges that voted under more than one known set-up. No `judge` is judge 0."""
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


def has_heavy_abstentions(columns: Columns) -> bool:
    """Whether counting rows could understate the share of abstentions by weight."""
    if "weight" not in columns:
        return False
    weight, abstained = columns["weight"], np.isnan(columns["outcome"])
    return bool(weight[abstained].max(initial=0) > weight[~abstained].min(initial=np.inf))


def _counted(columns: Columns) -> NDArray[Any]:
    counted: NDArray[Any] = ~np.isnan(columns["outcome"]) & (columns.get("weight", 1) > 0)
    return counted
