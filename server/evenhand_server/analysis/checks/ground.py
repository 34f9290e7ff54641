"""Cross-checks of whether the two models met the same opponents and prompts, equally often."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from evenhand._core.gate.codes import Code
from evenhand_server.analysis.checks.declare import cross_check
from evenhand_server.analysis.checks.readings import THIN_SHARE, Readings
from evenhand_server.analysis.checks.view import View
from evenhand_server.analysis.controls import control_columns
from evenhand_server.stats.panel.balance import against_baseline, once_a_pair, shown_first_lead
from evenhand_server.stats.panel.subsets import Cells, Tally
from evenhand_server.stats.tensors import ratio, renumber

# Less unevenness than this moves a rate too little to be worth a second fit: one pair of answers
# weighing this many times another, or a model being shown first in 55% of its votes.
UNEVEN_WEIGHTS = 1.5
UNEVEN_ORDER = 0.1
# Two models with this share of their votes on the same prompts have met the same ground.
SAME_GROUND = 0.9
# Where all models met on the same prompts, the direct votes are few but tell almost as much as all
# do. With an error within this factor of the main fit's, they do not count as thin.
NEARLY_AS_PRECISE = 1.25
# A sum of weights below this is what rounding left of a subtraction.
NO_WEIGHT = 1e-9


@cross_check(
    "head to head",
    Code.UNBALANCED,
    phrase="counting only its votes against the baseline",
    remedy="add votes between the candidate and the baseline",
)
def head_to_head(view: View) -> Iterator[Readings]:
    applies = (view.direct_share > 0) & (view.direct_share < 1 - NO_WEIGHT)
    if not applies.any():
        return
    votes = view.fitted.design.votes
    rows = against_baseline(votes, view.baseline).nonzero()[:, 0]
    cells, every = Cells.of(votes.take(rows)), torch.arange(len(rows), device=rows.device)
    offset = cells.offset(cells.tally(view.by_vote.take(rows), every, every))
    error = cells.error(offset.pulls, offset.prompts).maximum(view.plain.error)
    yield replace(
        view.shifted(offset.shift, applies),
        error=error,
        prompts=offset.prompts,
        share=view.direct_share.masked_fill(error <= NEARLY_AS_PRECISE * view.plain.error, 1),
    )


@cross_check(
    "same prompts",
    Code.UNBALANCED,
    phrase="allowing for the prompts on which only one of the two models was judged",
    remedy="run both models on the same prompts",
)
def same_prompts(view: View) -> Iterator[Readings]:
    """Uses the votes against third models, on the prompts that both models met."""
    votes = view.fitted.design.votes
    if votes.prompt is None or view.fitted.rated.sum() < 3:
        return
    cells, own, baselines = _against_third_models(view)
    theirs = cells.offset(baselines)
    direct = view.direct_share * view.appearances
    baseline_share = ratio(theirs.weight, view.appearances[view.baseline] - direct, 1.0)
    is_direct = view.direct_share >= THIN_SHARE

    # It met the baseline itself, but perhaps only where the baseline is weak against everyone.
    skipped = is_direct & (theirs.prompts > 1) & (baseline_share < SAME_GROUND)
    error = torch.hypot(view.plain.error, cells.error(theirs.pulls, theirs.prompts))
    yield replace(view.shifted(theirs.shift, skipped), error=error, share=0.0)

    # It is compared through others, and easier prompts for either would look like merit.
    is_shared = (own.weight > NO_WEIGHT) & (baselines.weight > NO_WEIGHT)
    ours, theirs = (cells.offset(Tally(*(x * is_shared for x in t))) for t in (own, baselines))
    own_share = ratio(ours.weight, view.appearances - direct)
    differs = (ours.prompts > 1) & (own_share.minimum(baseline_share) < SAME_GROUND)
    yield replace(
        view.shifted(ours.shift - theirs.shift, differs & ~is_direct),
        error=cells.error(ours.pulls - theirs.pulls, ours.prompts).maximum(view.plain.error),
        prompts=ours.prompts,
        share=ratio(ours.weight, view.appearances),
    )


@cross_check(
    "same opponents",
    Code.UNBALANCED,
    phrase="counting only votes in which both models faced the same opponent on the same prompt",
    remedy="run both models against the same opponents on the same prompts",
)
def same_opponents(view: View) -> Iterator[Readings]:
    """A prompt may be easy only against one opponent, which votes against others would hide."""
    votes = view.fitted.design.votes
    if votes.prompt is None or view.fitted.rated.sum() < 3:
        return
    cells, own, baselines = _in_shared_meetings(view)
    ours, theirs = cells.offset(own), cells.offset(baselines)
    share, direct = ratio(ours.weight, view.appearances), view.direct_share * view.appearances
    baseline_share = ratio(theirs.weight, view.appearances[view.baseline] - direct, 1.0)
    # In an arena such meetings are few, and happen by chance.
    applies = (share >= THIN_SHARE) & (ours.prompts > 1) & (view.direct_share < THIN_SHARE)
    differs = ratio(ours.weight, view.appearances - direct).minimum(baseline_share) < SAME_GROUND
    yield replace(
        view.shifted(ours.shift - theirs.shift, applies & differs),
        error=cells.error(ours.pulls - theirs.pulls, ours.prompts).maximum(view.plain.error),
        prompts=ours.prompts,
        share=share,
    )


def _in_shared_meetings(view: View) -> tuple[Cells, Tally, Tally]:
    """Each cell's tally and the baseline's, against the opponents that both met on its prompt."""
    cells, by_vote = view.on_baselines_prompts
    votes, baseline = cells.votes, view.baseline
    assert votes.prompt is not None
    first = votes.prompt.long() * votes.num_models
    # A meeting is a prompt and an opponent. These are the meetings of each vote's A, and its B.
    as_a, as_b = first + votes.model_b, first + votes.model_a
    is_a, is_b = votes.model_a == baseline, votes.model_b == baseline
    met, meeting = renumber(torch.cat([as_a[is_a], as_b[is_b]]))
    sides = by_vote.take(is_a.nonzero()[:, 0]), by_vote.take(is_b.nonzero()[:, 0]).turned()
    by_meeting = Tally(*map(torch.cat, zip(*sides, strict=True))).by(meeting, len(met))

    keys = torch.stack([as_a, as_b])
    place = torch.searchsorted(met, keys).clamp_(max=len(met) - 1)
    is_shared = (met[place] == keys) & ~(is_a | is_b)
    own = cells.tally(by_vote, *(side.nonzero()[:, 0] for side in is_shared))
    # However often a model had a meeting, the baseline's votes there count for it once.
    cell = torch.stack([cells.of_a, cells.of_b])[is_shared].long()
    pairs = torch.unique(cell * len(met) + place[is_shared])
    return cells, own, by_meeting.take(pairs % len(met)).by(pairs // len(met), len(cells))


def _against_third_models(view: View) -> tuple[Cells, Tally, Tally]:
    """The cells on the baseline's prompts. For each, its model's tally and the baseline's there.

    The votes between the two are left out of both.
    """
    cells, by_vote = view.on_baselines_prompts
    votes, baseline = cells.votes, view.baseline
    has_baseline = (votes.model_a == baseline) | (votes.model_b == baseline)
    direct_rows, other_rows = (mask.nonzero()[:, 0] for mask in (has_baseline, ~has_baseline))
    direct = cells.tally(by_vote, direct_rows, direct_rows)
    own_cells = (cells.model == baseline).nonzero()[:, 0]
    by_prompt = direct.take(own_cells).by(cells.prompt[own_cells], votes.num_prompts)
    baselines = by_prompt.take(cells.prompt).plus(direct.turned(), times=-1)
    is_left = baselines.weight > NO_WEIGHT
    baselines = Tally(*(part * is_left for part in baselines))
    return cells, cells.tally(by_vote, other_rows, other_rows), baselines


@cross_check(
    "balanced",
    Code.UNBALANCED,
    phrase="with each pair of answers counted once and position bias removed",
    remedy="judge every pair equally often, and in both orders",
)
def balanced(view: View) -> Iterator[Readings]:
    data, votes, columns = view.data, view.data.votes, view.columns
    if votes.prompt is not None:
        factor = once_a_pair(data.as_cast)
        least, most = (factor if votes.all_count else factor[votes.counted()]).aminmax()
        if most > UNEVEN_WEIGHTS * least:
            # The total weight stays, so that the ridge and the floors mean what they did.
            counted = votes.counted_weights()
            factor *= counted.sum() / (counted @ factor)
            votes = replace(votes, weight=votes.weights() * factor)
    lead = shown_first_lead(data.votes, data.columns.get("order_known")).abs()
    # Where every model keeps to one side, position cannot be told from the models.
    if "position" not in view.terms and (lead < 1).any() and lead.max() > UNEVEN_ORDER:
        columns = torch.cat([columns, control_columns(data, ["position"])[1]])
    elif votes is data.votes:
        return
    yield replace(view.refitted(votes, columns), share=1.0)


@cross_check(
    "repeats counted once",
    Code.REPEATED_VOTES,
    phrase="with repeated votes on the same pair of answers counted once",
    remedy="add a prompt_id column to the votes",
    needs_cast_votes=True,
)
def repeats_counted_once(view: View) -> Iterator[Readings]:
    repeats = view.data.repeats.clamp(min=view.data.batch_copies)
    repeats = repeats.maximum(torch.where(view.is_indirect, repeats[view.baseline], 1.0))
    if (repeats > 1).any():
        plain = view.plain
        yield replace(
            plain, applies=plain.applies & (repeats > 1), error=plain.error * repeats.sqrt()
        )
