"""Checks all the answers of a run, and indexes them by prompt and model.

To save memory, only each answer's position is kept: row * number of tables + table number.
"""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from evenhand._core.errors import InputError
from evenhand._core.text import counted, first_twins, listed, quoted
from evenhand._core.votes.controls import FEATURE
from evenhand._files.answers.rows import (
    ANSWER_COLUMNS,
    Answer,
    as_answers,
    read_answer,
    two_answers,
)
from evenhand._files.cells.chats import ASSISTANT, NOT_TEXT, USER, Turn
from evenhand._files.cells.headers import STOOD_FOR
from evenhand._files.cells.table import Table
from evenhand._files.votes.features import numeric_columns
from evenhand._files.votes.reading import check_mapped_are_used
from evenhand._files.votes.score_table import MARKS
from evenhand._judges.plan.seen_prompts import SeenPrompts, is_plain_text

log = logging.getLogger("evenhand")

_TAGS = "think|thinking|thought|reasoning"
# A leading thinking block, even an unclosed one, or the end of one that the chat template opened.
_THINKING = re.compile(
    rf"\A\s*(?:<({_TAGS})>.*?(?:</\1>|\Z)|\[THINK\].*?(?:\[/THINK\]|\Z)"
    r"|(?:(?!<think>).)*?\n</think>)\s*",
    re.DOTALL | re.IGNORECASE,
)


@dataclass
class Prompt:
    """What the answers to one prompt have in common, and the position of each."""

    id: str
    # The first answer that spells the prompt out, for the rows that leave it empty.
    example: Answer | None = None
    reference: str = ""
    category: str = ""
    # The position of each model's first sample, and of its other samples by their names.
    positions: dict[str, int] = field(default_factory=dict)
    extra_positions: dict[str, dict[str, int]] = field(default_factory=dict)

    def samples(self, model: str) -> list[int]:
        return [self.positions[model], *self.extra_positions.get(model, {}).values()]


