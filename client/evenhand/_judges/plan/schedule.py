"""A run's options, and the matchups that they call for, in order."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import product
from os import PathLike
from typing import Any, Self

from evenhand._core.checks import check_name
from evenhand._core.errors import InputError
from evenhand._core.text import listed
from evenhand._judges.panel.judge import Judge
from evenhand._judges.panel.roster import Roster
from evenhand._judges.plan.answer_index import AnswerIndex
from evenhand._judges.plan.calls import JudgeCall
from evenhand._judges.plan.pair_order import PairOrder
from evenhand._judges.plan.pairing import Pair, PairBuilder
from evenhand._judges.prompt.blinding import Blinder
from evenhand._judges.prompt.template import Rubric, instructions
from evenhand._judges.prompt.token_counts import estimate_tokens

log = logging.getLogger("evenhand")
MOST_CALLS = 2_000_000
ORDERS = 2


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The arguments of `Panel.judge`, which describes them."""

    output: str | PathLike[str] | None = None
    columns: Mapping[str, str] | None = None
    baseline: str | None = None
    candidate: str | None = None
    skip_conflicted: bool = False
    retry_unreadable: bool = False
    strip_thinking: bool = False
    pairs_per_prompt: int | None = None
    max_calls: int | None = None
    max_cost: float | None = None
    seed: int = 0

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """Takes the fields from a function's arguments, and ignores the other arguments."""
        return cls(**{f.name: arguments[f.name] for f in fields(cls) if f.name in arguments})


@dataclass(frozen=True, slots=True)
class Matchup:
    """Two models on one prompt, with a call for every sample, rubric, judge and order.

    A matchup is judged in full or not at all.
    """

    calls: list[JudgeCall]
    # The name of a conflicted judge, once for each call that is skipped.
    skipped: list[str]


class Schedule:
    """Iterates over the matchups, building each lazily. `matchups` is how many there are."""

    def __init__(
        self, answers: AnswerIndex, roster: Roster, rubrics: Sequence[Rubric], options: RunOptions
    ) -> None:
        self.answers, self._roster, self._options = answers, roster, options
        self.rubrics = rubrics
        # By the judge's name and the rubric.
        self.fingerprints = {
            (judge.name, rubric): judge._fingerprint(instructions(rubric.text, judge.structured))
            for judge in roster.judges
            for rubric in rubrics
        }
        self._rubric_tokens = {each: estimate_tokens(instructions(each.text)) for each in rubrics}
        self._family = roster.families_of_models(answers.models)
        self._builder = PairBuilder(
            answers, Blinder(answers.models, filter(None, self._family.values()))
        )
        self._check_options()
        if options.candidate is not None:
            self._keep_only(options.candidate, options.baseline)
        prompts = list(answers.prompts.values())
        self._order = PairOrder(prompts, options.baseline, options.pairs_per_prompt, options.seed)
        self.matchups = len(self._order)
        # A lower bound: it counts one sample for each answer.
        self.min_calls = self.matchups * ORDERS * len(roster.judges) * len(rubrics)
        is_capped = options.max_cost is not None or options.candidate is not None
        calls = min(self.min_calls, math.inf if options.max_calls is None else options.max_calls)
        if calls > MOST_CALLS and not is_capped:
            raise InputError(
                f"{calls:,} calls are over the limit of {MOST_CALLS:,}; use a baseline, "
                "pairs_per_prompt or max_calls",
                "LIMIT_EXCEEDED",
            )

    def __iter__(self) -> Iterator[Matchup]:
        for prompt, a, b in self._order:
            matchup = Matchup([], [])
            for pair in self._builder.pairs(prompt, a, b):
                self._add_calls(matchup, pair)
            yield matchup

    def _add_calls(self, matchup: Matchup, pair: Pair) -> None:
        orders = [(a, b, pair.material(a, b).key()) for a, b in (pair.sides, pair.sides[::-1])]
        pair_tokens = sum(map(estimate_tokens, pair.material(*pair.sides).texts))
        for rubric, judge in product(self.rubrics, self._roster.judges):
            if self._skips(judge, pair):
                matchup.skipped.extend([judge.name] * ORDERS)
                continue
            tokens = self._rubric_tokens[rubric] + pair_tokens
            for first, second, material_key in orders:
                key = f"{self.fingerprints[judge.name, rubric]}:{material_key}"
                matchup.calls.append(JudgeCall(judge, pair, first, second, key, tokens, rubric))

    def _skips(self, judge: Judge, pair: Pair) -> bool:
        own = self._roster.family(judge)
        is_own = [own is not None and self._family[side.model] == own for side in pair.sides]
        return self._options.skip_conflicted and is_own[0] != is_own[1]

    def _check_options(self) -> None:
        options, models = self._options, self.answers.models
        most = options.pairs_per_prompt
        if most is not None and not (isinstance(most, int) and most >= 1):
            raise InputError(f"pairs_per_prompt is {most}; it must be a whole number from 1 up")
        for option, name in (("baseline", options.baseline), ("candidate", options.candidate)):
            if name is not None:
                check_name(option, name, models, "answers")

    def _keep_only(self, *models: str | None) -> None:
        if others := set(self.answers.models) - set(models):
            log.info("Only the candidate meets the baseline; left out: %s", listed(sorted(others)))
        for prompt in self.answers.prompts.values():
            prompt.positions = {m: at for m, at in prompt.positions.items() if m in models}
