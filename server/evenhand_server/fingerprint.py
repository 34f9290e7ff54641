"""Tells whether two uploads have the same content."""

import hashlib
from collections import defaultdict

import numpy as np
from google.protobuf.message import Message

from evenhand._core.wire import Columns


class Fingerprint:
    """The same for the same header and votes, however those were cut into messages."""

    def __init__(self) -> None:
        self._columns: defaultdict[str, hashlib._Hash] = defaultdict(hashlib.sha256)

    def add(self, columns: Columns) -> None:
        for name, column in columns.items():
            if column.dtype == object:
                self._columns[name].update("".join(f"{len(t)}:{t}" for t in column).encode())
            else:
                self._columns[name].update(np.ascontiguousarray(column).data)

    def finish(self, header: Message) -> str:
        whole = hashlib.sha256(header.SerializeToString(deterministic=True))
        for name in sorted(self._columns):
            whole.update(name.encode() + self._columns[name].digest())
        return whole.hexdigest()
