"""Writes the blind sheet on which people label pairs, and reads it back.

A row names no model. Its id is a hash of the prompt's id and of the two models in the order shown.
So only someone who has the votes can tell whose answers they are, and no key file is needed.
"""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import permutations
from os import PathLike
from typing import NamedTuple

import polars as pl

from evenhand._core.errors import InputError
from evenhand._core.text import counted, letters, quoted
from evenhand._core.votes.vote_set import LABELLER, SHEET_FINGERPRINT
from evenhand._files.cells.rewriting import rewrite_rows
from evenhand._files.cells.table import ROW, Record, Table, is_blank
from evenhand._files.write.destinations import check_destination, replacing
from evenhand._files.write.frames import to_csv

log = logging.getLogger("evenhand")
# Starts every id. The digit is the format's version.
ID_PREFIX = "eh1"
# Excel holds 32,767 UTF-16 units in a cell. This leaves room for `CUT_MARK`.
LONGEST_CELL = 32_000
CUT_MARK = "\n[CUT OFF: too long for a cell]"
VERDICTS = ("A", "B", "tie", "both bad")


class Row(NamedTuple):
    """One row of a sheet. The field names are its header."""

    pair: str
    prompt: str
    answer_a: str
    answer_b: str
    verdict: str = ""
    notes: str = ""


def pair_id(prompt_id: str, first: str, second: str) -> str:
    return f"{ID_PREFIX}-{_short_hash(prompt_id)}-{_short_hash(prompt_id, first, second)}"


def _short_hash(*texts: str) -> str:
    return hashlib.sha256(repr(texts).encode()).hexdigest()[:12]


def is_sheet(table: Table) -> bool:
    return table.has("pair", "verdict") and not table.has("model_a")


def check_sheet_path(path: str | PathLike[str]) -> str:
    suffix = check_destination(path).suffix.lower()
    if suffix not in (".xlsx", ".csv"):
        raise InputError(f"{path} must end in .xlsx or .csv")
    return suffix


def write_sheet(rows: Iterable[Row], path: str | PathLike[str]) -> None:
    """Writes the rows as .xlsx or .csv. A cell that is too long is cut, with a note in its row."""
    suffix = check_sheet_path(path)
    fitted = list(map(_truncate, rows))
    if cut := sum(bool(row.notes) for row in fitted):
        log.warning("%s had a text too long for a cell; see their notes", counted(cut, "row"))
    with replacing(path) as draft:
        if suffix == ".xlsx":
            _write_workbook(fitted, str(draft))
        else:
            frame = pl.DataFrame(fitted, dict.fromkeys(Row._fields, pl.String), orient="row")
            # Without the byte-order mark, Excel would not take it for UTF-8.
            draft.write_bytes(to_csv(frame).encode("utf-8-sig"))


def _truncate(row: Row) -> Row:
    cut = {
        name: units[: 2 * LONGEST_CELL].decode("utf-16-le", "ignore") + CUT_MARK
        for name, text in row._asdict().items()
        if len(units := text.encode("utf-16-le")) > 2 * LONGEST_CELL
    }
    return row._replace(**cut, notes=f"Too long, and cut off: {', '.join(cut)}") if cut else row


def _write_workbook(rows: Sequence[Row], path: str) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(path, {"in_memory": True}) as book:
        sheet = book.add_worksheet("Labels")
        text = book.add_format({"num_format": "@", "text_wrap": True, "valign": "top"})
        for column, width in enumerate([8, 50, 70, 70, 10, 25]):
            sheet.set_column(column, column, width, text)
        sheet.write_row(0, 0, Row._fields, book.add_format({"bold": True}))
        sheet.freeze_panes(1, 0)
        for number, row in enumerate(rows, 1):
            for column, cell in enumerate(row):
                # The library would pass text of this shape through as the workbook's own markup.
                safe = " " + cell if cell.startswith("<r>") else cell
                if cell:
                    sheet.write_string(number, column, safe)
        verdict = Row._fields.index("verdict")
        choices = {"validate": "list", "source": list(VERDICTS), "error_type": "warning"}
        sheet.data_validation(1, verdict, max(len(rows), 1), verdict, choices)


def sheet_votes(sheet: Table, answered: Iterable[tuple[str, str]]) -> Table:
    """The rows that have a verdict, as votes. `answered` has every known (prompt id, model)."""
    models: defaultdict[str, set[str]] = defaultdict(set)
    for prompt_id, model in answered:
        models[prompt_id].add(model)
    # From the hash in a pair's id to the prompt's id when the sheet was drawn, and its id now.
    known = {prompt_id: prompt_id for prompt_id in models} | dict(sheet.origin.stored_ids)
    prompts = {_short_hash(id_then): (id_then, id_now) for id_then, id_now in known.items()}
    blank = []
    for name in sheet.given:
        if "verdict" in letters(name) and letters(name) != "verdict":
            raise InputError(
                f"{sheet.source}: only the column verdict is read, so {quoted(name)} would be "
                "lost; give each labeller a copy of the sheet"
            )

    def as_vote(record: Record) -> list[Record]:
        if is_blank(record.get("verdict")):
            blank.append(record[ROW])
            return []
        if letters(record["verdict"]).isdecimal():
            raise ValueError(f"verdict is {quoted(record['verdict'])}, not A, B or tie")
        given = str(record.get("pair") or "").strip().lower()
        id_then, prompt_id = prompts.get(given.partition("-")[2].partition("-")[0], ("", ""))
        for first, second in permutations(models.get(prompt_id, ()), 2):
            if pair_id(id_then, first, second) == given:
                sides = {"model_a": first, "model_b": second, "winner": record["verdict"]}
                judge = {"judge": LABELLER, "judge_fingerprint": SHEET_FINGERPRINT}
                return [{**sides, "prompt_id": prompt_id, **judge}]
        raise sheet.error(
            record[ROW],
            f"the pair {quoted(given)} is in no other file; give the votes that the sheet was "
            "drawn from too, and leave its pair column as it was",
        )

    votes = rewrite_rows(sheet, "a sheet of labels", as_vote)
    if blank:
        log.info("%s has %s with no verdict yet", sheet.source, counted(len(blank), "row"))
    return votes
