"""Turns two models' answers to a prompt into the blinded texts that a judge is shown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from evenhand._files.answers.measures import measure
from evenhand._files.cells.chats import ASSISTANT, Turn
from evenhand._judges.plan.answer_index import AnswerIndex, Prompt
from evenhand._judges.prompt.blinding import Blinder
from evenhand._judges.prompt.template import Material, Transcript

# Each answer is in many pairs, and blinding it is the slowest step of planning.
BLINDING_CACHE_SIZE = 20_000


@dataclass(frozen=True, slots=True)
class Side:
    """One answer of a pair. `measures` are its length, style and numbers before blinding."""

    model: str
    sample: str
    shown: Transcript
    measures: dict[str, float | None]


@dataclass(frozen=True, slots=True)
class Pair:
    """Two answers to one prompt, in no particular order."""

    prompt: Prompt
    # What both answers were given: the instructions, the context and the start of the chat.
    shared: Transcript
    reference: str
    sides: tuple[Side, Side]

    def material(self, first: Side, second: Side) -> Material:
        return Material(self.shared, self.reference, first.shown, second.shown)


class PairBuilder:
    """Builds pairs from an index of answers, blinding each answer once."""

    def __init__(self, answers: AnswerIndex, blinder: Blinder) -> None:
        self._answers, self._blinder = answers, blinder
        self._side = lru_cache(BLINDING_CACHE_SIZE)(self._blinded_side)
        self._blind_input = lru_cache(BLINDING_CACHE_SIZE)(blinder.blind_input)

    def pairs(self, prompt: Prompt, a: str, b: str) -> Iterator[Pair]:
        """Pairs two models' samples in order. The model with fewer samples repeats its own."""
        of_a, of_b = prompt.samples(a), prompt.samples(b)
        for n in range(max(len(of_a), len(of_b))):
            one, one_inputs = self._side(of_a[n % len(of_a)])
            other, other_inputs = self._side(of_b[n % len(of_b)])
            question = one.shown.turns[one_inputs - 1].text
            inputs = one.shown.turns[:one_inputs], other.shown.turns[:other_inputs]
            shared = Transcript(
                one.shown.system if one.shown.system == other.shown.system else "",
                one.shown.context if one.shown.context == other.shown.context else "",
                one.shown.turns[: _common_prefix_length(*inputs)],
            )
            sides = _without_shared(one, shared), _without_shared(other, shared)
            yield Pair(prompt, shared, self._blind_input(prompt.reference, question), sides)

    def _blinded_side(self, position: int) -> tuple[Side, int]:
        """Returns a blinded answer with its whole input, and the number of turns in that input."""
        answer = self._answers.answer(position)
        example = self._answers.prompts[answer.prompt_id].example
        assert example, "the index has checked that each prompt has a text"
        # A row with no prompt borrows another row's, and its system and context if it has none.
        given = answer if answer.history else example
        *earlier, question = given.history

        def blind(text: str) -> str:
            return self._blind_input(text, question.text)

        def blind_reply(turn: Turn) -> Turn:
            if turn.role != ASSISTANT:
                return Turn(turn.role, blind(turn.text))
            return Turn(turn.role, self._blinder.blind(turn.text, answer.model, question.text))

        turns = [Turn(turn.role, blind(turn.text)) for turn in earlier]
        turns += [question, *map(blind_reply, answer.reply)]
        system, context = answer.system or given.system, answer.context or given.context
        shown = Transcript(blind(system), blind(context), tuple(turns))
        measures = {**measure(answer.text), **self._answers.numbers_of(position)}
        return Side(answer.model, answer.sample, shown, measures), len(given.history)


def _common_prefix_length(one: Sequence[Turn], other: Sequence[Turn]) -> int:
    differing = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _without_shared(side: Side, shared: Transcript) -> Side:
    """Removes from a side the parts that are shown once for both sides."""
    system, context, turns = side.shown
    own = Transcript(
        "" if shared.system else system,
        "" if shared.context else context,
        turns[len(shared.turns) :],
    )
    return Side(side.model, side.sample, own, side.measures)
