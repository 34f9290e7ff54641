"""What a gate decided."""

from collections.abc import Sequence
from typing import Literal, TypeVar

from evenhand._api.rows import MessageView, Row
from evenhand._core.errors import GateError
from evenhand._core.gate.codes import CodeName
from evenhand._core.gate.verdict import FAIL, PASS
from evenhand._core.text import printable
from evenhand.v1 import results_pb2 as pb
from evenhand.v1.tasks_pb2 import FitTask

D = TypeVar("D", pb.GateDecision, pb.CategoryDecision)


class _Decided(MessageView[D]):
    decision: Literal["pass", "fail", "inconclusive"]
    reason: str
    vs_baseline: Row[pb.Estimate]
    raw_rate: float | None
    raw_votes: int | None
    provisional: bool

    @property
    def passed(self) -> bool:
        return self.decision == PASS

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return printable(f"<{type(self).__name__} {self.decision.upper()}: {self.reason}>")

    def require(self) -> None:
        """Raises `GateError`, with the reason, unless the decision is a pass."""
        if not self.passed:
            code = "GATE_FAILED" if self.decision == FAIL else "GATE_INCONCLUSIVE"
            raise GateError(f"{self.decision.upper()}: {self.reason}", code)


class CategoryDecision(_Decided[pb.CategoryDecision]):
    """How the candidate fared in one category. It is true only for a pass."""

    category: str


class Decision(_Decided[pb.GateDecision]):
    """Whether a candidate may be released. It is true only for a pass.

    `decision` is "pass", "fail" or "inconclusive", and `reason` says why. It has every field of the
    `GateDecision` message in results.proto, which is its `message`.
    """

    candidate: str
    baseline: str
    explanation: str
    met_others: bool
    at_least: float
    anytime: bool
    category_at_least: float
    prompts_needed: int
    labels_needed: int
    allowed: Sequence[CodeName]
    blocked_by: Sequence[CodeName]
    checks: Sequence[pb.CheckOutcome]
    waivers: Sequence[pb.Waiver]
    best_of: int
    warnings: Sequence[pb.Warning]
    criterion: str
    best: bool
    rules: pb.GateRules
    settings: FitTask
    policy: str
    loosened: Sequence[str]
    left_out: pb.LeftOut

    @property
    def categories(self) -> list[CategoryDecision]:
        return [CategoryDecision(each) for each in self.message.categories]

    @property
    def criteria(self) -> list["Decision"]:
        """With several criteria, the decision on each."""
        return [Decision(each) for each in self.message.criteria]

    @property
    def candidates(self) -> list["Decision"]:
        """With several candidates or a pattern, the decision on each."""
        return [Decision(each) for each in self.message.candidates]
