"""Turns two models' answers to a prompt into what a judge is shown: blinded, and no more."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import cycle, islice

from evenhand._files.answers.measures import measure
from evenhand._files.cells.chats import ASSISTANT, Turn
from evenhand._judges.plan.answer_index import AnswerBank, Prompt
from evenhand._judges.prompt.blinding import Blinder
from evenhand._judges.prompt.template import Material, Shown

# An answer meets many others, and blinding it is the dearest step of planning.
ANSWERS_KEPT_READY = 20_000


@dataclass(frozen=True, slots=True)
class Side:
    """`figures` are what the votes record of the unblinded answer: length, style and numbers."""

    model: str
    sample: str
    shown: Shown
    figures: dict[str, float | None]


@dataclass(frozen=True, slots=True)
class Pair:
    prompt: Prompt
    # What both answers were given: the instructions, the context and the start of the chat.
    shared: Shown
    reference: str
    sides: tuple[Side, Side]

    def material(self, first: Side, second: Side) -> Material:
        return Material(self.shared, self.reference, first.shown, second.shown)


class Pairer:
    def __init__(self, bank: AnswerBank, blinder: Blinder) -> None:
        self._bank, self._blinder = bank, blinder
        self._side = lru_cache(ANSWERS_KEPT_READY)(self._whole_side)
        self._blind_given = lru_cache(ANSWERS_KEPT_READY)(blinder.blind_given)

    def pairs(self, prompt: Prompt, a: str, b: str) -> Iterator[Pair]:
        """The models' samples, first with first and so on; the shorter list starts over."""
        samples = prompt.samples(a), prompt.samples(b)
        for places in islice(zip(*map(cycle, samples), strict=False), max(map(len, samples))):
            (one, one_asked), (other, other_asked) = map(self._side, places)
            question = one.shown.turns[one_asked - 1].text
            same = _common_start(one.shown.turns[:one_asked], other.shown.turns[:other_asked])
            shared = Shown(
                one.shown.system if one.shown.system == other.shown.system else "",
                one.shown.context if one.shown.context == other.shown.context else "",
                one.shown.turns[:same],
            )
            reference = self._blind_given(prompt.reference, question)
            yield Pair(prompt, shared, reference, (_less(one, shared), _less(other, shared)))

    def _whole_side(self, place: int) -> tuple[Side, int]:
        """An answer with all that it was given, and how many of its turns come before its reply."""
        answer = self._bank.answer(place)
        asked = self._bank.prompts[answer.prompt_id].asked
        assert asked, "the bank has checked that each prompt has a text"
        # A row with no prompt takes another's, and then also what it leaves empty beside it.
        given = answer if answer.history else asked
        *earlier, question = given.history

        def blind(text: str) -> str:
            return self._blind_given(text, question.text)

        def blind_reply(turn: Turn) -> Turn:
            if turn.role != ASSISTANT:
                return Turn(turn.role, blind(turn.text))
            return Turn(turn.role, self._blinder.blind(turn.text, answer.model, question.text))

        turns = [Turn(turn.role, blind(turn.text)) for turn in earlier]
        turns += [question, *map(blind_reply, answer.reply)]
        system, context = answer.system or given.system, answer.context or given.context
        shown = Shown(blind(system), blind(context), tuple(turns))
        figures = {**measure(answer.text), **self._bank.numbers_of(place)}
        return Side(answer.model, answer.sample, shown, figures), len(given.history)


def _common_start(one: Sequence[Turn], other: Sequence[Turn]) -> int:
    differing = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _less(side: Side, shared: Shown) -> Side:
    """The side without what is shown once for both."""
    system, context, turns = side.shown
    own = Shown(
        "" if shared.system else system,
        "" if shared.context else context,
        turns[len(shared.turns) :],
    )
    return Side(side.model, side.sample, own, side.figures)
