"""Draws random pairs for people to label, blinded as they would be for a judge."""

import hashlib
import heapq
import logging
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

import numpy as np

from evenhand._core.errors import InputError
from evenhand._core.text import counted, quoted
from evenhand._core.votes.vote_set import VoteSet
from evenhand._files.answers.rows import holds_answers
from evenhand._files.cells.chats import ASSISTANT, USER
from evenhand._files.cells.table import Table
from evenhand._files.votes.label_sheets import Row, is_sheet, pair_id
from evenhand._files.votes.layouts import answers_beside_votes
from evenhand._judges.plan.answer_index import AnswerIndex
from evenhand._judges.plan.pairing import PairBuilder
from evenhand._judges.prompt.blinding import Blinder
from evenhand._judges.prompt.template import Transcript

log = logging.getLogger("evenhand")
MOST_PAIRS = 20_000_000
# A prompt's id, and two models in the order of their names.
PairKey = tuple[str, str, str]
Reader = Callable[[Sequence[Table]], VoteSet]


def draw(
    tables: Sequence[Table], count: int, seed: int, strip_thinking: bool, read: Reader
) -> list[Row]:
    """Draws `count` of the pairs that have votes or, with no votes, of all pairs of answers.

    Pairs are ranked by a hash, so a larger draw starts with a smaller one. Pairs that are already
    on a sheet among `tables` are skipped, so that a second draw continues the first.
    """
    drawn = {
        str(record.get("pair")).strip().lower()
        for table in filter(is_sheet, tables)
        for record in table.records()
    }
    tables = [table for table in tables if not is_sheet(table)]
    stored_id = {new: old for table in tables for old, new in table.origin.stored_ids.items()}
    texts = list(filter(holds_answers, tables))
    texts = texts or list(filter(None, map(answers_beside_votes, tables)))
    if not texts:
        raise InputError(
            "a sheet needs the answers' texts; add the answers file, with prompt_id, prompt, model "
            "and answer"
        )
    answers = AnswerIndex(texts, strip_thinking)

    def pair_hash(pair: PairKey) -> bytes:
        return hashlib.sha256(repr((seed, *pair)).encode()).digest()

    def is_new(pair: PairKey) -> bool:
        prompt_id, a, b = pair
        ids = (prompt_id, stored_id.get(prompt_id, prompt_id))
        return not drawn & {pair_id(each, *order) for each in ids for order in ((a, b), (b, a))}

    has_votes = not all(map(holds_answers, tables))
    pairs = _voted_pairs(tables, read) if has_votes else _answered_pairs(answers)
    ranked = heapq.nsmallest(count + len(drawn), pairs, key=pair_hash)
    chosen = list(filter(is_new, ranked))[:count]
    if len(chosen) < count:
        log.warning("There are only %s to draw", counted(len(chosen), "pair"))
    builder = PairBuilder(answers, Blinder(answers.models))
    return [_row(answers, builder, pair, pair_hash(pair)[-4:]) for pair in chosen]


def _answered_pairs(answers: AnswerIndex) -> Iterator[PairKey]:
    sizes = [len(prompt.positions) for prompt in answers.prompts.values()]
    if (total := sum(size * (size - 1) // 2 for size in sizes)) > MOST_PAIRS:
        problem = f"the answers make {total:,} pairs, over the limit of {MOST_PAIRS:,}"
        raise InputError(f"{problem}; add the votes", "LIMIT_EXCEEDED")
    for prompt in answers.prompts.values():
        yield from ((prompt.id, a, b) for a, b in combinations(sorted(prompt.positions), 2))


def _voted_pairs(tables: Sequence[Table], read: Reader) -> Iterator[PairKey]:
    votes = read([table for table in tables if not holds_answers(table)])
    if "prompt_id" not in votes.columns:
        raise InputError("the votes have no prompt_id, by which to find their answers; add it")
    a, b, prompt = (votes.columns[name] for name in ("model_a", "model_b", "prompt_id"))
    models, prompts = votes.table("model_a"), votes.table("prompt_id")
    distinct = np.unique(np.stack([prompt, np.minimum(a, b), np.maximum(a, b)], 1)[a != b], axis=0)
    for prompt_id, low, high in distinct.tolist():
        yield prompts[prompt_id] if prompts else str(prompt_id), models[low], models[high]


def _row(answers: AnswerIndex, builder: PairBuilder, pair: PairKey, random_bytes: bytes) -> Row:
    prompt_id, a, b = pair
    for model in (a, b):
        if prompt_id not in answers.prompts or model not in answers.prompts[prompt_id].positions:
            raise InputError(
                f"no file has the answer of {quoted(model)} to prompt {quoted(prompt_id)}; add it, "
                "as a draw that left such pairs out would not be random"
            )
    samples = list(builder.pairs(answers.prompts[prompt_id], a, b))
    sample, is_swapped = divmod(int.from_bytes(random_bytes), 2)
    shown = samples[sample % len(samples)]
    first, second = shown.sides[::-1] if is_swapped else shown.sides
    reference = f"\n\n[reference]\n{shown.reference}" if shown.reference else ""
    return Row(
        pair_id(prompt_id, first.model, second.model),
        _as_text(shown.shared, USER) + reference,
        _as_text(first.shown, ASSISTANT),
        _as_text(second.shown, ASSISTANT),
    )


def _as_text(shown: Transcript, usual_role: str) -> str:
    """A single turn is returned as it is. Anything longer gets a heading for each part."""
    given = [("system", shown.system), ("context", shown.context)]
    parts = [*((title, text) for title, text in given if text), *shown.turns]
    if [title for title, _ in parts] == [usual_role]:
        return parts[0][1]
    return "\n\n".join(f"[{title}]\n{text}" for title, text in parts)
