"""Runs every cross-check, and writes what each says of each model into a summary."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from evenhand.v1.results_pb2 import FitSummary, GateEvidence
from evenhand_server.analysis.checks import (  # noqa: F401 (each declares its checks)
    both_bad,
    ground,
    history,
    judges,
    lengths,
    missing,
    scores,
)
from evenhand_server.analysis.checks.declare import CHECKS, Check
from evenhand_server.analysis.checks.readings import THIN_SHARE, Readings
from evenhand_server.analysis.checks.view import View
from evenhand_server.analysis.messages import filler
from evenhand_server.stats.intervals.bounds import Boundary, Interval
from evenhand_server.stats.intervals.student import Z
from evenhand_server.stats.panel.subsets import LEAST_RATE


@dataclass(frozen=True)
class Level:
    """The leaderboard's `vs_baseline` at one of a gate's levels, and the boundary that gave it."""

    boundary: Boundary
    rate: Interval

    @property
    def gap(self) -> Tensor:
        return self.rate.estimate.logit(LEAST_RATE)

    @property
    def reach(self) -> Tensor:
        """How far the interval extends below the estimate, in log-odds."""
        return self.gap - self.rate.low.logit(LEAST_RATE)


class Levels(NamedTuple):
    """For a gate that looks once, and for one that may look at any time."""

    once: Level
    anytime: Level

    @property
    def error(self) -> Tensor:
        """The standard error in log-odds that the lower bound implies."""
        return self.once.reach / Z


class _Placed(NamedTuple):
    """Readings on the leaderboard's scale."""

    readings: Readings
    once: Interval
    anytime: Interval
    is_weak: Tensor


def add_readings(
    summary: FitSummary,
    evidence: Sequence[GateEvidence],
    levels: Levels,
    view: View,
    cast: View | None = None,
    only_changes: bool = False,
) -> None:
    """Adds the readings of the models in `evidence`, and describes their checks in `summary`.

    `cast` is a view of the votes as they were cast, where `view` is of others. With `only_changes`,
    the view's baseline is a stand-in, so readings that stand alone are left out.
    """
    number = {model: n for n, model in enumerate(view.data.models)}
    wanted = {number[each.model]: each for each in evidence if number[each.model] != view.baseline}
    for done, check in enumerate(CHECKS if wanted else []):
        source = cast if cast and check.needs_cast_votes else view
        if not source.plain.applies.any():
            continue
        view.fitted.design.monitor.report("cross-checking", done / len(CHECKS))
        placed = [
            _place(readings, source, levels)
            for readings in check.read(source)
            if readings.applies.any() and not (only_changes and readings.stands_alone)
        ]
        is_used = False
        for each, models in _least_favourable(placed):
            is_used |= _write(check, each, {m: wanted[m] for m in models if m in wanted})
        if is_used and check.description not in summary.cross_checks:
            summary.cross_checks.append(check.description)


def _place(readings: Readings, view: View, levels: Levels) -> _Placed:
    """Moves and widens readings by as much as the leaderboard differs from the view's own fit.

    It differs under gold, a pin, prompt effects or a bootstrap. A cross-check then needs no version
    of its own for each of those.
    """
    plain, main = view.plain, levels.once.gap
    stands_alone = view.is_one_sided | readings.stands_alone
    gap = torch.where(stands_alone, readings.gap, readings.gap + main - plain.gap)

    def interval(level: Level) -> Interval:
        critical, plain_critical = level.boundary(readings.prompts), level.boundary(plain.prompts)
        stretched = readings.error / plain.error * level.reach / plain_critical
        error = torch.where(stands_alone, readings.error, stretched)
        half = error * torch.where(stands_alone, critical, critical.maximum(plain_critical))
        return Interval(gap, error, gap - half, gap + half)

    once, anytime = map(interval, levels)
    is_weak = (main - gap <= readings.leniency * once.standard_error) & (
        readings.share < THIN_SHARE
    )
    never = torch.zeros_like(is_weak)
    return _Placed(readings, once.as_rate(never), anytime.as_rate(never), is_weak)


def _least_favourable(placed: Sequence[_Placed]) -> Iterator[tuple[_Placed, list[int]]]:
    """Each of a check's readings, with the models for which it is the hardest of its kind to pass.

    A strong reading is judged by its lower bound, and a weak one by its upper.
    """
    for is_weak in (False, True) if placed else ():
        bounds = torch.stack([each.once.high if is_weak else each.once.low for each in placed])
        counts = torch.stack([e.readings.applies & (e.is_weak == is_weak) for e in placed])
        least, which = bounds.masked_fill(~counts | bounds.isnan(), torch.inf).min(0)
        for n, each in enumerate(placed):
            if models := (least.isfinite() & (which == n)).nonzero()[:, 0].tolist():
                yield each, models


def _write(check: Check, placed: _Placed, evidence: dict[int, GateEvidence]) -> bool:
    """Adds a reading to each model's evidence. Returns whether there was any."""
    fill_once, fill_anytime = filler(placed.once), filler(placed.anytime)
    name, readings, is_weak = check.description.name, placed.readings, placed.is_weak.tolist()
    for model, each in evidence.items():
        reading = each.readings.add(
            check=name, weak=is_weak[model], subject=readings.subject, is_mean=readings.is_mean
        )
        fill_once(reading.vs_baseline, model)
        fill_anytime(reading.anytime, model)
    return bool(evidence)
