"""Reads votes that name the better and the worse model, and ties marked in a column."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from evenhand._core.errors import InputError
from evenhand._core.text import letters, listed, quoted
from evenhand._files.cells.chats import is_chat, parse_cell
from evenhand._files.cells.rewriting import rewrite_rows
from evenhand._files.cells.table import Record, Table
from evenhand._files.votes.winners import BOTH_BAD_WORDS, SIDE_WORDS

_COLUMN_PAIRS = (
    ("winner", "loser"),
    ("winner_model", "loser_model"),
    ("chosen_model", "rejected_model"),
    ("chosen", "rejected"),
)
_YES = ("1", "1.0", "true", "yes", "y", "x", "tie", "draw")
_NO = ("", "0", "0.0", "false", "no", "n")
_TIED, _WON = ("0.5", "0,5", "tie", "draw"), ("", "1", "1.0", "win")
# No model's name is longer than this, or has this many words.
LONGEST_NAME, MOST_WORDS = 120, 8
_NAME_THE_MODELS = (
    "map the columns that name the two models with --column winner=NAME --column loser=NAME"
)


def from_winner_and_loser(table: Table) -> Table:
    """The table with the winner as model_a, if it has a winner and a loser."""
    for winner, loser in _COLUMN_PAIRS:
        if table.has(winner, loser):
            rewrite = partial(_winner_first, table, winner, loser)
            votes = rewrite_rows(table, "winner and loser", rewrite)
            _check_are_models(table, votes, winner)
            return replace(votes, mapped=set(votes.mapped) - {winner, loser})
    return table


def with_marked_ties(table: Table) -> Table:
    """The two-sided table with a tie wherever its column called tie says so."""
    ties = {name: tie for name, tie in (("outcome", 0.5), ("winner", "tie")) if table.has(name)}
    if not (ties and table.has("tie")):
        return table

    def marked(record: Record) -> Iterator[Record]:
        is_tie = _word(table, record, "tie") in _YES
        if is_tie and letters(_word(table, record, "winner")) in BOTH_BAD_WORDS:
            yield record | ties | {"winner": record["winner"]}
        else:
            yield record | ties if is_tie else record

    return rewrite_rows(table, "votes", marked)


def _word(table: Table, record: Record, name: str) -> str:
    return (table.text(record, name) or "").strip().lower()


def _winner_first(table: Table, winner: str, loser: str, record: Record) -> Iterator[Record]:
    vote = {name: value for name, value in record.items() if name not in (winner, loser)}
    for side, name in (("a", winner), ("b", loser)):
        model = vote[f"model_{side}"] = record.get(name)
        text = str(model)
        is_long = len(text) > LONGEST_NAME or len(text.split()) > MOST_WORDS
        if is_long or isinstance(model, list | dict):
            raise ValueError(f"{name} holds an answer, not a model's name; {_NAME_THE_MODELS}")
    if winner != "chosen" and table.has("chosen", "rejected") and not table.has("answer_a"):
        vote["answer_a"] = _last_message(record.get("chosen"))
        vote["answer_b"] = _last_message(record.get("rejected"))
    tied, outcome = _word(table, record, "tie"), _word(table, record, "outcome")
    if letters(outcome) in BOTH_BAD_WORDS:
        vote["both_bad"], outcome = True, "tie"
    if tied not in (*_YES, *_NO):
        raise ValueError(f"tie is {quoted(tied)}, not true or false")
    if outcome not in (*_TIED, *_WON):
        raise ValueError(f"outcome is {quoted(outcome)}; beside a winner it can only be win or tie")
    if str(vote["model_a"]).strip().lower() in ("tie", "draw"):
        raise ValueError("a tie must name both models, and be marked in a column called tie")
    yield vote | {"outcome": 0.5 if tied in _YES or outcome in _TIED else 1, "order_known": False}


def _last_message(cell: Any) -> Any:
    chat = parse_cell(cell)
    return chat[-1].get("content") if is_chat(chat) else cell


def _check_are_models(table: Table, votes: Table, winner: str) -> None:
    """Raises if the winners and losers look like sides or short answers, not models' names."""
    names = {str(vote[side]) for vote in votes.records() for side in ("model_a", "model_b")}
    # A and B may well be models, in a file that has no other columns to name any.
    described = set(table.names) - {"model_1", "model_2"}
    are_sides = names and {*map(letters, names)} <= SIDE_WORDS.keys()
    if are_sides and len(table.given) > len(described) + 1:
        raise InputError(
            f"{table.source}: {listed(sorted(names))} look like sides, not models; map the columns "
            f"that name the models with --column model_a=NAME --column model_b=NAME, and add "
            f"--column winner={winner}"
        )
    if winner == "chosen" and table.has("prompt") and len(names) > len(votes.rows):
        problem = f"chosen and rejected look like answers; {_NAME_THE_MODELS}"
        raise InputError(f"{table.source}: {problem}")
