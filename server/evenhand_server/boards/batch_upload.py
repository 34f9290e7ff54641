"""Checks a batch as it arrives, a message at a time, and makes it ready to store."""

from typing import NamedTuple

import numpy as np

from evenhand._core.errors import InputError
from evenhand._core.votes.columns import PROMPT_NAMES, model_count
from evenhand._core.wire.chunks import Columns, from_chunk, join, to_message
from evenhand._core.wire.versions import check_understood
from evenhand.v1.board_service_pb2 import AddBatchRequest
from evenhand.v1.boards_pb2 import BatchHeader
from evenhand.v1.comparisons_pb2 import Catalog, VoteColumns
from evenhand.v1.jobs_pb2 import JobHeader
from evenhand.v1.tasks_pb2 import Controls, FitTask, Task
from evenhand_server.admission import Admission
from evenhand_server.boards.locking import check_entry
from evenhand_server.boards.schema import pack
from evenhand_server.fingerprint import Fingerprint, legacy_forms
from evenhand_server.limits import Limits


class CheckedBatch(NamedTuple):
    """A complete batch. `digest` hashes only its votes, and `data` is the bytes to store."""

    header: BatchHeader
    columns: Columns
    digest: str
    data: bytes

    def has_digest(self, stored: str) -> bool:
        """Whether a batch that was stored with this digest has the same votes."""
        whole, *rest = legacy_forms(list(self.columns), self.header.catalog)
        # Version 0.1 sent a board every column, but its readers may have added no fingerprint.
        earlier = [whole, *(e for e in rest if {*whole[0]} - {*e[0]} == {"judge_fingerprint"})]
        return stored == self.digest or any(
            stored == _digest({name: self.columns[name] for name in names}, catalog)
            for names, catalog in earlier
        )


class BatchUpload:
    """Give it the first message, `add` each later one, then `finish`. Any step may raise."""

    def __init__(self, first: AddBatchRequest | None, limits: Limits) -> None:
        if first is None or not first.HasField("header"):
            raise InputError("header is missing from the upload's first message")
        self._header, self._limits = first.header, limits
        check_entry(first.header.entry, limits)
        if not first.header.catalog.vote_count:
            raise InputError("the batch has no votes; give at least one")
        # The batch is checked against the board's own settings later, once the board is locked.
        task = Task(fit=FitTask(controls=Controls()))
        self._admission = Admission(JobHeader(task=task, catalog=first.header.catalog), limits)
        self._chunks: list[Columns] = []
        self._bytes = 0
        self._take(first)

    def add(self, message: AddBatchRequest) -> None:
        if message.HasField("header"):
            raise InputError("header belongs in the upload's first message only")
        self._take(message)

    def finish(self) -> CheckedBatch:
        self._admission.finish()
        header, columns = self._header, join(self._chunks)
        self._chunks.clear()
        if "prompt_id" not in columns:  # No vote refers to the names, and a job ignores them too.
            columns.pop(PROMPT_NAMES, None)
        header.catalog.num_models = model_count(header.catalog)
        whole = AddBatchRequest(header=header, votes=to_message(VoteColumns, columns))
        return CheckedBatch(header, columns, _digest(columns, header.catalog), pack(whole))

    def _take(self, message: AddBatchRequest) -> None:
        check_understood(message, "gateway")
        self._bytes += message.ByteSize()
        self._limits.check("max_batch_bytes", "the size of the batch in bytes", self._bytes)
        self._chunks.append(from_chunk(message.votes))
        self._admission.add(self._chunks[-1])


def _digest(columns: Columns, catalog: Catalog) -> str:
    if "prompt_id" not in columns:
        # Only the digest can reveal that such a batch is a repeat, so it must ignore row order.
        order = np.lexsort([columns[name] for name in sorted(columns)])
        columns = {name: column[order] for name, column in columns.items()}
    fingerprint = Fingerprint()
    fingerprint.add(columns)
    return fingerprint.digest(catalog)
