"""Cross-checks of how a judge's taste for length and layout is modelled."""

import math
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from evenhand._core.gate.codes import Code
from evenhand._core.votes.controls import STYLE_COLUMNS, STYLES
from evenhand_server.analysis.checks.declare import cross_check
from evenhand_server.analysis.checks.readings import Readings
from evenhand_server.analysis.checks.view import View
from evenhand_server.analysis.controls import control_columns
from evenhand_server.stats.model import controls
from evenhand_server.stats.panel.subsets import own_slopes
from evenhand_server.stats.solve.fit import Fitted

# The tight cap, in lengths of the shorter answer.
TIGHT_CAP = 2
# Past this ratio of lengths, one answer is probably broken, so length excuses less and less.
LARGEST_FAIR_RATIO = 3
# The gaps over which a bonus for being longer may build up, as shares of the typical gap.
STEP_WIDTHS = (0.25, 1.0)

_LIKE_LENGTHS = (
    "the result depends on how length is adjusted for, so read the candidate's longest and "
    "shortest answers, or add votes on answers of similar length"
)


@cross_check(
    "linear length",
    Code.LENGTH_SHAPE,
    phrase="with a linear, uncapped length adjustment",
    remedy=_LIKE_LENGTHS,
)
def linear_length(view: View) -> Iterator[Readings]:
    if _controls_length(view) and view.task.length_shape != "linear":
        yield from _with_length(view, control_columns(view.data, ["length"], "linear")[1][0])


@cross_check(
    "capped length",
    Code.LENGTH_SHAPE,
    phrase="with the length adjustment capped for blank and extremely long answers",
    remedy=_LIKE_LENGTHS,
)
def capped_length(view: View) -> Iterator[Readings]:
    if _controls_length(view) and view.task.length_shape != "capped":
        yield from _with_length(view, control_columns(view.data, ["length"], "capped")[1][0])


@cross_check(
    "tightly capped length",
    Code.LENGTH_SHAPE,
    phrase="with a smaller length adjustment for very short answers",
    remedy=_LIKE_LENGTHS,
)
def tightly_capped_length(view: View) -> Iterator[Readings]:
    if _controls_length(view) and (shorter := view.data.shorter_length()) is not None:
        cap = shorter.mul_(TIGHT_CAP)
        yield from _with_length(view, _delta(view).minimum(cap).clamp_(min=cap.neg_()))


@cross_check(
    "length ratio",
    Code.LENGTH_SHAPE,
    phrase="with the length adjustment based on the ratio of the two lengths",
    remedy=_LIKE_LENGTHS,
)
def length_ratio(view: View) -> Iterator[Readings]:
    if _controls_length(view) and (ratio := _longer_over_shorter(view)) is not None:
        delta = _delta(view)
        fading = (math.log(LARGEST_FAIR_RATIO) * LARGEST_FAIR_RATIO) / ratio
        log_ratio = ratio.log_()
        # The two curves cross at the largest fair ratio.
        yield from _with_length(view, log_ratio.minimum(fading).copysign_(delta))
        # For a judge that goes by the ratio however large it is, fading would leave a bias in.
        if (log_ratio > fading).any():
            yield from _with_length(view, log_ratio.copysign_(delta))


@cross_check(
    "longer by any amount",
    Code.LENGTH_SHAPE,
    phrase="with a bonus for the longer answer, however small the gap, also removed",
    remedy=_LIKE_LENGTHS,
)
def longer_by_any_amount(view: View) -> Iterator[Readings]:
    """For a judge whose taste for length levels off, which every smooth shape underrates."""
    if not _controls_length(view):
        return
    gap = _delta(view)
    if (ratio := _longer_over_shorter(view)) is not None:
        gap = ratio.log_().copysign_(gap)
    if typical_gap := controls.median_length(view.data.votes, gap):
        columns = torch.cat([view.columns, gap.expand(len(STEP_WIDTHS), -1)])
        steps = columns[len(view.columns) :]
        for step, width in zip(steps, STEP_WIDTHS, strict=True):
            step.div_(width * typical_gap).tanh_()
        fitted = view.refit(columns=columns)
        found = view.readings_of(fitted)
        yield _weak_unless_lower(found)
        yield from _with_own_slopes(view, fitted, found, steps[0])


