"""One source's rows under Evenhand's column names, each with its row number in the source."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple, Self

import polars as pl

from evenhand._core.errors import InputError
from evenhand._core.text import listed, quoted
from evenhand._core.votes.controls import FEATURE
from evenhand._files.cells.headers import Headers

# The columns that say where a row came from: its row number, and the index of its source.
ROW, SOURCE = "#row", "#source"
# A vote made from two scores uses those columns for side A, and these for side B.
ROW_B, SOURCE_B = "#row_b", "#source_b"
Record = dict[str, Any]


class LazyRecords(Sequence[Record]):
    """Records that are built on access, so that a million of them need not be held at once."""

    def __init__(self, count: int, make: Callable[[int], Record]) -> None:
        self._indices, self._make = range(count), make

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        return self._make(self._indices[index])

    def __iter__(self) -> Iterator[Record]:
        return map(self._make, self._indices)


class Metric(NamedTuple):
    """One metric of a log: the columns that it adds to each record, and its reducer."""

    columns: Sequence[Record]
    reducer: str | None


@dataclass(frozen=True)
class Origin:
    """What a tool's log says about its run; see `Log`. `reducer` is that of the chosen metric."""

    task: str | None = None
    reducer: str | None = None
    stored_ids: Mapping[str, str] = field(default_factory=dict)
    # All the log's metrics, unless the user picked one.
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    undirected: Collection[str] = ()