class AnswerIndex:
    """`prompts` are in the order of the files. `numbers` are the names of the numeric columns."""

    def __init__(self, tables: Sequence[Table], strip_thinking: bool = False) -> None:
        self._tables, self._strip_thinking = list(map(as_answers, tables)), strip_thinking
        for table in tables:
            check_mapped_are_used(table, [*ANSWER_COLUMNS, "score"])
        self.prompts: dict[str, Prompt] = {}
        # Maps each name to itself, so that all rows share one string.
        self._models: dict[str, str] = {}
        self._has_two_categories = False
        self._thinkers, self._attachments = Counter[str](), 0
        self._seen = SeenPrompts[Prompt]()
        for table_number in range(len(self._tables)):
            self._add_table(table_number)
        self._seen.clear()
        self.models = sorted(self._models)
        self._check_all()
        self._numbers = [numeric_columns(table, _other_columns(table)) for table in self._tables]
        self.numbers = sorted({name for columns in self._numbers for name in columns})
        self._log_warnings(+self._thinkers, self._attachments)

    def answer(self, position: int) -> Answer:
        """The answer at a position, without its thinking block if those are being stripped."""
        answer = self._as_written(position)
        if not self._strip_thinking:
            return answer
        history, reply = (tuple(map(_without_thinking, t)) for t in (answer.history, answer.reply))
        return replace(answer, history=history, reply=reply)

    def numbers_of(self, position: int) -> dict[str, float | None]:
        row, table_number = divmod(position, len(self._tables))
        own = self._numbers[table_number]
        return {name: own[name][row] if name in own else None for name in self.numbers}

    def _as_written(self, position: int) -> Answer:
        row, table_number = divmod(position, len(self._tables))
        return read_answer(self._tables[table_number], self._tables[table_number].record(row))

    def _add_table(self, table_number: int) -> None:
        table, tables = self._tables[table_number], len(self._tables)
        # Each model's name, by the text of its cell.
        models: dict[str, str] = {}
        for row, record in table.numbered_records():
            position = row * tables + table_number
            cell, text = record.get("model"), record.get("answer")
            model = models.get(cell) if type(cell) is str else None
            prompt = self._seen.find(table, record)
            if prompt and model and model not in prompt.positions and is_plain_text(text, table):
                # Only the answer is new, so `_add` would find nothing else to check or to keep.
                prompt.positions[model] = position
                self._thinkers[model] += _has_thinking(text)
                self._attachments += NOT_TEXT in text
                continue
            answer = read_answer(table, record)
            self._add(answer, position)
            self._thinkers[answer.model] += _has_thinking(answer.text)
            if any(NOT_TEXT in turn.text for turn in (*answer.history, *answer.reply)):
                self._attachments += 1
            elif not prompt:
                self._seen.add(table, record, self.prompts[answer.prompt_id])
            if type(cell) is str:
                models[cell] = self._models[answer.model]

    def _add(self, answer: Answer, position: int) -> None:
        model = self._models.setdefault(answer.model, answer.model)
        if answer.prompt_id not in self.prompts:
            self.prompts[answer.prompt_id] = Prompt(answer.prompt_id)
        prompt = self.prompts[answer.prompt_id]
        _check_same_prompt(prompt, answer)
        prompt.category = prompt.category or answer.category
        if answer.category not in ("", prompt.category) and not self._has_two_categories:
            self._has_two_categories = True
            log.warning(
                "%s: prompt %s has another category in an earlier row. Each prompt keeps its first",
                answer.where,
                quoted(prompt.id),
            )
        if prompt.positions.setdefault(model, position) == position:
            return
        earlier = self._as_written(prompt.positions[model])
        if earlier.sample != answer.sample:
            others = prompt.extra_positions.setdefault(model, {})
            earlier = self._as_written(others.setdefault(answer.sample, position))
        if earlier.reply != answer.reply:
            raise two_answers(answer, earlier, "number them in a sample column")

    def _check_all(self) -> None:
        if len(self.models) < 2:
            by = counted(len(self.models), "model")
            raise InputError(f"the answers are by {by}; judging needs two")
        categories = dict.fromkeys(prompt.category for prompt in self.prompts.values())
        if twins := first_twins(self.models) or first_twins(categories):
            raise InputError(
                f"{quoted(twins[0])} and {quoted(twins[1])} differ only in letter case or form; "
                "spell them alike, or rename one"
            )
        for prompt in self.prompts.values():
            if prompt.example is None and len(prompt.positions) > 1:
                where = self._as_written(next(iter(prompt.positions.values()))).where
                raise InputError(f"{where}: prompt is empty; the judges need it")

    def _log_warnings(self, thinkers: Counter[str], attachments: int) -> None:
        columns = {name for table in self._tables for name in _other_columns(table)}
        if unused := sorted(columns - {*self.numbers}):
            log.warning(
                "Not used: the columns %s. To use one, map it, as in --column reference=NAME",
                listed(unused, most=len(unused)),
            )
        if thinkers and not self._strip_thinking:
            log.warning(
                "%s by %s start with a <think> block or the like, which is judged and counted in "
                "their length; --strip-thinking takes it out",
                counted(thinkers.total(), "answer"),
                listed(thinkers),
            )
        if attachments:
            log.warning(
                "The judges see no images or files; %s had some", counted(attachments, "row")
            )


def _other_columns(table: Table) -> set[str]:
    """The names of the columns that are neither part of an answer nor a note on its score."""
    known = {*ANSWER_COLUMNS, *MARKS, STOOD_FOR}
    return {name.removeprefix(FEATURE) for name in table.names} - known


def _check_same_prompt(prompt: Prompt, answer: Answer) -> None:
    """Earlier turns of the assistant may differ between models; those of the user may not."""

    def user_turns(by: Answer) -> list[str]:
        return [turn.text for turn in by.history if turn.role == USER]

    if answer.history:
        first = prompt.example = prompt.example or answer
        if answer.history != first.history and user_turns(answer) != user_turns(first):
            raise InputError(
                f"{answer.where}: prompt {quoted(prompt.id)} has another text at "
                f"{first.where}; give each prompt its own prompt_id"
            )
    prompt.reference = prompt.reference or answer.reference
    if answer.reference not in ("", prompt.reference):
        raise InputError(
            f"{answer.where}: prompt {quoted(prompt.id)} has another reference in an earlier row; "
            "make them the same"
        )


def _has_thinking(text: str) -> bool:
    # The pattern is slow on a long text, and cannot match without a bracket.
    return ("<" in text or "[" in text) and bool(_THINKING.match(text))


def _without_thinking(turn: Turn) -> Turn:
    return Turn(turn.role, _THINKING.sub("", turn.text)) if turn.role == ASSISTANT else turn
