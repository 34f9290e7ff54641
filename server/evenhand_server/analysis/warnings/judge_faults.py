"""Finds faults in who judged whom: changed set-ups, unshared judges, and people pooled in."""

import re

import torch
from torch import Tensor

from evenhand._core.votes.columns import LARGEST_PANEL, NO_NAME
from evenhand._core.votes.vote_set import PEOPLES_FINGERPRINTS
from evenhand_server.analysis.dataset import Dataset
from evenhand_server.stats.tensors import renumber, sum_by

# The share of a model's votes that must come from the baseline's judges.
LEAST_SHARED = 0.1
# A word in a judge's name that shows it to be a person, as in "human", "rater_3" or "expert_0".
_PERSON = re.compile(
    r"(?<![a-z])(people|gold|manual|crowd(worker)?|mturk"
    r"|(human|person|annotator|rater|labell?er|expert|author)s?)(?![a-z])",
    re.IGNORECASE,
)
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])")


def mixed_judges(data: Dataset) -> list[int]:
    """The ids of the judges that voted under more than one known set-up. The default id is 0."""
    if "judge_fingerprint" not in data.columns or len(data.fingerprints) < 2:
        return []
    votes, setup, count = data.as_cast, data.columns["judge_fingerprint"], len(data.fingerprints)
    rows = votes.counted() & _marked([name != NO_NAME for name in data.fingerprints], setup)
    seen, _ = renumber((votes.judges().long() * count + setup)[rows])
    return ((seen // count).bincount() > 1).nonzero()[:, 0].tolist()


def judged_apart(data: Dataset, baseline: int) -> list[int]:
    """The ids of the models that were hardly ever judged by any of the baseline's judges."""
    votes, judges = data.as_cast, data.judges
    if votes.judge is None or not 2 <= len(judges) <= LARGEST_PANEL:
        return []
    rows = votes.counted() & _marked([name != NO_NAME for name in judges], votes.judge)
    has_baseline = rows & ((votes.model_a == baseline) | (votes.model_b == baseline))
    is_shared = rows & (sum_by(votes.judge, has_baseline, len(judges)) > 0)[votes.judge]
    if torch.equal(is_shared, rows) or not is_shared.any():
        return []
    shared, whole = (votes.by_model(votes.weights() * mask) for mask in (is_shared, rows))
    return (shared < LEAST_SHARED * whole).nonzero()[:, 0].tolist()


def pooled_people(data: Dataset) -> list[str]:
    """The names of the judges that seem to be people, if other judges have voted too."""
    votes, judges = data.as_cast, data.judges
    if (judge := votes.judge) is None:
        return []

    def having(rows: Tensor) -> set[int]:
        return set(sum_by(judge, rows, len(judges)).nonzero()[:, 0].tolist())

    people = {n for n, name in enumerate(judges) if _PERSON.search(_CAMEL_CASE.sub(" ", name))}
    marks = [name in PEOPLES_FINGERPRINTS for name in data.fingerprints]
    if "judge_fingerprint" in data.columns and any(marks):
        people |= having(_marked(marks, data.columns["judge_fingerprint"]))
    if not people:
        return []
    voted = having(votes.counted())
    return [] if voted <= people else [judges[n] for n in sorted(voted & people)]


def _marked(marks: list[bool], ids: Tensor) -> Tensor:
    """Each vote's mark, from one for each name in a table."""
    return ids.new_tensor(marks, dtype=torch.bool)[ids]
