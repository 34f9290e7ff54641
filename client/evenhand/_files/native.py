"""Other tools' vote files, rewritten as Evenhand's columns."""

import hashlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from evenhand._core.columns import REQUIRED
from evenhand._core.text import counted, quoted
from evenhand._files.chats import message_text
from evenhand._files.measures import measure
from evenhand._files.records import Record
from evenhand._files.table import ROW, Table, is_blank

log = logging.getLogger("evenhand")
Rewrite = Callable[[Record], Iterator[Record]]

# For the answer shown as A: the outcome, and the weight that Arena-Hard itself gives the verdict.
_ARENA_HARD_SCORES = {
    **dict.fromkeys(["A>>B", "B<<A"], (1.0, 3)),
    **dict.fromkeys(["A>B", "B<A"], (1.0, 1)),
    **dict.fromkeys(["A=B", "B=A"], (0.5, 1)),
    **dict.fromkeys(["B>A", "A<B"], (0.0, 1)),
    **dict.fromkeys(["B>>A", "A<<B"], (0.0, 3)),
    "": (None, 1),
}
_MT_BENCH_WINNERS = {"model_1": 1.0, "model_2": 0.0, "tie": 0.5, "error": None, None: None}


def is_arena_hard(table: Table) -> bool:
    return table.has("games", "model")


def as_votes(table: Table, baseline: str) -> tuple[str, Table]:
    """What kind of votes the table holds, and those votes under Evenhand's names."""
    if not table.given and not len(table.rows):  # An empty JSON array has no columns to check.
        return "vote", replace(table, names=REQUIRED)
    if table.has("generator_1", "generator_2", "preference"):
        votes = rewritten(table, "AlpacaEval", _alpaca_eval)
        if left_out := sum(1 for _ in table.records()) - len(votes.rows):
            rows = counted(left_out, "row")
            log.warning("%s: left out %s comparing the baseline with itself", table.source, rows)
        return "AlpacaEval vote", votes
    if is_arena_hard(table):
        return "Arena-Hard vote", rewritten(table, "Arena-Hard", partial(_arena_hard, baseline))
    if table.has("g1_winner", "g2_winner"):
        return "MT-Bench vote", rewritten(table, "MT-Bench", _mt_bench)
    for stem in ("answer", "response", "conversation"):
        if table.has(f"{stem}_a", f"{stem}_b"):
            table = rewritten(table, "votes with answers", partial(_with_texts, stem))
            break
    if table.has("question_id") and not table.has("prompt_id"):
        table = table.renamed("question_id", "prompt_id")
        if table.has("turn"):
            table = rewritten(table, "votes with turns", partial(_with_turn, table))
    return "vote", table


def rewritten(table: Table, kind: str, rewrite: Rewrite) -> Table:
    records = []
    for record in table.records():
        try:
            records += [{**new, ROW: record[ROW]} for new in rewrite(record)]
        except KeyError as error:
            problem = f"{error} is missing or unknown for {kind}; mend or remove the record"
            raise table.error(record[ROW], problem) from None
        except (TypeError, ValueError, IndexError, AttributeError) as error:
            problem = f"the record is not in the form of {kind} ({error}); mend or remove it"
            raise table.error(record[ROW], problem) from None
    votes = table.with_records(records)
    return votes if records else replace(votes, names=REQUIRED)


def prompt_digest(prompt: str) -> str:
    return hashlib.sha256(prompt.encode(errors="replace")).hexdigest()[:16]


def turn_id(question: object, turn: int) -> object:
    return question if turn == 1 else f"{question}#{turn}"


def _alpaca_eval(record: Record) -> Iterator[Record]:
    if record["generator_1"] == record["generator_2"]:
        return
    preference = None if is_blank(record.get("preference")) else float(record["preference"])
    if preference is not None and (0 < preference < 1 or preference < 0 or preference > 2):
        raise ValueError(f"preference is {preference:g}, not 0 or from 1 to 2")
    texts = {"_a": "output_2", "_b": "output_1"} if "output_1" in record else {}
    yield {
        "model_a": record["generator_2"],
        "model_b": record["generator_1"],
        "outcome": None if preference is None else preference - 1 if preference else 0.5,
        "prompt_id": prompt_digest(record["instruction"]),
        "judge": record.get("annotator"),
        "category": record.get("dataset"),
        "order_known": False,
        **{
            k: v for side, key in texts.items() for k, v in measure(record[key] or "", side).items()
        },
    }


def _arena_hard(baseline: str, record: Record) -> Iterator[Record]:
    sides = [record.get("baseline") or baseline, record["model"]]
    if len(record["games"]) not in (1, 2):
        raise ValueError("games must hold one or two games")
    for number, game in enumerate(record["games"]):
        score = (game and game["score"]) or ""
        outcome, weight = _ARENA_HARD_SCORES[score.replace(" ", "").strip("[]").upper()]
        yield {
            "model_a": sides[number],
            "model_b": sides[1 - number],
            "outcome": outcome,
            "weight": weight,
            "prompt_id": record["uid"] if "uid" in record else record["question_id"],
            "judge": record.get("judge"),
            "category": record.get("category"),
        }


def _mt_bench(record: Record) -> Iterator[Record]:
    judge, first, second = record.get("judge"), record["model_1"], record["model_2"]
    shared = {
        "prompt_id": turn_id(record["question_id"], int(record.get("turn", 1))),
        "judge": judge[0] if isinstance(judge, list) else judge,
    }
    straight, swapped = (_MT_BENCH_WINNERS[record[game]] for game in ("g1_winner", "g2_winner"))
    yield shared | {"model_a": first, "model_b": second, "outcome": straight}
    outcome = None if swapped is None else 1 - swapped
    yield shared | {"model_a": second, "model_b": first, "outcome": outcome}


def _with_turn(table: Table, record: Record) -> Iterator[Record]:
    question, turn = table.text(record, "prompt_id"), table.text(record, "turn") or "1"
    yield record | {"prompt_id": question and turn_id(question.strip(), int(float(turn)))}


def _with_texts(stem: str, record: Record) -> Iterator[Record]:
    """Lengths and counts that the row gives itself win over computed ones."""
    computed: Record = {}
    for side in ("_a", "_b"):
        computed |= measure(_answer_text(stem + side, record.get(stem + side)), side)
    if record.get("length_difference") is not None:
        del computed["length_a"], computed["length_b"]
    yield record | {name: count for name, count in computed.items() if is_blank(record.get(name))}


def _answer_text(name: str, cell: Any) -> str:
    if name.startswith("conversation"):
        if isinstance(cell, str):
            raise ValueError(f"{name} is the text {quoted(cell)}, not a list of messages")
        return "\n".join(
            message_text(turn["content"]) for turn in cell if turn["role"] == "assistant"
        )
    return message_text(cell) if cell is None or isinstance(cell, list | dict) else str(cell)
