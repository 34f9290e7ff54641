"""Finds the texts behind votes: prompts, answers and the judges' reasons."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from evenhand._core.errors import InputError
from evenhand._core.text import quoted
from evenhand._core.votes.controls import FEATURE
from evenhand._files.answers.rows import Answer, as_answers, holds_answers, read_answer
from evenhand._files.cells import chats
from evenhand._files.cells.table import ROW, ROW_B, SOURCE, SOURCE_B, Record, Table, is_blank
from evenhand._files.votes.reading import Located, locate_votes, open_tables
from evenhand._files.votes.score_table import holds_scores

_REASONS = ("reason", "explanation", "rationale", "reasoning", "judgment", "judgement")
_CHOSEN_REASON = "chosen_reason"
_MT_BENCH_TEXTS = ("g1_judgment", "g2_judgment", "g1_user_prompt", "answer_1", "answer_2")
_MT_BENCH_QUESTION = re.compile(r"\[User Question\]\n(.*?)\s*\[The Start of ", re.DOTALL)


class Words(NamedTuple):
    """One vote's texts, with "" or None for any that no file has. Tuples are sides A and B."""

    prompt: str = ""
    answers: tuple[str | None, ...] = (None, None)
    reason: str = ""
    score_reasons: tuple[str, ...] = ("", "")


def read_with_words(
    sources: Sequence[Any],
    columns: Mapping[str, str] | None,
    baseline: str,
    values: Mapping[Any, Any] | None,
    criteria: Sequence[str],
) -> Located:
    """As `evenhand.read`, keeping a column of reasons, which `columns` may name."""
    mapped = dict(columns or {})
    theirs = mapped.pop("reason", None)
    extra = {name: name for name in (*_REASONS, *_MT_BENCH_TEXTS)}
    tables = open_tables(sources, mapped, extra | ({theirs: _CHOSEN_REASON} if theirs else {}))
    if theirs and not any(table.has(_CHOSEN_REASON) for table in tables):
        raise InputError(f"no column {quoted(theirs)} to use as reason; give its name, not a path")
    # Answers with several samples provide no lengths: a vote would not know which sample's to use.
    sampled = [t for t in tables if t.has("sample") and holds_answers(t) and not holds_scores(t)]
    rest = [table for table in tables if not any(table is each for each in sampled)]
    located = locate_votes(rest or tables, baseline, values, criteria)
    return located._replace(answered=[*located.answered, *sampled])


def words_behind(located: Located, prompts: Mapping[int, str]) -> dict[int, Words]:
    """The texts of each vote in `prompts`, which maps a vote's index to its prompt id."""
    if not located.tables:
        return dict.fromkeys(prompts, Words())
    # One row of a file of votes can hold several, which keep their order.
    numbered = located.places.with_columns(nth=pl.int_range(pl.len()).over(SOURCE, ROW))
    places = {}
    for row in prompts:
        at = numbered.row(row, named=True)
        places[row] = [(at[SOURCE], at[ROW], at["nth"])]
        if at.get(ROW_B) is not None:
            places[row] = [(at[SOURCE], at[ROW], 0), (at[SOURCE_B], at[ROW_B], 0)]
    records = _records_at(located.tables, {place for own in places.values() for place in own})
    answers = _answers_to(located.answered, {*prompts.values()})
    names = located.votes.table("model_a")
    found = {}
    for row, prompt in prompts.items():
        own = [records.get(place, {}) for place in places[row]]
        models = [names[located.votes.columns[f"model_{side}"][row]] for side in "ab"]
        given = [answers.get((prompt, model), []) for model in models]
        found[row] = _score_words(own) if len(own) == 2 else _vote_words(own[0], given)
    return found


def _records_at(
    tables: Sequence[Table], places: Collection[tuple[int, int, int]]
) -> dict[tuple[int, int, int], Record]:
    """The record at each place, which is (source, row number, vote within that row)."""
    found = {}
    for source in {source for source, _, _ in places if source < len(tables)}:
        seen = Counter[int]()
        for record in tables[source].records():
            if (place := (source, record[ROW], seen[record[ROW]])) in places:
                found[place] = record
            seen[record[ROW]] += 1
    return found


def _answers_to(
    tables: Sequence[Table], prompts: Collection[str]
) -> dict[tuple[str, str], list[Answer]]:
    found = defaultdict(list)
    for table in map(as_answers, tables):
        for answer in (read_answer(table, record) for record in table.records()):
            if answer.prompt_id in prompts:
                found[answer.prompt_id, answer.model].append(answer)
    return found


def _vote_words(record: Record, given: Sequence[Sequence[Answer]]) -> Words:
    """The texts of a pairwise vote. `given` has each side's samples from the answer files."""
    prompt = _prompt_in(record)
    answers = []
    for side, samples in zip("ab", given, strict=True):
        text = None if record.get(f"text_{side}") is None else _as_text(record[f"text_{side}"])
        name = _as_text(record.get(f"{FEATURE}sample_{side}"))
        for answer in (each for each in samples if len(samples) == 1 or each.sample == name):
            text = answer.text if text is None else text
            prompt = prompt or "\n\n".join(turn.text for turn in answer.history)
        answers.append(text)
    return Words(prompt, tuple(answers), _reason_in(record))


def _score_words(records: Sequence[Record]) -> Words:
    def answer_in(record: Record) -> str | None:
        cell = record.get("answer", record.get("messages"))
        if chats.is_chat(chat := chats.parse_cell(cell)):
            return chats.last_reply(chat)
        return None if cell is None else _as_text(cell)

    prompt = _prompt_in(records[0]) or _prompt_in(records[1])
    return Words(prompt, tuple(map(answer_in, records)), "", tuple(map(_reason_in, records)))


def _prompt_in(record: Record) -> str:
    """A record's prompt: from its column, a chat's user turns, or MT-Bench's judge prompt."""
    for name in ("prompt", "conversation_a", "messages"):
        if chats.is_chat(chat := chats.parse_cell(record.get(name))):
            return "\n\n".join(t.text for t in chats.turns_of(chat) if t.role == chats.USER)
        if name == "prompt" and (text := _as_text(record.get(name))):
            return text
    question = _MT_BENCH_QUESTION.match(_as_text(record.get("judge_prompt")))
    return question[1] if question else ""


def _reason_in(record: Record) -> str:
    """The judge's reason. Of several columns the longest wins, as a short one is a verdict."""
    names = [_CHOSEN_REASON] if _CHOSEN_REASON in record else _REASONS
    return max((_as_text(record.get(name)) for name in names), key=len)


def _as_text(cell: Any) -> str:
    if isinstance(cell, dict) and "answer" in cell:
        cell = cell["answer"]  # Arena-Hard 2 keeps the judge's prompt beside it.
    text = "" if is_blank(cell) or cell != cell else chats.as_text(cell)
    return text.encode(errors="replace").decode()
