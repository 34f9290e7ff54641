"""The cross-check of ties in which both answers were called bad."""

from collections.abc import Iterator
from dataclasses import replace

from evenhand._core.gate.codes import Code
from evenhand_server.analysis.checks.declare import cross_check
from evenhand_server.analysis.checks.readings import Readings
from evenhand_server.analysis.checks.view import View
from evenhand_server.stats.intervals.student import Z
from evenhand_server.stats.panel.subsets import LEAST_RATE
from evenhand_server.stats.tensors import ratio


@cross_check(
    "both bad as losses",
    Code.UNBALANCED,
    phrase="with each both-bad verdict against other models counted as a loss",
    remedy="read those answers, and add votes between the candidate and the baseline",
    needs_cast_votes=True,
)
def both_bad_as_losses(view: View) -> Iterator[Readings]:
    """A bad answer earns half a win in such a tie, which flatters the model that draws more."""
    columns, votes, baseline = view.data.columns, view.data.votes, view.baseline
    if "both_bad" not in columns:
        return
    weight = votes.weights() * votes.counted()
    # Between the two, the verdict counts against both alike.
    direct = (votes.model_a == baseline) | (votes.model_b == baseline)
    recorded = weight * ~columns["both_bad_unknown"] if "both_bad_unknown" in columns else weight
    bad = recorded * columns["both_bad"]
    own = ratio(votes.by_model(bad * ~direct), votes.by_model(recorded * ~direct))
    seen, called = votes.by_model(recorded * direct), votes.by_model(bad * direct)
    seen_elsewhere = seen[baseline] - seen
    theirs = ratio(called[baseline] - called, seen_elsewhere)
    excess = (own - theirs) * (1 - view.direct_share)
    wins = ratio(view.fitted.objective.structure.pair_counts.wins, view.appearances, 0.5)
    fall = wins.logit(LEAST_RATE) - (wins - excess / 2).logit(LEAST_RATE)
    # A small excess is chance, and is lost in the interval's width.
    yield replace(view.shifted(-fall, (excess > 0) & (seen_elsewhere > 0)), share=0.0, leniency=Z)
