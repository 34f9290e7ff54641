"""The cross-check of votes on which the judge gave no verdict."""

from collections.abc import Iterator
from dataclasses import replace

from torch import Tensor

from evenhand._core.gate.codes import Code
from evenhand_server.analysis.checks.declare import cross_check
from evenhand_server.analysis.checks.readings import Readings
from evenhand_server.analysis.checks.scores import only_scores
from evenhand_server.analysis.checks.view import View
from evenhand_server.stats.intervals.student import Z
from evenhand_server.stats.panel.subsets import LEAST_RATE
from evenhand_server.stats.tensors import ratio


@cross_check(
    "abstentions as losses",
    Code.LOW_COVERAGE,
    phrase="if the abstentions are counted against it",
    remedy="find out why the judge or a model gave nothing, and run those prompts again",
    needs_cast_votes=True,
)
def abstentions_as_losses(view: View) -> Iterator[Readings]:
    if not view.data.votes.has_abstentions:
        return
    share = view.data.coverage.abstention_share * ~only_scores(view.data)
    wins = ratio(view.fitted.objective.structure.pair_counts.wins, view.appearances, 0.5)
    # Where it is compared through others, the baseline's abstentions may hide the baseline's wins.
    fall = _fall(wins, share) + view.is_indirect * _fall(1 - wins, share)[view.baseline]
    # A few abstentions are lost in the interval's width. Past that, they are the main doubt.
    yield replace(view.shifted(-fall, fall > 0), share=0.0, leniency=Z)


def _fall(rate: Tensor, lost_share: Tensor) -> Tensor:
    """How far a win rate's log-odds fall when this share of all votes are added as losses."""
    return rate.logit(LEAST_RATE) - (rate * (1 - lost_share)).logit(LEAST_RATE)
