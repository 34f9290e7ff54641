"""Cross-checks of whether a model's earlier votes hide what its later ones say."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from evenhand._core.gate.codes import Code
from evenhand_server.analysis.checks.declare import cross_check
from evenhand_server.analysis.checks.readings import Readings
from evenhand_server.analysis.checks.view import View
from evenhand_server.analysis.dataset import BATCH
from evenhand_server.stats.panel.subsets import Cells
from evenhand_server.stats.tensors import ratio, renumber, sum_by

NEWEST_BATCH, NOTHING_PINNED = "newest batch", "nothing pinned"
# The newest batch is read alone, and with enough batches before it to make these shares of the
# model's votes. Otherwise a small batch added last would hide a large bad one.
WINDOWS = (0.0, 0.1, 0.3)
# A board is gated again and again, so a fall must be plain before the newest votes must pass alone.
NEWEST_LENIENCY = 3


@cross_check(
    NEWEST_BATCH,
    Code.NEWEST_BATCH,
    phrase="in its newest votes alone",
    remedy="if the model has changed, give each version its own name",
    needs_cast_votes=True,
)
def newest_batch(view: View) -> Iterator[Readings]:
    if BATCH not in view.data.columns:
        return
    votes, later = view.fitted.design.votes, _share_in_later_batches(view)
    for window in WINDOWS:
        in_window = later <= window
        rows = in_window.any(0).nonzero()[:, 0]
        cells = Cells.of(votes.take(rows))
        as_a, as_b = (side[rows].nonzero()[:, 0] for side in in_window)
        offset = cells.offset(cells.tally(view.by_vote.take(rows), as_a, as_b))
        is_a_part = ratio(offset.weight, view.appearances) < 1 - 1e-9
        yield replace(
            view.shifted(offset.shift, is_a_part & (offset.prompts > 1)),
            error=cells.error(offset.pulls, offset.prompts).maximum(view.plain.error),
            prompts=offset.prompts,
            share=0.0,
            leniency=NEWEST_LENIENCY,
            stands_alone=view.is_pinned,
        )


def _share_in_later_batches(view: View) -> torch.Tensor:
    """As (2, votes): for A and for B, the share of that model's votes that later batches hold."""
    votes, batch = view.fitted.design.votes, view.fitted.in_design_order(view.data.columns[BATCH])
    batches = int(batch.max()) + 1
    keys = torch.cat([side.long() * batches + batch for side in (votes.model_a, votes.model_b)])
    # The keys are sorted by model and then by batch, so each model's batches are one run.
    distinct, place = renumber(keys)
    model = distinct // batches
    running = sum_by(place, votes.weights().repeat(2), len(distinct)).cumsum(0)
    at_end = torch.zeros_like(view.appearances).scatter_reduce_(0, model, running, "amax")
    return ratio(at_end[model] - running, view.appearances[model])[place].view(2, -1)


@cross_check(
    NOTHING_PINNED,
    Code.DRIFT,
    phrase="with no model's score pinned",
    remedy="fit without the pin",
)
def nothing_pinned(view: View) -> Iterator[Readings]:
    if view.is_pinned:
        plain = view.plain
        # The pin is there to lend its votes, so these alone need not be enough.
        applies = plain.applies & ~(view.is_one_sided & (plain.gap > 0))
        yield replace(plain, applies=applies, share=0.0, stands_alone=True)
