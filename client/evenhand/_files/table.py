"""One source's rows, under Evenhand's own column names, each with its place in the source."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, Self

import polars as pl

from evenhand._core.columns import COLUMN_TYPES
from evenhand._core.controls import FEATURE, is_feature_name
from evenhand._core.errors import InputError
from evenhand._core.text import letters, listed, quoted
from evenhand._files.records import LazyRecords, Record
from evenhand._files.writing import FORMAT_COLUMN

ROW = "#row"

_OF_ANSWERS = ("prompt", "model", "answer", "messages", "system", "context", "reference", "sample")
MAPPABLE = (*COLUMN_TYPES, "winner", "answer_a", "answer_b", *_OF_ANSWERS)
_OF_OTHER_TOOLS = """
    instruction output_1 output_2 generator_1 generator_2 annotator preference dataset output
    generator question_id uid games baseline model_id choices turn model_1 model_2
    g1_winner g2_winner conversation_a conversation_b response_a response_b
"""


def _words(name: object) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower())


def _feature_column(name: object) -> str | None:
    """Our name for a column such as "Citations A", which could be part of a user's own control."""
    words = _words(name)
    stem = "_".join(words[:-1])
    if is_feature_name(stem) and words[-1] in ("a", "b", "difference"):
        return f"{FEATURE}{stem}_{words[-1]}"
    return None


class Headers:
    """Recognises column names in any letter case and spacing. `mapped` is ours to theirs.

    With `keep_all`, a column that it does not know is kept too, as `FEATURE` and its name.
    """

    def __init__(self, mapped: Mapping[str, str], keep_all: bool = False) -> None:
        self._keep_all = keep_all
        for ours in mapped:
            is_misspelt = get_close_matches(ours, MAPPABLE, cutoff=0.85)
            if ours not in MAPPABLE and (is_misspelt or not _feature_column(ours)):
                raise InputError(
                    f"{quoted(ours)} is not one of Evenhand's columns; map a column as "
                    f"OURS=THEIRS, where OURS is one of {', '.join(MAPPABLE)}, "
                    "or NAME_a, NAME_b or NAME_difference for a control of your own"
                )
        known = (*MAPPABLE, *_OF_OTHER_TOOLS.split(), FORMAT_COLUMN)
        self._mapped, self._known = mapped, {letters(name): name for name in known}
        self._theirs = {
            letters(theirs): ours if ours in MAPPABLE else str(_feature_column(ours))
            for ours, theirs in mapped.items()
        }

    def check_mapped(self, given: Sequence[str]) -> None:
        for ours, theirs in self._mapped.items():
            if letters(theirs) not in map(letters, given):
                found = listed(dict.fromkeys(given), 12)
                raise InputError(f"no column {quoted(theirs)} to use as {ours}; there are {found}")

    def score(self, names: Iterable[object]) -> int:
        return len({letters(name) for name in names} & (self._known.keys() | self._theirs.keys()))

    def resolve(self, source: str, names: Sequence[object], strict: bool = True) -> dict[int, str]:
        """Our name for each column that has one, by position."""
        spelled = [letters(name) for name in names]
        ours = {i: self._theirs[name] for i, name in enumerate(spelled) if name in self._theirs}
        taken = set(ours.values())
        for index, name in enumerate(spelled):
            if index not in ours and name in self._known and self._known[name] not in taken:
                ours[index] = self._known[name]
        for name, count in Counter(ours.values()).items():
            if strict and count > 1:
                twins = listed(str(names[index]) for index in ours if ours[index] == name)
                raise InputError(f"{source}: {twins} all mean {name}; keep one of those columns")
        others = {
            index: self._other_column(names[index])
            for index, name in enumerate(spelled)
            if index not in ours and name not in self._known
        }
        counts = Counter([*others.values(), *taken])
        return ours | {i: name for i, name in others.items() if name and counts[name] == 1}

    def _other_column(self, name: object) -> str | None:
        if self._keep_all and (words := _words(name or "")):
            return FEATURE + "_".join(words)
        return _feature_column(name)


