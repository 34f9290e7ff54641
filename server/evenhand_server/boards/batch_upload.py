"""Checks a batch as it arrives, a message at a time, and makes it ready to store."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from evenhand._core.errors import InputError
from evenhand._core.votes.columns import ALL_MECHANICAL, ANNOTATIONS, PROMPT_NAMES, model_count
from evenhand._core.wire.chunks import from_chunk, to_message
from evenhand._core.wire.versions import check_understood
from evenhand.v1.board_service_pb2 import AddBatchRequest
from evenhand.v1.boards_pb2 import BatchHeader
from evenhand.v1.comparisons_pb2 import Catalog, VoteColumns
from evenhand.v1.jobs_pb2 import JobHeader
from evenhand.v1.tasks_pb2 import Controls, FitTask, Task
from evenhand_server.admission import Admission
from evenhand_server.boards.locking import check_entry
from evenhand_server.boards.packed_columns import PackedColumns
from evenhand_server.boards.schema import BARE_DIGEST_LENGTH, pack
from evenhand_server.boards.vote_metadata import VoteMetadata
from evenhand_server.fingerprint import Fingerprint, legacy_forms
from evenhand_server.limits import Limits


class CheckedBatch(NamedTuple):
    """A complete batch. `digest` hashes only its votes, and `data` is its row of `schema.votes`."""

    header: BatchHeader
    columns: PackedColumns
    metadata: VoteMetadata
    digest: str
    data: bytes

    @property
    def bare_digest(self) -> str:
        """What it shares with its copies, whatever their times and both-bad verdicts."""
        return self.digest[:BARE_DIGEST_LENGTH]

    def has_digest(self, stored: str) -> bool:
        """Whether a batch that was stored with this digest has the same votes."""
        whole, *rest = legacy_forms(list(self.columns.names), self.header.catalog)
        # Version 0.1 sent a board every column, but its readers may have added no fingerprint.
        earlier = [whole, *(e for e in rest if {*whole[0]} - {*e[0]} == {"judge_fingerprint"})]
        # The same file used to give no times or both-bad verdicts.
        return stored in (self.digest, self.bare_digest) or any(
            stored == _digest(self.columns, names, catalog) for names, catalog in earlier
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
        self._columns = PackedColumns()
        self._bytes = 0
        self._take(first)

    def add(self, message: AddBatchRequest) -> None:
        if message.HasField("header"):
            raise InputError("header belongs in the upload's first message only")
        self._take(message)

    def finish(self) -> CheckedBatch:
        self._admission.finish()
        header, columns = self._header, self._columns
        if "prompt_id" not in columns.names:  # No vote refers to the names; a job ignores them too.
            columns.drop(PROMPT_NAMES)
        header.catalog.num_models = model_count(header.catalog)
        contents = set(columns.names)
        if "mechanical" in contents and columns.column("mechanical").all():
            contents.add(ALL_MECHANICAL)
        metadata = VoteMetadata.of(header.catalog, contents, self._admission.total_weight)
        data = pack(AddBatchRequest(header=header, votes=to_message(VoteColumns, columns.rest())))
        digest = _digest(columns, columns.names.difference(ANNOTATIONS), header.catalog)
        if columns.names.intersection(ANNOTATIONS):
            digest += "x" + _digest(columns, columns.names, header.catalog)
        return CheckedBatch(header, columns, metadata, digest, data)

    def _take(self, message: AddBatchRequest) -> None:
        check_understood(message, "gateway")
        self._bytes += (size := message.ByteSize())
        self._limits.check("max_batch_bytes", "the size of the batch in bytes", self._bytes)
        columns = from_chunk(message.votes)
        self._admission.add(columns)
        if columns:
            self._columns.add(columns, size)


def _digest(columns: PackedColumns, names: Collection[str], catalog: Catalog) -> str:
    fingerprint = Fingerprint()
    if "prompt_id" in names:
        for name in names:
            for part in columns.parts(name):
                fingerprint.add({name: part})
    else:
        # Only the digest can reveal that such a batch is a repeat, so it must ignore row order.
        # This is `np.lexsort`, with only one column unpacked at a time.
        order = np.arange(catalog.vote_count, dtype=np.uint32)
        for name in sorted(names):
            order = order[np.argsort(columns.column(name)[order], kind="stable")]
        for name in names:
            fingerprint.add({name: columns.column(name)[order]})
    return fingerprint.digest(catalog)
