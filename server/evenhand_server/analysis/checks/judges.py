"""Cross-checks of whether a lead rests on one judge, or on a few of the people who labelled."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from evenhand._core.gate.codes import Code
from evenhand._core.votes.columns import LARGEST_PANEL
from evenhand_server.analysis.checks.declare import cross_check
from evenhand_server.analysis.checks.readings import Readings
from evenhand_server.analysis.checks.view import View
from evenhand_server.analysis.controls import control_columns
from evenhand_server.analysis.kin_by_name import families_by_name
from evenhand_server.stats.panel.subsets import shift_of
from evenhand_server.stats.tensors import ratio

# Judges times votes. Past this, a refit without each judge takes too long, and a formula serves.
MOST_REFITTED = 1_000_000


@cross_check(
    "without each judge",
    Code.ONE_JUDGE,
    phrase="without the judge {}",
    remedy="run `evenhand audit` to see whether that judge favours it, or add another judge",
)
def without_each_judge(view: View) -> Iterator[Readings]:
    if not _is_panel(view):
        return
    votes, models, judges = view.fitted.design.votes, len(view.data.models), len(view.data.judges)
    first = votes.judges().long() * models
    by_judge = view.by_vote.by(first + votes.model_a, judges * models)
    by_judge = by_judge.plus(view.by_vote.by(first + votes.model_b, judges * models).turned())
    every = torch.arange(models, device=first.device)
    whole = by_judge.by(every.repeat(judges), models)
    has_voted = by_judge.weight.view(judges, models) > 0
    for judge, name in enumerate(view.data.judges):
        applies = has_voted[judge] & (has_voted.sum(0) > 1)
        if not applies.any():
            continue
        if judges * len(votes) <= MOST_REFITTED:
            rows = (view.data.votes.judges() != judge).nonzero()[:, 0]
            found = view.refitted(view.data.votes.take(rows), view.columns[:, rows])
        else:
            rest = whole.plus(by_judge.take(every + judge * models), times=-1)
            shift, share = shift_of(rest, rest.weight)[0], ratio(rest.weight, whole.weight)
            # The votes between the two have moved the model's own shift already.
            found = view.shifted(shift - (1 - view.direct_share) * shift[view.baseline], applies)
            found = replace(found, error=found.error / share.sqrt(), share=share)
        # Judges that are only named after their files may be one and the same.
        share_kept = 0.0 if view.data.judges_are_guessed else found.share
        yield replace(found, applies=found.applies & applies, share=share_kept, subject=name)


@cross_check(
    "without its family's judges",
    Code.ONE_JUDGE,
    phrase="without the judges whose names show its own family",
    remedy="give the families with --families, so that their bias is removed",
)
def without_its_familys_judges(view: View) -> Iterator[Readings]:
    """Two judges of one family vouch for each other when only one is left out at a time."""
    for family in families_by_name(view.task, view.data) if _is_panel(view) else ():
        rows = (~family.votes).nonzero()[:, 0]
        if len(family.judges) > 1 and len(rows):
            found = view.refitted(view.data.votes.take(rows), view.columns[:, rows])
            yield replace(found, applies=found.applies & family.models)


@cross_check(
    "each judge's own biases",
    Code.ONE_JUDGE,
    phrase="with each judge's own biases removed",
    remedy="fit with --per-judge, and have the same judges vote on both models",
)
def each_judges_own_biases(view: View) -> Iterator[Readings]:
    if _is_panel(view) and view.terms and not view.per_judge:
        yield view.refitted(per_judge=True)


@cross_check(
    "busy labellers held down",
    Code.ONE_JUDGE,
    phrase="with a cap on how much any one person's labels count",
    remedy="add labels by other people",
)
def busy_labellers_held_down(view: View) -> Iterator[Readings]:
    """With gold, the lead moves and widens as that of the labels alone does once voters count."""
    labels = view.labels
    if labels is None or "voter" not in labels.columns or labels.voter is None:
        return
    columns = control_columns(labels, view.task.controls.names, view.task.length_shape)[1]
    before = view.refitted(labels.as_cast, columns)
    after = view.refitted(replace(labels, caps_voters=True).votes, columns)
    found = view.shifted(after.gap - before.gap, before.applies & after.applies)
    yield replace(found, error=found.error * (after.error / before.error).clamp(min=1))


def _is_panel(view: View) -> bool:
    judge = view.fitted.design.votes.judge
    if judge is None or len(view.data.judges) > LARGEST_PANEL:
        return False
    return bool(judge.min() != judge.max())
