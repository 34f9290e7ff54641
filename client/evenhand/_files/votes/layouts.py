"""Converts the usual layouts of pairwise votes to one: two sides, lengths and a prompt id."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from evenhand._core.errors import InputError
from evenhand._core.text import quoted
from evenhand._files.answers.measures import measure
from evenhand._files.cells.chats import is_chat, message_text, parse_cell
from evenhand._files.cells.rewriting import prompt_digest, rewrite_rows, turn_id
from evenhand._files.cells.table import Record, Table, is_blank
from evenhand._files.votes.winner_and_loser import from_winner_and_loser, with_marked_ties

_MT_BENCH_QUESTIONS = {str(number) for number in range(81, 161)}
# In Chatbot Arena's conv_metadata, with {} for the side.
_ARENA_COUNTS = {
    "length": "sum_assistant_{}_tokens",
    "headers": "header_count_{}",
    "lists": "list_count_{}",
    "bold": "bold_count_{}",
}


def to_two_sides(table: Table) -> Table:
    """The table with model_a and model_b, and any lengths, style counts and prompt ids it has."""
    table = with_marked_ties(table) if table.has("model_a") else from_winner_and_loser(table)
    table = with_measures(with_judge_names(table))
    if table.has("conv_metadata") and not (table.has("length_a") or table.has("length_difference")):
        counted = rewrite_rows(table, "Chatbot Arena", _with_arena_counts)
        # A count that only some battles have cannot serve as a control.
        incomplete: set[str] = set()
        for name in _ARENA_COUNTS:
            pair = f"{name}_a", f"{name}_b"
            if any(None in map(row.get, pair) for row in counted.records()):
                incomplete.update(pair)
        table = counted.without(*incomplete - set(table.names))
    return with_prompt_ids(table)


def with_judge_names(table: Table) -> Table:
    """Replaces each judge that is a list, as in MT-Bench, with the judge's name."""
    if table.has("judge") and _holds_lists(table, "judge"):
        return rewrite_rows(
            table, "votes", lambda row: [row | {"judge": judge_name(row.get("judge"))}]
        )
    return table


def with_prompt_ids(table: Table) -> Table:
    """The table with its question_id as the prompt's id, each turn being a prompt of its own."""
    if table.has("question_id") and not table.has("prompt_id"):
        table = table.renamed("question_id", "prompt_id")
        if table.has("turn"):
            table = rewrite_rows(table, "a row with a turn", partial(_with_turn, table))
    return table


def with_measures(table: Table) -> Table:
    """The table with lengths and style counts, where it has both sides' texts."""
    for stem in ("answer", "response", "conversation"):
        if table.has(f"{stem}_a", f"{stem}_b"):
            by_turn = stem == "conversation" and _judges_single_turns(table)
            is_listed = stem == "response" and table.has("winner_model_a")
            rewrite = partial(_with_texts, stem, by_turn, is_listed)
            return rewrite_rows(table, "votes with answers", rewrite)
        if any(f"{stem}_{side}" in table.mapped for side in "ab"):
            raise InputError(f"{table.source}: answer_a and answer_b go together; map both")
    return table


def answers_beside_votes(table: Table) -> Table | None:
    """The answers that a table of votes holds, as a table of answers. None if it has no texts."""
    if table.has("generator_1", "output_1", "instruction"):
        return rewrite_rows(table, "AlpacaEval", _alpaca_answers)
    for stem in ("answer", "response"):
        if table.has("model_a", "model_b", "prompt_id", "prompt", f"{stem}_a", f"{stem}_b"):
            answers = rewrite_rows(table, "votes with answers", partial(_both_answers, stem))
            return replace(answers, mapped=())
    return None


def _alpaca_answers(record: Record) -> Iterator[Record]:
    asked = {"prompt_id": prompt_digest(record["instruction"]), "prompt": record["instruction"]}
    for side in "12":
        model, answer = record[f"generator_{side}"], record[f"output_{side}"]
        yield asked | {"model": model, "answer": answer or ""}


def _both_answers(stem: str, record: Record) -> Iterator[Record]:
    asked = {"prompt_id": record["prompt_id"], "prompt": record["prompt"]}
    for side in "ab":
        model, answer = record[f"model_{side}"], record.get(f"{stem}_{side}")
        yield asked | {"model": model, "answer": answer or ""}


def judge_name(judge: Any) -> Any:
    """A judge's name. MT-Bench gives a judge as a list of its model and its prompt's name."""
    judge = judge if isinstance(judge, str) else parse_cell(judge)
    return next(iter(judge), None) if isinstance(judge, list | tuple) else judge


def _holds_lists(table: Table, name: str) -> bool:
    if isinstance(table.rows, pl.DataFrame):
        return table.rows[name].dtype.is_nested() or table.rows[name].dtype == pl.Object
    return any(isinstance(record.get(name), list) for record in table.rows)


def _judges_single_turns(table: Table) -> bool:
    """Whether `turn` is the turn that was judged, as in MT-Bench, and not a count, as in Arena."""
    if not table.has("turn"):
        return False
    if all(str(row.get("question_id")).strip() in _MT_BENCH_QUESTIONS for row in table.records()):
        return True
    return any(
        float(row["turn"] or "inf") < len(_replies(row["conversation_a"]))
        for row in table.records()
        if is_chat(parse_cell(row.get("conversation_a")))
        and str(row.get("turn")).strip().isdecimal()
    )


def _replies(cell: Any) -> list[str]:
    if isinstance(chat := parse_cell(cell), str):
        raise ValueError(f"a conversation is the text {quoted(cell)}, not a list of messages")
    return [message_text(turn["content"]) for turn in chat if turn["role"] == "assistant"]


def _with_texts(stem: str, by_turn: bool, is_listed: bool, record: Record) -> Iterator[Record]:
    """Adds each side's text, length and style counts. Values that the row has are kept."""
    computed: Record = {}
    for side in ("_a", "_b"):
        cell = record.get(stem + side)
        if stem == "conversation":
            replies = _replies(cell)
            is_one = by_turn and len(replies) > 1 and not is_blank(record.get("turn"))
            text = replies[int(float(record["turn"])) - 1] if is_one else "\n".join(replies)
        elif is_listed and isinstance(turns := parse_cell(cell), list):  # As in Arena 55k.
            text = "\n".join(map(message_text, turns))
        elif cell is None or isinstance(cell, list | dict):
            text = message_text(cell)
        else:
            text = str(cell)
        computed |= measure(text, side) | {f"text{side}": text}
    if record.get("length_difference") is not None:
        del computed["length_a"], computed["length_b"]
    yield record | {name: count for name, count in computed.items() if is_blank(record.get(name))}


def _with_arena_counts(record: Record) -> Iterator[Record]:
    metadata = parse_cell(record.get("conv_metadata"))
    counts = {}
    for name, key in _ARENA_COUNTS.items():
        for side in "ab":
            count = metadata.get(key.format(side)) if isinstance(metadata, dict) else None
            if count is not None:
                counts[f"{name}_{side}"] = sum(count.values()) if isinstance(count, dict) else count
    yield counts | record


def _with_turn(table: Table, record: Record) -> Iterator[Record]:
    question, turn = table.text(record, "prompt_id"), table.text(record, "turn") or "1"
    yield record | {"prompt_id": question and turn_id(question.strip(), int(float(turn)))}
