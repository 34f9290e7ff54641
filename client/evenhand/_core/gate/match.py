"""The part of a fit that a gate looks at."""

import math
from dataclasses import dataclass
from typing import Self

from evenhand._core.gate.boundary import MOSTLY_HEAD_TO_HEAD
from evenhand.v1.results_pb2 import AnchoredModel, FitSummary, GateEvidence, Standing

# A raw rate is plainly below the bar at this many standard errors.
PLAINLY = 3
# A share of votes above this is all of them, but for rounding.
ALL_BUT_ROUNDING = 0.9999


@dataclass(frozen=True)
class Match:
    """The candidate and the baseline on one leaderboard."""

    board: FitSummary
    candidate: Standing
    baseline: Standing
    evidence: GateEvidence
    baseline_evidence: GateEvidence
    # In a fit with gold, the same two's rows of `anchoring`.
    anchored: tuple[AnchoredModel, ...]

    @classmethod
    def on(cls, board: FitSummary, candidate: str, baseline: str) -> Self:
        """A model that the board lacks, as a category's may, gets an empty row."""
        rows = {row.model: row for row in board.leaderboard}
        evidence = {each.model: each for each in board.gate_evidence}
        anchored = {each.model: each for each in board.anchoring.models}
        return cls(
            board,
            rows.get(candidate, Standing(model=candidate)),
            rows.get(baseline, Standing(model=baseline)),
            evidence.get(candidate, GateEvidence()),
            evidence.get(baseline, GateEvidence()),
            tuple(anchored[name] for name in (candidate, baseline) if name in anchored),
        )

    @property
    def is_indirect(self) -> bool:
        return self.evidence.head_to_head_share < MOSTLY_HEAD_TO_HEAD

    @property
    def prompts(self) -> int:
        """Those of the side with fewer. With gold, only the labelled ones count."""
        labelled = (each.labelled_prompts for each in self.anchored)
        return min(self.candidate.prompts, self.baseline.prompts, *labelled)

    @property
    def raw_rate(self) -> float | None:
        """The candidate's mean outcome against the baseline or, failing that, against all."""
        if self.evidence.HasField("raw_head_to_head"):
            return self.evidence.raw_head_to_head
        return self.candidate.raw_win_rate if self.candidate.HasField("vs_baseline") else None

    @property
    def raw_votes(self) -> int | None:
        """The votes between the two, or None where the fit did not count them."""
        evidence = self.evidence
        if evidence.model and not evidence.HasField("raw_head_to_head"):
            return 0
        return evidence.head_to_head_votes or None

    @property
    def met_others(self) -> bool:
        return bool(self.evidence.model) and self.evidence.head_to_head_share < ALL_BUT_ROUNDING

    @property
    def is_provisional(self) -> bool:
        return self.candidate.provisional or self.baseline.provisional

    def is_plainly_below(self, bar: float) -> bool:
        """Whether the raw votes against the baseline leave no doubt, at one vote a prompt."""
        if self.anchored:  # Too few labels must not hide what judges or people plainly see.
            row = self.anchored[0]
            if row.judges.HasField("high") and row.judges.high < bar:
                return True
            return row.HasField("people") and _is_far_below(row.people.estimate, bar, self.prompts)
        prompts = self.prompts * self.evidence.head_to_head_share
        return _is_far_below(self.evidence.raw_head_to_head, bar, prompts)


def _is_far_below(rate: float, bar: float, prompts: float) -> bool:
    return (bar - rate) * math.sqrt(prompts / (bar * (1 - bar))) > PLAINLY
