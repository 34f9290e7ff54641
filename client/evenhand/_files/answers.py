"""Reads answers: Evenhand's rows, or the answer files of AlpacaEval, Arena-Hard and MT-Bench."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from evenhand._core.text import quoted
from evenhand._files.cells import clean_name
from evenhand._files.native import message_text, prompt_digest, rewritten, turn_id
from evenhand._files.table import ROW, Record, Table


@dataclass(frozen=True)
class Answer:
    prompt: str | None
    text: str
    where: str


# By prompt id and model.
Answers = dict[tuple[str, str], Answer]


def holds_answers(table: Table) -> bool:
    forms = (
        ("model", "answer"),
        ("model_id", "choices"),
        ("model", "messages"),
        ("generator", "output"),
    )
    return not table.has("model_a") and any(table.has(*names) for names in forms)


def read_answers(tables: Iterable[Table]) -> Answers:
    answers: Answers = {}
    for table in map(_as_answers, tables):
        for record in table.records():
            key = (_name(table, record, "prompt_id"), _name(table, record, "model"))
            # In delimited text, an empty answer and a missing one look the same.
            if record.get("answer") is None and table.unit != "row":
                raise table.error(record[ROW], 'answer is missing; write "" if it was empty')
            where = f"{table.source}, {table.unit} {record[ROW]}"
            answer = Answer(table.text(record, "prompt"), table.text(record, "answer") or "", where)
            if (earlier := answers.setdefault(key, answer)).text != answer.text:
                raise table.error(
                    record[ROW],
                    f"{quoted(key[1])} has another answer to prompt {quoted(key[0])} at "
                    f"{earlier.where}; keep one, or give each its own prompt_id",
                )
    return answers


def _name(table: Table, record: Record, name: str) -> str:
    if not (text := clean_name(table, table.text(record, name) or "")):
        raise table.error(record[ROW], f"{name} is empty; fill it in, or remove the row")
    return text


def _as_answers(table: Table) -> Table:
    if table.has("model_id", "choices"):
        return rewritten(table, "an MT-Bench or Arena-Hard answer", _by_turn)
    if table.has("model", "messages"):
        return rewritten(table, "an Arena-Hard answer", _from_messages)
    if table.has("generator", "output"):
        return rewritten(table, "an AlpacaEval output", _from_output)
    for name in ("prompt_id", "model", "answer"):
        if not table.has(name):
            raise table.missing(name)
    return table


def _by_turn(record: Record) -> Iterator[Record]:
    for turn, content in enumerate(record["choices"][0]["turns"], 1):
        prompt_id = turn_id(record["question_id"], turn)
        yield {"prompt_id": prompt_id, "model": record["model_id"], "answer": message_text(content)}


def _from_messages(record: Record) -> Iterator[Record]:
    *earlier, last = record["messages"]
    asked = [message_text(turn["content"]) for turn in earlier if turn["role"] == "user"]
    yield {
        "prompt_id": record["uid"],
        "prompt": asked[-1] if asked else None,
        "model": record["model"],
        "answer": message_text(last["content"]),
    }


def _from_output(record: Record) -> Iterator[Record]:
    yield {
        "prompt_id": prompt_digest(record["instruction"]),
        "prompt": record["instruction"],
        "model": record["generator"],
        "answer": record["output"] or "",
    }