@cross_check(
    "own taste for length",
    Code.LENGTH_SHAPE,
    phrase="with length bias measured on each model's own votes",
    remedy=_LIKE_LENGTHS,
)
def own_taste_for_length(view: View) -> Iterator[Readings]:
    if _controls_length(view):
        column = view.columns[view.terms.index("length")]
        yield from _with_own_slopes(view, view.fitted, view.plain, column)


@cross_check(
    "style",
    Code.STYLE,
    phrase="with the bias for headers, lists and bold text also removed",
    remedy="its lead may come from its formatting; fit with --control length,style",
)
def style(view: View) -> Iterator[Readings]:
    has_counts = {*STYLE_COLUMNS} <= view.data.columns.keys() and not view.data.is_mechanical
    if has_counts and "length" in view.terms and STYLES[0] not in view.terms:
        columns = view.data.zero_mechanical(control_columns(view.data, ["style"])[1])
        if columns.any():
            yield from _with_more_controls(view, columns)


@cross_check(
    "scorer as a judge",
    Code.UNKNOWN_SCORER,
    phrase="if the scorer favours long answers, as a judge would",
    remedy="if the scorer is plain code that asks no model, use --allow UNKNOWN_SCORER",
)
def scorer_as_a_judge(view: View) -> Iterator[Readings]:
    data = view.data
    is_removed = data.is_mechanical and "length" in view.terms
    if {"mechanical_assumed", "length_a"} <= data.columns.keys() and not is_removed:
        delta = (data.columns["length_a"] - data.columns["length_b"]).mul_(
            data.columns["mechanical_assumed"]
        )
        if delta.any():
            median = controls.median_length(data.votes, delta)
            column = controls.capped_length(delta, data.shorter_length(), median)
            yield from _with_more_controls(view, column[None])


def _with_more_controls(view: View, columns: Tensor) -> Iterator[Readings]:
    """The readings with these columns beside the fit's own. Only a fall blocks a pass."""
    fitted = view.refit(columns=torch.cat([view.columns, columns]))
    found = view.readings_of(fitted)
    yield _weak_unless_lower(found)
    by_judge = fitted.parameters[fitted.design.num_models :].view(fitted.design.num_sections, -1)
    joint_effect = by_judge[:, len(view.columns) :].mean(0) @ columns
    yield from map(_weak_unless_lower, _with_own_slopes(view, fitted, found, joint_effect))


def _weak_unless_lower(found: Readings) -> Readings:
    """Readings with added controls, which must clear the bar if they lower the model's lead.

    A control can be hard to tell from a model's merit, as when its answers are always the shorter.
    That widens the interval, but it raises no doubt unless the lead falls.
    """
    return replace(found, share=0.0, leniency=0.0)


def _controls_length(view: View) -> bool:
    return "length" in view.terms and bool(_delta(view).any())


def _delta(view: View) -> Tensor:
    delta = view.data.length_difference
    assert delta is not None, "length is a control"
    return delta


def _longer_over_shorter(view: View) -> Tensor | None:
    """The ratio of each vote's two lengths, as a new tensor, if they are known.

    1 is added to both, so that a blank answer has a ratio too.
    """
    if (shorter := view.data.shorter_length()) is None:
        return None
    return _delta(view).abs().div_(shorter.add_(1)).add_(1)


def _with_length(view: View, column: Tensor) -> Iterator[Readings]:
    """The readings with `column` in place of the fit's own length column."""
    place = view.terms.index("length")
    if torch.equal(column, view.columns[place]):
        yield view.plain
        return
    columns = column[None]  # The usual case needs no copy.
    if len(view.terms) > 1:
        columns = view.columns.clone()
        columns[place] = column
    fitted = view.refit(columns=columns)
    yield (found := view.readings_of(fitted))
    yield from _with_own_slopes(view, fitted, found, column)


def _with_own_slopes(
    view: View, fitted: Fitted, found: Readings, column: Tensor
) -> Iterator[Readings]:
    """The readings `found` in a fit, once each model has its own coefficient for `column`.

    Other models' votes, perhaps on other kinds of prompts, may show a weaker bias.
    """
    if fitted.rated.sum() > 2:
        shift, widening = own_slopes(fitted, fitted.in_design_order(column))
        # The votes between the two have moved the model's own shift already.
        gap = found.gap + shift - (1 - view.direct_share) * shift[view.baseline]
        applies = found.applies & ~view.is_one_sided
        yield replace(found, applies=applies, gap=gap, error=found.error * widening, share=0.0)
