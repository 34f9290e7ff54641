"""Moves NumPy columns into and out of messages made of packed, fixed-width fields."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from numpy.typing import NDArray

from evenhand._core.errors import InputError
from evenhand._core.text import quoted
from evenhand.v1.comparisons_pb2 import VoteColumns

# By field name. "outer.inner" is a field of a nested message, or the entry of a map of columns.
Columns = dict[str, NDArray[Any]]
M = TypeVar("M", bound=Message)

CHUNK_BYTES = 1 << 20
DTYPES: dict[int, np.dtype[Any]] = {
    FieldDescriptor.TYPE_DOUBLE: np.dtype("<f8"),
    FieldDescriptor.TYPE_FLOAT: np.dtype("<f4"),
    FieldDescriptor.TYPE_SFIXED32: np.dtype("<i4"),
    FieldDescriptor.TYPE_BOOL: np.dtype(bool),
    FieldDescriptor.TYPE_STRING: np.dtype(object),
}


def build(kind: type[M], **options: Any) -> M:
    """Builds a message one option at a time, so that an error can name the option."""
    message = kind()
    for name, value in options.items():
        try:
            if value is not None:
                message.MergeFrom(kind(**{name: value}))
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{name} cannot be {quoted(value)}; check its type and size") from None
    return message


def to_chunks(kind: type[M], columns: Columns) -> Iterator[M]:
    """Splits the columns into messages of about `CHUNK_BYTES`: first the numbers, then any text."""
    numbers = {name: column for name, column in columns.items() if column.dtype != object}
    rows = CHUNK_BYTES // max(1, sum(column.itemsize for column in numbers.values()))
    for start in range(0, max(map(len, numbers.values()), default=0), rows):
        yield to_message(kind, {name: c[start : start + rows] for name, c in numbers.items()})
    for name in sorted(columns.keys() - numbers.keys()):
        ends = np.cumsum([len(text.encode()) + 4 for text in columns[name]])
        for texts in np.split(columns[name], np.flatnonzero(np.diff(ends // CHUNK_BYTES)) + 1):
            yield to_message(kind, {name: texts})


def upload_messages(kind: Callable[..., M], header: Message, columns: Columns) -> Iterator[M]:
    """Messages with the fields `header` and `votes`. A small set fits in the first."""
    chunks = to_chunks(VoteColumns, columns)
    yield kind(header=header, votes=None if header.ByteSize() > CHUNK_BYTES else next(chunks, None))
    for chunk in chunks:
        yield kind(votes=chunk)


def to_message(kind: type[M], columns: Columns) -> M:
    """One message with all of the columns, however long."""
    message = kind()
    for name, column in columns.items():
        if column.dtype == object:
            getattr(*_owner(message, name)).extend(column)
        else:
            _fill(*_owner(message, name), column)
    return message


def from_chunk(message: Message, prefix: str = "") -> Columns:
    columns: Columns = {}
    for field, values in message.ListFields():
        if _is_map(field):
            for key in sorted(values):
                columns[f"{prefix}{field.name}.{key}"] = np.asarray(values[key].values, np.float64)
        elif field.type == FieldDescriptor.TYPE_MESSAGE:
            columns |= from_chunk(values, f"{prefix}{field.name}.")
        else:
            columns[prefix + field.name] = np.asarray(values, dtype=DTYPES[field.type])
    return columns


def join(chunks: Iterable[Columns]) -> Columns:
    parts = defaultdict(list)
    for chunk in chunks:
        for name, column in chunk.items():
            parts[name].append(column)
    # Each column's parts are freed as soon as they are joined.
    return {name: np.concatenate(parts.pop(name)) for name in list(parts)}


def _owner(message: Message, path: str) -> tuple[Message, str]:
    """The message that holds the column at this path, and the column's field in it."""
    outer, _, rest = path.partition(".")
    if not rest:
        return message, path
    if _is_map(message.DESCRIPTOR.fields_by_name[outer]):
        return getattr(message, outer)[rest], "values"
    return _owner(getattr(message, outer), rest)


def _is_map(field: Any) -> bool:
    return field.message_type is not None and field.message_type.GetOptions().map_entry


def _fill(message: Message, name: str, column: NDArray[Any]) -> None:
    """Fills a packed field by parsing the array's bytes, which is ten times as fast as `extend`."""
    field = message.DESCRIPTOR.fields_by_name[name]
    payload = column.astype(DTYPES[field.type], copy=False).tobytes()
    message.MergeFromString(_varint(field.number << 3 | 2) + _varint(len(payload)) + payload)


def _varint(number: int) -> bytes:
    low, rest = number & 0x7F, number >> 7
    return bytes([low | 0x80]) + _varint(rest) if rest else bytes([low])