@dataclass(frozen=True)
class Table:
    """`rows` is a frame or, where cells may nest or mix types, records. Both hold `ROW`."""

    source: str
    unit: str
    given: Sequence[str]
    names: Collection[str]
    rows: pl.DataFrame | Sequence[Record]
    separator: str | None = None

    @classmethod
    def of_records(
        cls,
        source: str,
        unit: str,
        records: Sequence[Mapping[str, Any]],
        places: Sequence[int],
        headers: Headers,
    ) -> Self:
        """From records under their own keys, and the place of each in the source."""
        spellings: dict[tuple[str, ...], dict[str, str]] = {}
        for place, record in zip(places, records, strict=True):
            if (keys := tuple(record)) not in spellings:
                ours = headers.resolve(f"{source}, {unit} {place}", keys)
                spellings[keys] = {name: keys[index] for index, name in ours.items()}

        def renamed(index: int) -> Record:
            record = records[index]
            values = {name: record[key] for name, key in spellings[tuple(record)].items()}
            values[ROW] = places[index]
            return values

        given = list(dict.fromkeys(key for keys in spellings for key in keys))
        names = {name for ours in spellings.values() for name in ours}
        return cls(source, unit, given, names, LazyRecords(len(records), renamed))

    @classmethod
    def of_frame(
        cls,
        source: str,
        given: Sequence[object],
        frame: pl.DataFrame,
        first_row: int,
        headers: Headers,
        separator: str | None = None,
    ) -> Self:
        ours = headers.resolve(source, given)
        rows = frame.select(
            pl.int_range(first_row, first_row + frame.height).alias(ROW),
            *(pl.nth(index).alias(name) for index, name in ours.items()),
        )
        shown = [str(name) for name in given if name]
        return cls(source, "row", shown, set(ours.values()), rows, separator)

    def has(self, *names: str) -> bool:
        return all(name in self.names for name in names)

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.source}, {self.unit} {row}: {problem}")

    def missing(self, name: str) -> InputError:
        return InputError(
            f"{self.source} has no {name} column (it has {listed(self.given, 12) or 'none'}); "
            f"rename one, or map it with --column {name}=NAME"
        )

    def records(self) -> Iterator[Record]:
        """Without the empty rows."""
        return (record for _, record in self.numbered_records())

    def numbered_records(self) -> Iterator[tuple[int, Record]]:
        """The same, each with the index by which `record` finds it again."""
        rows = self.rows.iter_rows(named=True) if isinstance(self.rows, pl.DataFrame) else self.rows
        for index, record in enumerate(rows):
            if any(
                not (name == ROW or name.startswith(FEATURE) or is_blank(value))
                for name, value in record.items()
            ):
                yield index, record

    def renamed(self, old: str, new: str) -> Self:
        rows, names = self.rows, {*self.names, new} - {old}
        if isinstance(rows, pl.DataFrame):
            return replace(self, names=names, rows=rows.drop(new, strict=False).rename({old: new}))
        lazy = LazyRecords(
            len(rows), lambda index: (record := rows[index]) | {new: record.get(old)}
        )
        return replace(self, names=names, rows=lazy)

    def with_records(self, records: Sequence[Record]) -> Self:
        names = {name for keys in {tuple(record) for record in records} for name in keys} - {ROW}
        return replace(self, names=names, rows=records)

    def frame(self, wanted: Iterable[str]) -> pl.DataFrame:
        names = [name for name in wanted if name in self.names]
        if isinstance(self.rows, pl.DataFrame):
            return self.rows.select(ROW, *names)
        places, cells = [], {name: list[str | None]() for name in names}
        for record in self.rows:
            places.append(record[ROW])
            for name in names:
                cells[name].append(self.text(record, name))
        return pl.DataFrame(
            {ROW: places, **cells}, {ROW: pl.Int64, **dict.fromkeys(names, pl.String)}
        )

    def record(self, index: int) -> Record:
        rows = self.rows
        return rows.row(index, named=True) if isinstance(rows, pl.DataFrame) else rows[index]

    def text(self, record: Record, name: str) -> str | None:
        value = record.get(name)
        if isinstance(value, list | dict):
            raise self.error(record[ROW], f"{name} holds a list or object; it must be one value")
        if value is None or value != value:
            return None
        whole = isinstance(value, float) and value.is_integer()
        # JSON can hold half of a surrogate pair, which nothing else can.
        return str(int(value) if whole else value).encode(errors="replace").decode()


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def first_row(frame: pl.DataFrame, chosen: pl.Series) -> int:
    """The place in its source of the first row that is chosen."""
    return int(frame[ROW].filter(chosen)[0])
