"""One request to one judge, and the vote made from its reply."""

from dataclasses import dataclass
from typing import Any

from evenhand._judges.panel.judge import Judge
from evenhand._judges.plan.pairing import Pair, Side
from evenhand._judges.prompt.template import Material, Rubric
from evenhand._judges.prompt.verdicts import Reading, Reply


@dataclass(frozen=True, slots=True)
class JudgeCall:
    """`key` is the cache key, as "fingerprint:material". `tokens` estimates the prompt's length."""

    judge: Judge
    pair: Pair
    first: Side
    second: Side
    key: str
    tokens: int
    rubric: Rubric

    @property
    def material(self) -> Material:
        return self.pair.material(self.first, self.second)

    @property
    def fingerprint(self) -> str:
        return self.key.partition(":")[0]

    def vote(self, reply: Reply, reading: Reading) -> dict[str, Any]:
        """The call's row in a votes file."""
        vote: dict[str, Any] = {
            "prompt_id": self.pair.prompt.id,
            "model_a": self.first.model,
            "model_b": self.second.model,
            "judge": self.judge.name,
            "outcome": reading.outcome,
        }
        for suffix, side in (("_a", self.first), ("_b", self.second)):
            vote |= {name + suffix: value for name, value in side.measures.items()}
        vote |= {
            "judge_fingerprint": self.fingerprint,
            "prompt_tokens": reply.prompt_tokens,
            "completion_tokens": reply.completion_tokens,
            "abstention_reason": reading.abstention_reason,
            "reason": reading.reason.encode(errors="replace").decode() or None,
        }
        if self.rubric.criterion:
            vote["criterion"] = self.rubric.criterion
        if self.pair.prompt.category:
            vote["category"] = self.pair.prompt.category
        if self.first.sample or self.second.sample:
            vote |= {"sample_a": self.first.sample, "sample_b": self.second.sample}
        return vote
