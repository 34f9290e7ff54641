"""A gate's evidence in a pinned fit, whose votes may be only some of those behind its figures."""

from dataclasses import replace

import torch

from evenhand._core.tasks.pins import held_rows
from evenhand.v1.results_pb2 import FitSummary, GateEvidence
from evenhand_server.analysis.checks import history
from evenhand_server.analysis.checks.run import Levels, add_readings
from evenhand_server.analysis.fit.gate_evidence import add_gate_evidence, view_of
from evenhand_server.analysis.fit.solution import Solution

# The cross-checks that are about the votes since a pin, so that today's readings replace its own.
SINCE_THE_PIN = {history.NEWEST_BATCH, history.NOTHING_PINNED}


def add_pinned_evidence(
    summary: FitSummary, earlier: FitSummary, solution: Solution, among: int | None
) -> None:
    """Adds the evidence of every model to a summary whose pinned rows are not yet put back."""
    if levels := add_gate_evidence(summary, solution, solution.data, among):
        _cross_check(summary, earlier, solution, levels)
    held, before = held_rows(earlier), {each.model: each for each in earlier.gate_evidence}
    same_origin = summary.settings.baseline == earlier.settings.baseline in held
    given = {row.model: row.votes for row in summary.leaderboard}
    for evidence in summary.gate_evidence:
        if (row := held.get(evidence.model)) is None:
            continue
        stored = before.get(evidence.model, GateEvidence())
        if same_origin and stored.cross_checked:
            evidence.CopyFrom(_as_pinned(evidence, stored))
        else:
            evidence.unchecked = given[row.model] < row.votes
    used = {reading.check for each in summary.gate_evidence for reading in each.readings}
    undescribed = used - {check.name for check in summary.cross_checks}
    summary.cross_checks.extend(c for c in earlier.cross_checks if c.name in undescribed)


def _cross_check(
    summary: FitSummary, earlier: FitSummary, solution: Solution, levels: Levels
) -> None:
    """Where only the pin links a model to the baseline, the pinned models stand in for that."""
    view, data = view_of(summary, solution, levels), solution.data
    is_linked = dict(zip(data.models, view.plain.applies.tolist(), strict=True))
    held = held_rows(earlier)
    add_readings(summary, [e for e in summary.gate_evidence if is_linked[e.model]], levels, view)
    apart = [e for e in summary.gate_evidence if not is_linked[e.model] and e.model not in held]
    if not apart:
        return
    ids = [view.baseline if model in held else n for n, model in enumerate(data.models)]
    merged_id = torch.tensor(ids, dtype=torch.int32, device=view.columns.device)
    sides = {side: merged_id[data.columns[side]] for side in ("model_a", "model_b")}
    merged = replace(solution, data=replace(data, columns=data.columns | sides))
    add_readings(summary, apart, levels, view_of(summary, merged, levels), only_changes=True)


def _as_pinned(fresh: GateEvidence, stored: GateEvidence) -> GateEvidence:
    """A pinned figure is checked as it was when it was made, and against any votes since."""
    renewed = {each.check for each in fresh.readings} & SINCE_THE_PIN
    evidence = GateEvidence()
    evidence.CopyFrom(stored)
    del evidence.readings[:]
    evidence.readings.extend(each for each in stored.readings if each.check not in renewed)
    evidence.readings.extend(each for each in fresh.readings if each.check in renewed)
    return evidence