@dataclass(frozen=True)
class Table:
    """One source's rows, as a frame or, where cells may nest or mix types, as records.

    Every row has `ROW`. Messages call the source `source` and a row `unit`, such as "line". `given`
    has the source's own column names, and `names` has ours. `mapped` are those of ours that the
    user mapped. `separator` is set only for delimited text.
    """

    source: str
    unit: str
    given: Sequence[str]
    names: Collection[str]
    mapped: Collection[str]
    rows: pl.DataFrame | Sequence[Record]
    separator: str | None = None
    # The evaluation tool whose log this is.
    tool: str | None = None
    origin: Origin = field(default_factory=Origin)
    # What the source calls its scores, if not "score".
    score_name: str | None = None

    @classmethod
    def from_records(
        cls,
        source: str,
        unit: str,
        records: Sequence[Mapping[str, Any]],
        places: Sequence[int],
        headers: Headers,
        layouts: Mapping[tuple[str, ...], int] | None = None,
    ) -> Self:
        """Builds a table from records under the source's keys. `places` are their row numbers.

        `layouts` has each distinct tuple of keys, with the row number of its first record. A caller
        that has already seen the records gives it to save a pass over them.
        """
        if layouts is None:
            layouts = {}
            for place, record in zip(places, records, strict=True):
                layouts.setdefault(tuple(record), place)
        given = list(dict.fromkeys(chain.from_iterable(layouts)))
        mapped = set(headers.find_mapped(given))
        spellings = {
            keys: headers.resolve(f"{source}, {unit} {place}", keys, mapped)
            for keys, place in layouts.items()
        }
        # By layout: our name, the source's key and, if a path leads into the cell, its column.
        moves = {
            keys: [(name, keys[c.position], c if c.path else None) for name, c in ours.items()]
            for keys, ours in spellings.items()
        }

        def renamed(index: int) -> Record:
            record, values = records[index], {}
            for name, key, nested in moves[tuple(record)]:
                values[name] = nested.value_in(record[key]) if nested else record[key]
            values[ROW] = places[index]
            return values

        rows = LazyRecords(len(records), renamed)
        names = {name for ours in spellings.values() for name in ours}
        for name in {n for ours in spellings.values() for n, column in ours.items() if column.path}:
            if all(row.get(name) is None for row in rows):
                raise InputError(
                    f"{source} has nothing at {quoted(headers.mapped[name])} in any {unit}; check "
                    "the path, whose parts are keys, or places in a list from 0"
                )
        score_name = headers.score_name(mapped)
        return cls(source, unit, given, names, mapped, rows, score_name=score_name)

    @classmethod
    def from_frame(
        cls,
        source: str,
        given: Sequence[object],
        frame: pl.DataFrame,
        places: pl.Series,
        headers: Headers,
        separator: str | None = None,
        unit: str = "row",
    ) -> Self:
        """Builds a table from a frame with the header `given`. `places` are its row numbers."""
        ours = headers.resolve(source, given)
        if any(column.path for column in ours.values()):
            keys = list(map(str, given))
            records = LazyRecords(len(frame), lambda n: dict(zip(keys, frame.row(n), strict=False)))
            table = cls.from_records(source, unit, records, places.to_list(), headers)
            return replace(table, separator=separator)
        columns = [pl.nth(column.position).alias(name) for name, column in ours.items()]
        rows = frame.select(places.alias(ROW), *columns)
        shown = [str(name) for name in given if name]
        mapped = set(headers.find_mapped(given))
        score_name = headers.score_name(mapped)
        return cls(source, unit, shown, set(ours), mapped, rows, separator, score_name=score_name)

    def has(self, *names: str) -> bool:
        return all(name in self.names for name in names)

    def has_plain(self, name: str) -> bool:
        """Whether it has this column, with no list or object in it."""
        if not self.has(name):
            return False
        if isinstance(self.rows, pl.DataFrame):
            dtype = self.rows[name].dtype
            return not (dtype.is_nested() or dtype == pl.Object)
        return not any(isinstance(record.get(name), list | dict) for record in self.rows)

    def where(self, row: int) -> str:
        return f"{self.source}, {self.unit} {row}"

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.where(row)}: {problem}")

    def missing(self, name: str) -> InputError:
        return InputError(
            f"{self.source} has no {name} column (it has {listed(self.given, 12) or 'none'}); "
            f"rename one, or map it with --column {name}=NAME"
        )

    def records(self) -> Iterator[Record]:
        """Each row that is not empty, as a record."""
        return (record for _, record in self.numbered_records())

    def numbered_records(self) -> Iterator[tuple[int, Record]]:
        """Each row that is not empty, with the index that `record` takes."""
        rows = self.rows.iter_rows(named=True) if isinstance(self.rows, pl.DataFrame) else self.rows
        for index, record in enumerate(rows):
            for name in record:
                if name != ROW and not name.startswith(FEATURE) and not is_blank(record[name]):
                    yield index, record
                    break

    def renamed(self, old: str, new: str) -> Self:
        rows, names = self.rows, {*self.names, new} - {old}
        if isinstance(rows, pl.DataFrame):
            return replace(self, names=names, rows=rows.drop(new, strict=False).rename({old: new}))
        return self._map_lazily(names, lambda record: record | {new: record.get(old)})

    def without(self, *names: str) -> Self:
        """The table as if it lacked these columns."""
        rows, kept = self.rows, set(self.names) - set(names)
        if isinstance(rows, pl.DataFrame):
            return replace(self, names=kept, rows=rows.drop(names, strict=False))
        return self._map_lazily(kept, lambda row: {k: v for k, v in row.items() if k not in names})

    def _map_lazily(self, names: Collection[str], change: Callable[[Record], Record]) -> Self:
        rows = LazyRecords(len(self.rows), lambda index: change(self.record(index)))
        return replace(self, names=names, rows=rows)

    def with_records(self, records: Sequence[Record]) -> Self:
        names = {name for keys in {tuple(record) for record in records} for name in keys} - {ROW}
        return replace(self, names=names, rows=records)

    def frame(self, wanted: Iterable[str]) -> pl.DataFrame:
        """`ROW` and those of the wanted columns that the table has. Records' cells become text."""
        names = [name for name in wanted if name in self.names]
        if isinstance(self.rows, pl.DataFrame):
            return self.rows.select(ROW, *names)
        places, cells = [], {name: list[str | None]() for name in names}
        for record in self.rows:
            places.append(record[ROW])
            for name in names:
                cells[name].append(self.text(record, name))
        schema = {ROW: pl.Int64, **dict.fromkeys(names, pl.String)}
        return pl.DataFrame({ROW: places, **cells}, schema)

    def record(self, index: int) -> Record:
        rows = self.rows
        return rows.row(index, named=True) if isinstance(rows, pl.DataFrame) else rows[index]

    def text(self, record: Record, name: str) -> str | None:
        """A record's cell as text, or None if it is missing. A list or an object is an error."""
        value = record.get(name)
        if isinstance(value, list | dict):
            raise self.error(record[ROW], f"{name} holds a list or object; it must be one value")
        if value is None or value != value:
            return None
        whole = isinstance(value, float) and value.is_integer()
        # JSON can hold a lone surrogate, which UTF-8 cannot.
        return str(int(value) if whole else value).encode(errors="replace").decode()


def row_numbers(first: int, frame: pl.DataFrame) -> pl.Series:
    """Consecutive row numbers for a frame, starting at `first`."""
    return pl.int_range(first, first + frame.height, eager=True)


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def first_row(frame: pl.DataFrame, chosen: pl.Series) -> int:
    """The source's row number of the first row where `chosen` is true."""
    return int(frame[ROW].filter(chosen)[0])
