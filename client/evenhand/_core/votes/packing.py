"""Sends each column of a large job in the narrowest type that holds it exactly.

A packed column widens to the very bytes that the plain one has, so the checks on it, its
fingerprint and the fit are the same whichever way it travelled.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evenhand._core.errors import InputError
from evenhand._core.text import quoted
from evenhand._core.votes.columns import COLUMN_TYPES
from evenhand._core.votes.controls import FEATURE
from evenhand._core.wire.chunks import CHUNK_BYTES, Columns, from_chunk, to_chunks, upload_messages
from evenhand._core.wire.versions import check_understood, upgrade_needed
from evenhand.v1 import comparisons_pb2 as pb
from evenhand.v1.jobs_pb2 import JobHeader
from evenhand.v1.service_pb2 import SubmitJobRequest

_Kind: TypeAlias = "pb.PackedType.ValueType"
# Narrowest first.
_TYPES: dict[_Kind, np.dtype[Any]] = {
    pb.PACKED_TYPE_UINT8: np.dtype("u1"),
    pb.PACKED_TYPE_HALVES: np.dtype("u1"),
    pb.PACKED_TYPE_INT16: np.dtype("<i2"),
    pb.PACKED_TYPE_UINT16: np.dtype("<u2"),
    pb.PACKED_TYPE_INT32: np.dtype("<i4"),
    pb.PACKED_TYPE_FLOAT: np.dtype("<f4"),
    pb.PACKED_TYPE_DOUBLE: np.dtype("<f8"),
}
# A type is tried on this many values before it is tried on all.
_SAMPLE = 64
# How a serialized `PackedVotes` starts, and a `VoteColumns` never does: the tag of its one field.
_PACKED_TAG = pb.PackedVotes(columns=[pb.PackedColumn()]).SerializeToString()[:-1]


def job_messages(header: JobHeader, columns: Columns) -> Iterator[SubmitJobRequest]:
    """A job's upload. Votes that fit in one message go plain, as packing would save no time."""
    numbers = {name: column for name, column in columns.items() if column.dtype != object}
    if sum(column.nbytes for column in numbers.values()) <= CHUNK_BYTES:
        yield from upload_messages(SubmitJobRequest, header, columns)
        return
    yield SubmitJobRequest(header=header)
    # Packing about halves a chunk. One that does not shrink is still well within a message.
    rows = 2 * CHUNK_BYTES // sum(_plain_type(name).itemsize for name in numbers)
    for start in range(0, len(numbers["outcome"]), rows):
        request = SubmitJobRequest()
        for name, column in numbers.items():
            kind, values = _narrowed(column[start : start + rows], _plain_type(name))
            request.packed_votes.columns.add(name=name, type=kind, values=values.tobytes())
        yield request
    texts = {name: column for name, column in columns.items() if name not in numbers}
    for chunk in to_chunks(pb.VoteColumns, texts):
        yield SubmitJobRequest(votes=chunk)


def votes_in(request: SubmitJobRequest) -> tuple[pb.VoteColumns | pb.PackedVotes, Columns]:
    """The chunk of votes in one message of an upload, and its columns in their plain types."""
    if not request.HasField("packed_votes"):
        return request.votes, from_chunk(request.votes)
    if request.HasField("votes"):
        raise InputError("a message has both votes and packed_votes; send them in separate ones")
    narrow = _unpacked(request.packed_votes, "gateway")
    columns = {name: each.astype(_plain_type(name), copy=False) for name, each in narrow.items()}
    return request.packed_votes, columns


def stored_votes(chunks: Iterable[bytes]) -> Columns:
    """Joins a job's stored chunks, plain or packed. Each value is widened as it is put in place."""
    parts = defaultdict(list)
    for stored in chunks:
        for name, part in _stored_columns(stored).items():
            parts[name].append(part)
    # Each column's parts are freed as soon as they are joined.
    return {
        name: np.concatenate(parts.pop(name), dtype=_plain_type(name), casting="unsafe")
        for name in list(parts)
    }


def _stored_columns(stored: bytes) -> Columns:
    kind = pb.PackedVotes if stored.startswith(_PACKED_TAG) else pb.VoteColumns
    check_understood(chunk := kind.FromString(stored), "worker")
    return _unpacked(chunk, "worker") if isinstance(chunk, pb.PackedVotes) else from_chunk(chunk)


def _plain_type(name: str) -> np.dtype[Any]:
    other = np.float64 if name.startswith(FEATURE) else object
    return COLUMN_TYPES.get(name, np.dtype(other))


def _suits(kind: _Kind, plain: np.dtype[Any]) -> bool:
    """Whether the plain type holds every value of the packed one. A flag is any byte but 0."""
    if plain.kind == "b":
        return kind == pb.PACKED_TYPE_UINT8
    return plain.kind == "f" if kind == pb.PACKED_TYPE_HALVES else np.can_cast(_TYPES[kind], plain)


def _narrowed(column: NDArray[Any], plain: np.dtype[Any]) -> tuple[_Kind, NDArray[Any]]:
    column = np.ascontiguousarray(column, plain)
    for kind, packed in _TYPES.items():
        if packed == plain or plain.kind == "b":
            return kind, column
        is_likely = _suits(kind, plain) and _exactly(kind, column[:_SAMPLE]) is not None
        if is_likely and (values := _exactly(kind, column)) is not None:
            return kind, values
    raise AssertionError(f"no packed type holds {plain}")


def _exactly(kind: _Kind, column: NDArray[Any]) -> NDArray[Any] | None:
    """The column in this type, or None if any bit would be lost, even the sign of a zero."""
    with np.errstate(all="ignore"):
        values = (2 * column if kind == pb.PACKED_TYPE_HALVES else column).astype(_TYPES[kind])
        back, bits = _numbers(kind, values).astype(column.dtype), f"u{column.itemsize}"
    return values if np.array_equal(back.view(bits), column.view(bits)) else None


def _numbers(kind: _Kind, values: NDArray[Any]) -> NDArray[Any]:
    return values * np.float32(0.5) if kind == pb.PACKED_TYPE_HALVES else values


def _unpacked(votes: pb.PackedVotes, receiver: str) -> Columns:
    """The columns, still narrow. Refuses any that would not widen to a plain one."""
    columns: Columns = {}
    for column in votes.columns:
        name, kind, data = column.name, column.type, column.values
        if (plain := _plain_type(name)).hasobject:
            raise upgrade_needed(receiver, f"a packed column {quoted(name)}")
        if kind and kind not in _TYPES:
            raise upgrade_needed(receiver, f"packed type {kind}")
        if not kind or not _suits(kind, plain):
            types = ", ".join(pb.PackedType.Name(each) for each in _TYPES if _suits(each, plain))
            raise InputError(f"{quoted(name)} cannot be {pb.PackedType.Name(kind)}; use {types}")
        if name in columns:
            raise InputError(f"{quoted(name)} is in packed_votes twice; give each column once")
        if len(data) % _TYPES[kind].itemsize:
            raise InputError(
                f"{quoted(name)} has {len(data):,} bytes, which is no whole number of "
                f"{pb.PackedType.Name(kind)}; check its type"
            )
        columns[name] = _numbers(kind, np.frombuffer(data, _TYPES[kind]))
    return columns if any(map(len, columns.values())) else {}
