"""Draws pairs at random for people to label, and shows each as blind as a judge would see it."""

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
from evenhand._judges.plan.answer_index import AnswerBank
from evenhand._judges.plan.pairing import Pairer
from evenhand._judges.prompt.blinding import Blinder
from evenhand._judges.prompt.template import Shown

log = logging.getLogger("evenhand")
MOST_PAIRS = 20_000_000
# A prompt's id, and two models in the order of their names.
PairKey = tuple[str, str, str]
Reader = Callable[[Sequence[Table]], VoteSet]


def draw(
    tables: Sequence[Table], count: int, seed: int, strip_thinking: bool, read: Reader
) -> list[Row]:
    """`count` of the pairs that the votes have or, with no votes, that the answers allow.

    Pairs are ranked by a hash, so a larger draw starts with a smaller one. Those that are on a
    sheet among the tables are passed over, so that a second draw carries on from the first.
    """
    drawn = {
        str(record.get("pair")).strip().lower()
        for table in filter(is_sheet, tables)
        for record in table.records()
    }
    tables = [table for table in tables if not is_sheet(table)]
    stored_id = {new: old for table in tables for old, new in table.origin.stored_ids.items()}
    texts = list(filter(holds_answers, tables)) or list(
        filter(None, map(answers_beside_votes, tables))
    )
    if not texts:
        raise InputError(
            "a sheet needs the answers' texts; add the answers file, with prompt_id, prompt, model "
            "and answer"
        )
    bank = AnswerBank(texts, strip_thinking)

    def luck(pair: PairKey) -> bytes:
        return hashlib.sha256(repr((seed, *pair)).encode()).digest()

    def is_new(pair: PairKey) -> bool:
        prompt_id, a, b = pair
        ids = (prompt_id, stored_id.get(prompt_id, prompt_id))
        return not drawn & {pair_id(each, *order) for each in ids for order in ((a, b), (b, a))}

    pairs = _answered_pairs(bank) if all(map(holds_answers, tables)) else _voted_pairs(tables, read)
    chosen = list(filter(is_new, heapq.nsmallest(count + len(drawn), pairs, key=luck)))[:count]
    if len(chosen) < count:
        log.warning("There are only %s to draw", counted(len(chosen), "pair"))
    pairer = Pairer(bank, Blinder(bank.models))
    return [_row(bank, pairer, pair, luck(pair)[-4:]) for pair in chosen]


def _answered_pairs(bank: AnswerBank) -> Iterator[PairKey]:
    sizes = [len(prompt.places) for prompt in bank.prompts.values()]
    if (total := sum(size * (size - 1) // 2 for size in sizes)) > MOST_PAIRS:
        message = (
            f"the answers make {total:,} pairs, over the limit of {MOST_PAIRS:,}; add the votes"
        )
        raise InputError(message, "LIMIT_EXCEEDED")
    for prompt in bank.prompts.values():
        yield from ((prompt.id, a, b) for a, b in combinations(sorted(prompt.places), 2))


def _voted_pairs(tables: Sequence[Table], read: Reader) -> Iterator[PairKey]:
    votes = read([table for table in tables if not holds_answers(table)])
    if "prompt_id" not in votes.columns:
        raise InputError("the votes have no prompt_id, by which to find their answers; add it")
    a, b, prompt = (votes.columns[name] for name in ("model_a", "model_b", "prompt_id"))
    models, prompts = votes.table("model_a"), votes.table("prompt_id")
    distinct = np.unique(np.stack([prompt, np.minimum(a, b), np.maximum(a, b)], 1)[a != b], axis=0)
    for prompt_id, low, high in distinct.tolist():
        yield prompts[prompt_id] if prompts else str(prompt_id), models[low], models[high]


def _row(bank: AnswerBank, pairer: Pairer, pair: PairKey, luck: bytes) -> Row:
    prompt_id, a, b = pair
    for model in (a, b):
        if prompt_id not in bank.prompts or model not in bank.prompts[prompt_id].places:
            raise InputError(
                f"no file has the answer of {quoted(model)} to prompt {quoted(prompt_id)}; add it, "
                "as a draw that left such pairs out would not be random"
            )
    samples = list(pairer.pairs(bank.prompts[prompt_id], a, b))
    which, is_turned = divmod(int.from_bytes(luck), 2)
    shown = samples[which % len(samples)]
    first, second = shown.sides[::-1] if is_turned else shown.sides
    reference = f"\n\n[reference]\n{shown.reference}" if shown.reference else ""
    return Row(
        pair_id(prompt_id, first.model, second.model),
        _as_text(shown.shared, USER) + reference,
        _as_text(first.shown, ASSISTANT),
        _as_text(second.shown, ASSISTANT),
    )


def _as_text(shown: Shown, usual_role: str) -> str:
    """A lone turn as it is, and anything more with a heading for each part."""
    given = [("system", shown.system), ("context", shown.context)]
    parts = [*((title, text) for title, text in given if text), *shown.turns]
    if [title for title, _ in parts] == [usual_role]:
        return parts[0][1]
    return "\n\n".join(f"[{title}]\n{text}" for title, text in parts)
