"""Reads answers: Evenhand's rows, or the answer files of AlpacaEval, Arena-Hard and MT-Bench."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from evenhand._core.errors import InputError
from evenhand._core.text import quoted
from evenhand._files.cells import chats
from evenhand._files.cells.chats import ASSISTANT, SYSTEM, USER, Turn, message_text
from evenhand._files.cells.names import clean_name
from evenhand._files.cells.rewriting import prompt_digest, rewrite_rows, turn_id
from evenhand._files.cells.table import ROW, Record, Table, is_blank

# The non-numeric columns of a table of answers.
ANSWER_COLUMNS = (
    *("prompt_id", "prompt", "model", "answer", "messages"),
    *("system", "context", "reference", "category", "sample"),
)
# An answer's text by prompt id and model.
AnswerTexts = dict[tuple[str, str], str]


@dataclass(frozen=True, slots=True)
class Answer:
    """`history` is the chat up to the user's last turn, or empty where the row has no prompt.

    `reply` is all that the model did after that: its text, and any tool calls and their results.
    """

    prompt_id: str
    model: str
    sample: str
    history: tuple[Turn, ...]
    reply: tuple[Turn, ...]
    system: str
    context: str
    reference: str
    category: str
    where: str = field(compare=False)

    @property
    def text(self) -> str:
        """The reply as the user saw it, without tool calls and their results."""
        return "\n".join(turn.text for turn in self.reply if turn.role == ASSISTANT)


def holds_answers(table: Table) -> bool:
    is_ours = table.has("model", "answer") or table.has("model", "messages")
    is_benchmarks = table.has("model_id", "choices") or table.has("generator", "output")
    return (is_ours or is_benchmarks) and not table.has("model_a")


def answer_texts(tables: Iterable[Table]) -> AnswerTexts:
    """Each model's answer to each prompt. Raises if a model has two that differ."""
    answers: dict[tuple[str, str], Answer] = {}
    for given in tables:
        table = as_answers(given).without("sample", "system", "context", "reference")
        for answer in (read_answer(table, record) for record in table.records()):
            earlier = answers.setdefault((answer.prompt_id, answer.model), answer)
            if earlier.text != answer.text:
                raise two_answers(answer, earlier, "give each its own prompt_id")
    return {key: answer.text for key, answer in answers.items()}


def two_answers(answer: Answer, earlier: Answer, remedy: str) -> InputError:
    return InputError(
        f"{answer.where}: {quoted(answer.model)} has another answer to prompt "
        f"{quoted(answer.prompt_id)} at {earlier.where}; keep one, or {remedy}"
    )


def read_answer(table: Table, record: Record) -> Answer:
    """Reads one record of a table that `as_answers` returned."""

    def name(column: str) -> str:
        text = table.text(record, column)
        return clean_name(table, text) if text else ""

    prompt_id, model = name("prompt_id"), name("model")
    if not (prompt_id and model):
        empty = "model" if prompt_id else "prompt_id"
        raise table.error(record[ROW], f"{empty} is empty; fill it in, or remove the row")
    try:
        history, reply = _history_and_reply(table, record)
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise table.error(record[ROW], f"its chat cannot be read ({error}); mend it") from None
    systems = [_passages(table, record, "system")]
    while history and history[0].role == SYSTEM:
        systems.append(history.pop(0).text.strip())
    return Answer(
        prompt_id,
        model,
        name("sample"),
        tuple(history),
        tuple(reply),
        system="\n\n".join(dict.fromkeys(filter(None, systems))),
        context=_passages(table, record, "context"),
        reference=_passages(table, record, "reference"),
        category=name("category"),
        where=table.where(record[ROW]),
    )


def _history_and_reply(table: Table, record: Record) -> tuple[list[Turn], list[Turn]]:
    """Splits a record's chat into the history, up to the user's last turn, and the reply."""
    if is_blank(record.get("messages")):
        turns = _turns(table, record, "prompt", USER)
    else:
        turns = chats.turns_of(chats.parse_cell(record["messages"]))
    asked = max((n for n, turn in enumerate(turns, 1) if turn.role == USER), default=0)
    history = [Turn(t.role, t.text.strip()) for t in turns[:asked]]
    reply = turns[asked:]
    answer = _turns(table, record, "answer", ASSISTANT)
    if reply[-1:] != answer:  # A row may give the answer beside a chat that ends with it.
        reply += answer
    # In delimited text, an empty answer and a missing one look the same.
    if not reply and (table.unit != "row" or not table.has("answer")):
        raise table.error(record[ROW], 'answer is missing; write "" if the model gave none')
    return history, reply or [Turn(ASSISTANT, "")]


def _turns(table: Table, record: Record, column: str, role: str) -> list[Turn]:
    """The turns in a cell: those of its chat, or else its text as one turn by `role`."""
    cell = record.get(column)
    if table.separator or not isinstance(cell, str):
        cell = chats.parse_cell(cell)
    if chats.is_chat(cell):
        return chats.turns_of(cell)
    text = table.text(record, column)
    return [] if text is None or (role == USER and not text) else [Turn(role, text)]


def _passages(table: Table, record: Record, column: str) -> str:
    """A cell's text. A list of passages, such as a retriever's, is joined by blank lines."""
    if (cell := record.get(column)) is None:
        return ""
    cell = cell if isinstance(cell, str) else chats.parse_cell(cell)
    if isinstance(cell, list | tuple | dict):
        return "\n\n".join(map(chats.as_text, [cell] if isinstance(cell, dict) else cell)).strip()
    return (table.text(record, column) or "").strip()


def as_answers(table: Table) -> Table:
    """The table under the names of `ANSWER_COLUMNS`, with its other columns kept."""
    if table.has("model_id", "choices"):
        return rewrite_rows(table, "an MT-Bench or Arena-Hard answer", _answers_by_turn)
    if table.has("generator", "output"):
        return rewrite_rows(table, "an AlpacaEval output", _alpaca_answer)
    if table.has("model", "messages", "uid"):
        table = table.renamed("uid", "prompt_id")
    for name in ("prompt_id", "model", "messages" if table.has("messages") else "answer"):
        if not table.has(name):
            raise table.missing(name)
    return table


def _answers_by_turn(record: Record) -> Iterator[Record]:
    rest = dict(record)
    question, model, choices = (rest.pop(name) for name in ("question_id", "model_id", "choices"))
    for turn, content in enumerate(choices[0]["turns"], 1):
        text = message_text(content)
        yield rest | {"prompt_id": turn_id(question, turn), "model": model, "answer": text}


def _alpaca_answer(record: Record) -> Iterator[Record]:
    rest = dict(record)
    prompt, model, output = (rest.pop(name) for name in ("instruction", "generator", "output"))
    rest.setdefault("category", rest.pop("dataset", None))
    asked = {"prompt_id": prompt_digest(prompt), "prompt": prompt}
    yield rest | asked | {"model": model, "answer": output or ""}
