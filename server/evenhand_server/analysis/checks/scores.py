"""Cross-checks of votes that were made from scores: by how much it won, and where it has none."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from evenhand._core.gate.codes import Code
from evenhand_server.analysis.checks.declare import cross_check
from evenhand_server.analysis.checks.readings import Readings
from evenhand_server.analysis.checks.view import View
from evenhand_server.analysis.dataset import Dataset
from evenhand_server.stats.panel.subsets import Cells
from evenhand_server.stats.tensors import ratio, sum_by

# The baseline's missing scores stop counting in a model's favour once they are on more than this
# share of the prompts, and more than this many times its own. That is an outage, not a weakness.
OUTAGE_SHARE, OUTAGE_RATIO = 0.1, 2

# From a model's score and the baseline's, both between 0 and 1, to an outcome between 0 and 1.
Outcome = Callable[[Tensor, Tensor], Tensor]
_RUN_AGAIN = "find why those scores are missing, and run those prompts again"


@cross_check(
    "mean score",
    Code.MEAN_SCORE,
    phrase="by mean score (where 50% means equal means)",
    remedy="read the prompts on which it loses most",
    needs_cast_votes=True,
)
def mean_score(view: View) -> Iterator[Readings]:
    if scores := _Scores.of(view):
        yield replace(scores.present(_by_difference), stands_alone=True, is_mean=True)


@cross_check(
    "missing scores",
    Code.LOW_COVERAGE,
    phrase="with each missing score counted as the lowest",
    remedy=_RUN_AGAIN,
    needs_cast_votes=True,
)
def missing_scores(view: View) -> Iterator[Readings]:
    if scores := _Scores.of(view):
        before, after = scores.present(_by_order), scores.filled(_by_order)
        found = view.shifted(after.gap - before.gap, after.applies & before.applies)
        yield replace(found, error=found.error * (after.error / before.error).clamp(min=1))


@cross_check(
    "mean with missing scores",
    Code.LOW_COVERAGE,
    phrase="by mean score, with each missing score counted as the lowest",
    remedy=_RUN_AGAIN,
    needs_cast_votes=True,
)
def mean_with_missing_scores(view: View) -> Iterator[Readings]:
    if scores := _Scores.of(view):
        yield replace(scores.filled(_by_difference), stands_alone=True, is_mean=True)


def only_scores(data: Dataset) -> Tensor:
    """A mask of the models whose votes with an outcome all compare scores."""
    if "compared_score_a" not in data.columns:
        return data.abstained.new_zeros(len(data.models))
    is_scored = ~(
        data.columns["compared_score_a"].isnan() & data.columns["compared_score_b"].isnan()
    )
    by_model = data.as_cast.by_model
    return (by_model(is_scored) > 0) & (by_model(~is_scored & ~data.abstained) == 0)


def _by_difference(own: Tensor, baseline: Tensor) -> Tensor:
    return 0.5 + (own - baseline) / 2


def _by_order(own: Tensor, baseline: Tensor) -> Tensor:
    return 0.5 + (own - baseline).sign() / 2


@dataclass(frozen=True)
class _Scores:
    """Each model's mean score on each prompt, scaled so that the observed range is 0 to 1.

    `mean` is over the scores that it has, and NaN with none. `with_missing` counts the others as 0,
    except a grader's failures, and is NaN where there are only those.
    """

    cells: Cells
    baseline: int
    mean: Tensor
    with_missing: Tensor

    @classmethod
    def of(cls, view: View) -> Self | None:
        columns, votes = view.data.columns, view.data.as_cast
        if "compared_score_a" not in columns:
            return None
        has_score = ~(columns["compared_score_a"].isnan() & columns["compared_score_b"].isnan())
        rows = (has_score & (votes.weights() > 0)).nonzero()[:, 0]
        if not len(rows):
            return None

        def both_sides(stem: str) -> Tensor:
            return torch.cat([columns[f"{stem}_{side}"][rows] for side in "ab"])

        cells, score = Cells.of(votes.take(rows)), both_sides("compared_score")
        cell, is_present = torch.cat([cells.of_a, cells.of_b]), ~score.isnan()
        is_due = torch.ones_like(is_present)
        if "grader_failed_a" in columns:
            is_due = is_present | ~both_sides("grader_failed")
        lowest, highest = score[is_present].aminmax()
        total = sum_by(cell, ratio(score - lowest, highest - lowest).nan_to_num(), len(cells))
        mean, with_missing = (total / sum_by(cell, n, len(cells)) for n in (is_present, is_due))
        return cls(cells, view.baseline, mean, with_missing)

    def present(self, outcome: Outcome) -> Readings:
        """The readings of the prompts on which both models have a score."""
        theirs = self._baselines(self.mean, torch.nan)[self.cells.prompt]
        return _readings(self._moments(outcome(self.mean, theirs), ~(self.mean + theirs).isnan()))

    def filled(self, outcome: Outcome) -> Readings:
        """The readings with missing scores as the lowest. They apply where any is missing."""
        cells, own = self.cells, self.with_missing
        by_prompt = self._baselines(own, 0.0)
        theirs = by_prompt[cells.prompt]
        is_due = ~(own + theirs).isnan()
        lacks_theirs = is_due & self._baselines(self.mean, torch.nan)[cells.prompt].isnan()
        absent = self._absent(outcome(torch.zeros_like(by_prompt), by_prompt))
        own_gaps = cells.by_model(is_due & (own != self.mean)) + absent[0]
        their_gaps, prompts = cells.by_model(lacks_theirs), cells.by_model(is_due) + absent[0]
        is_outage = their_gaps > torch.maximum(OUTAGE_SHARE * prompts, OUTAGE_RATIO * own_gaps)
        is_kept = is_due & ~(lacks_theirs & is_outage[cells.model])
        found = _readings(self._moments(outcome(own, theirs), is_kept) + absent)
        return replace(found, applies=found.applies & (own_gaps > 0))

    def _absent(self, outcomes: Tensor) -> Tensor:
        """The moments of each prompt's outcome, over the baseline's prompts that a model lacks.

        A model that was run beside the others owes them all. One that was only ever paired with
        the baseline may have had its own prompts, and owes those that the baseline has alone.
        """
        cells = self.cells
        is_scored = ~self._baselines(self.mean, torch.nan).isnan()
        scored = sum_by(cells.prompt, ~self.mean.isnan(), len(outcomes))
        has_third = is_scored[cells.prompt] & (
            scored[cells.prompt] - (~self.mean.isnan()).double() > 1
        )
        ran_beside = 2 * cells.by_model(has_third) > cells.by_model(torch.ones_like(has_third))

        def lacking(owed: Tensor) -> Tensor:
            total = torch.stack([outcomes[owed].pow(power).sum() for power in range(3)])
            return total[:, None] - self._moments(outcomes[cells.prompt], owed[cells.prompt])

        return torch.where(ran_beside, lacking(is_scored), lacking(is_scored & (scored == 1)))

    def _baselines(self, values: Tensor, otherwise: float) -> Tensor:
        """From a value for each cell, the baseline's on each prompt."""
        cells, is_own = self.cells, self.cells.model == self.baseline
        by_prompt = values.new_full((int(cells.prompt.max()) + 1,), otherwise)
        return by_prompt.index_copy_(0, cells.prompt[is_own], values[is_own])

    def _moments(self, outcomes: Tensor, chosen: Tensor) -> Tensor:
        """As (3, models): the count, sum and sum of squares of the `chosen` cells' outcomes."""
        kept = torch.where(chosen, outcomes, 0.0)
        return torch.stack([self.cells.by_model(part) for part in (chosen, kept, kept.square())])


def _readings(moments: Tensor) -> Readings:
    """Each model's mean outcome over its prompts, in log-odds."""
    prompts, total, squares = moments
    least = 0.5 / (prompts + 1)
    mean = ratio(total, prompts, 0.5)
    variance = ratio(squares - prompts * mean.square(), prompts - 1).clamp(min=0)
    # For outcomes that all agree, the floor is the pull of one prompt that did not.
    error = (variance / prompts).sqrt().maximum(0.5 / prompts)
    rate = mean.clamp(least, 1 - least)
    return Readings(prompts > 1, rate.logit(), error / (rate * (1 - rate)), prompts)
