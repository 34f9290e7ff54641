"""The calls of a run in their order: what is asked for, and which calls each pair takes."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from os import PathLike
from typing import Any, Self

from evenhand._core.checks import check_name
from evenhand._core.errors import InputError
from evenhand._core.text import listed
from evenhand._judges.panel.judge import Judge
from evenhand._judges.panel.roster import Roster
from evenhand._judges.plan.answer_index import AnswerBank
from evenhand._judges.plan.calls import Call
from evenhand._judges.plan.pair_order import Deal
from evenhand._judges.plan.pairing import Pair, Pairer
from evenhand._judges.prompt.blinding import Blinder
from evenhand._judges.prompt.template import instructions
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
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """From those of a function's arguments that are fields here."""
        return cls(**{f.name: arguments[f.name] for f in fields(cls) if f.name in arguments})


@dataclass(frozen=True, slots=True)
class Meeting:
    """Two models on one prompt: every sample, judge and order. It is judged whole or not at all."""

    calls: list[Call]
    # The judges that are not asked, once for each call that this spares.
    skipped: list[str]


class Schedule:
    """Iterates over the meetings, making each only when it is reached."""

    def __init__(self, bank: AnswerBank, roster: Roster, rubric: str, options: RunOptions) -> None:
        self.bank, self._roster, self._options = bank, roster, options
        self.fingerprints = {
            j.name: j._fingerprint(instructions(rubric, j.structured)) for j in roster.judges
        }
        self.frame = instructions(rubric)
        self._frame_tokens = estimate_tokens(self.frame)
        self._family = roster.families_of_models(bank.models)
        self._pairer = Pairer(bank, Blinder(bank.models, filter(None, self._family.values())))
        self._check_options()
        prompts = list(bank.prompts.values())
        self._deal = Deal(prompts, options.baseline, options.pairs_per_prompt, options.seed)
        self.meetings = len(self._deal)
        # Each further sample adds to this.
        self.fewest_calls = self.meetings * ORDERS * len(roster.judges)
        is_capped = options.max_cost is not None or options.candidate is not None
        most = min(
            self.fewest_calls,
            options.max_calls if options.max_calls is not None else self.fewest_calls,
        )
        if most > MOST_CALLS and not is_capped:
            raise InputError(
                f"{most:,} calls are over the limit of {MOST_CALLS:,}; use a baseline, "
                "pairs_per_prompt or max_calls",
                "LIMIT_EXCEEDED",
            )

    def __iter__(self) -> Iterator[Meeting]:
        for dealt in self._deal:
            meeting = Meeting([], [])
            for pair in self._pairer.pairs(*dealt):
                self._add_calls(meeting, pair)
            yield meeting

    def _add_calls(self, meeting: Meeting, pair: Pair) -> None:
        orders = [(a, b, pair.material(a, b).key()) for a, b in (pair.sides, pair.sides[::-1])]
        tokens = self._frame_tokens + sum(map(estimate_tokens, pair.material(*pair.sides).texts))
        for judge in self._roster.judges:
            if self._skips(judge, pair):
                meeting.skipped.extend([judge.name] * ORDERS)
                continue
            for first, second, shown in orders:
                key = f"{self.fingerprints[judge.name]}:{shown}"
                meeting.calls.append(Call(judge, pair, first, second, key, tokens))

    def _skips(self, judge: Judge, pair: Pair) -> bool:
        own = self._roster.family(judge)
        kin = [own is not None and self._family[side.model] == own for side in pair.sides]
        return self._options.skip_conflicted and kin[0] != kin[1]

    def _check_options(self) -> None:
        options, models = self._options, self.bank.models
        most = options.pairs_per_prompt
        if most is not None and not (isinstance(most, int) and most >= 1):
            raise InputError(f"pairs_per_prompt is {most}; it must be a whole number from 1 up")
        for option, name in (("baseline", options.baseline), ("candidate", options.candidate)):
            if name is not None:
                check_name(option, name, models, "answers")
        if options.candidate is not None:
            if others := set(models) - {options.candidate, options.baseline}:
                log.info(
                    "Only the candidate meets the baseline; left out: %s", listed(sorted(others))
                )
            for prompt in self.bank.prompts.values():
                prompt.places = {m: place for m, place in prompt.places.items() if m not in others}
