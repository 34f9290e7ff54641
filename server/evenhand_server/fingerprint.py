"""Tells whether two uploads have the same content, so that a request id names one job or batch."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from itertools import combinations

import numpy as np
from google.protobuf.message import Message

from evenhand._core.errors import InputError
from evenhand._core.text import quoted
from evenhand._core.votes.columns import ANNOTATIONS, NAME_TABLES, PROMPT_NAMES
from evenhand._core.votes.controls import FEATURE, STYLE_COLUMNS
from evenhand._core.wire.chunks import Columns
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.jobs_pb2 import JobHeader

# Starts a job's digest. One without it was stored by version 0.1.
_JOB_DIGEST_MARK = "2:"
# The columns of version 0.1. The same file, read today, may give others too.
_LEGACY_COLUMNS = {
    *("model_a", "model_b", "outcome", "length_a", "length_b", "length_difference", "prompt_id"),
    *("judge", "judge_fingerprint", "category", "weight", "order_known", "style", FEATURE),
}
# That version left each of these out of some jobs, or did not make it from a prompt's text.
_SOMETIMES_UNSENT = ("judge", "judge_fingerprint", "category", "prompt_id", "style", FEATURE)


def request_key(request_id: str) -> str:
    """The hash that a request id is stored under, or "" for no id."""
    return request_id and hashlib.sha256(request_id.encode()).hexdigest()


def request_id_reused(request_id: str) -> InputError:
    message = f"request_id {quoted(request_id)} was used for other content; choose a new one"
    return InputError(message, "REQUEST_ID_REUSED")


class Fingerprint:
    """A hash of an upload that does not depend on how its votes were cut into messages."""

    def __init__(self) -> None:
        self._columns: defaultdict[str, hashlib._Hash] = defaultdict(hashlib.sha256)

    def add(self, columns: Columns) -> None:
        for name, column in columns.items():
            if column.dtype == object:
                self._columns[name].update("".join(f"{len(t)}:{t}" for t in column).encode())
            else:
                self._columns[name].update(np.ascontiguousarray(column).data)

    def digest(self, header: Message, names: Collection[str] | None = None) -> str:
        """The hash of the header and of the named columns, which by default are all."""
        whole = hashlib.sha256(header.SerializeToString(deterministic=True))
        for name in sorted(self._columns if names is None else names):
            whole.update(name.encode() + self._columns[name].digest())
        return whole.hexdigest()

    def job_digest(self, header: JobHeader) -> str:
        return _JOB_DIGEST_MARK + self.digest(header)

    def legacy_job_digests(self, header: JobHeader) -> Iterator[str]:
        """Each digest under which an earlier version may have stored this same job."""
        # The same file used to give no times or both-bad verdicts.
        yield _JOB_DIGEST_MARK + self.digest(header, self._columns.keys() - ANNOTATIONS)
        for names, catalog in legacy_forms(list(self._columns), header.catalog):
            earlier = copy(header)
            earlier.catalog.CopyFrom(catalog)
            yield self.digest(earlier, names)


def legacy_forms(names: Sequence[str], catalog: Catalog) -> Iterator[tuple[list[str], Catalog]]:
    """Each set of columns, with its catalog, that version 0.1 may have sent for the same votes."""
    known = [name for name in names if _kind(name) in _LEGACY_COLUMNS]
    optional = [name for name in _SOMETIMES_UNSENT if any(_kind(n) == name for n in known)]
    for count in range(len(optional) + 1):
        for unsent in combinations(optional, count):
            kept = [name for name in known if _kind(name) not in unsent]
            tables = {t: getattr(catalog, t) for name, t in NAME_TABLES.items() if name in kept}
            earlier = Catalog(models=catalog.models, num_models=catalog.num_models, **tables)
            earlier.vote_count = catalog.vote_count
            yield kept, earlier


def _kind(column: str) -> str:
    """A name that the columns which are sent or left out together have in common."""
    if column in STYLE_COLUMNS:
        return "style"
    if column == PROMPT_NAMES:
        return "prompt_id"
    return FEATURE if column.startswith(FEATURE) else column
