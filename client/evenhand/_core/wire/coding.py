"""Holds a large fit's probabilities in two bytes a vote, as places in a table of their values.

With the biases removed, votes between the same two models mostly have the same probability.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from evenhand._core.wire.chunks import CHUNK_BYTES, Columns, from_chunk, to_chunks
from evenhand.v1.results_pb2 import CodedColumn, ResultColumns

_NAME, _CODE = "debiased_probabilities", np.dtype("<u2")
_ROWS, _MOST_VALUES = CHUNK_BYTES // _CODE.itemsize, 1 << 16


def result_chunks(columns: Columns, votes: Columns, models: int) -> Iterator[ResultColumns]:
    """A result's long columns in chunks, coded where that pays."""
    if set(columns) != {_NAME} or columns[_NAME].nbytes <= CHUNK_BYTES:
        yield from to_chunks(ResultColumns, columns)
        return
    for start in range(0, len(columns[_NAME]), _ROWS):
        rows = slice(start, start + _ROWS)
        values = columns[_NAME][rows]
        if coded := _coded(values, votes["model_a"][rows], votes["model_b"][rows], models):
            yield ResultColumns(coded_probabilities=coded)
        else:
            yield from to_chunks(ResultColumns, {_NAME: values})


def result_columns(chunk: ResultColumns) -> Columns:
    """The columns in one chunk of a result, coded or not."""
    if not chunk.HasField("coded_probabilities"):
        return from_chunk(chunk)
    coded = chunk.coded_probabilities
    return {_NAME: np.frombuffer(coded.table, "<f8").take(np.frombuffer(coded.codes, _CODE))}


def plain_chunks(chunk: ResultColumns) -> Iterator[ResultColumns]:
    """The same part of a result, for a caller that has not asked for codes."""
    if chunk.HasField("coded_probabilities"):
        yield from to_chunks(ResultColumns, result_columns(chunk))
    else:
        yield chunk


def _coded(
    values: NDArray[np.float64], a: NDArray[np.int32], b: NDArray[np.int32], models: int
) -> CodedColumn | None:
    """The values to the last bit, or None if the table would be too long to pay."""
    room = min(_MOST_VALUES, len(values) // 2) - models**2
    if room < 0:
        return None
    codes, table = (a * models + b).astype(np.intp), np.zeros(models**2, "<f8")
    table[codes] = values
    # A vote that differs from the others of its pair, if only by rounding, has a place of its own.
    odd = np.flatnonzero(table.take(codes).view(np.int64) != values.view(np.int64))
    own, places = np.unique(values[odd].view(np.int64), return_inverse=True)
    if len(own) > room:
        return None
    codes[odd] = len(table) + places
    table = np.concatenate([table, own.view(np.float64)], dtype="<f8")
    return CodedColumn(table=table.tobytes(), codes=codes.astype(_CODE).tobytes())
