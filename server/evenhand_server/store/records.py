"""Reads the fields that a job's hash and its events share."""

from collections.abc import Mapping, Sequence

from evenhand.v1.jobs_pb2 import Job, JobState

_TIMES = {b"created": "create_time", b"started": "start_time", b"finished": "finish_time"}


def job_from_list(flat: Sequence[bytes]) -> Job:
    return job_from_fields(dict(zip(flat[::2], flat[1::2], strict=True)))


def job_from_fields(fields: Mapping[bytes, bytes]) -> Job:
    job = Job.FromString(fields[b"record"])
    job.state = JobState.ValueType(int(fields[b"state"]))
    job.attempts = int(fields.get(b"attempts", 0))
    for name in ("worker", "pool", "device"):
        setattr(job, name, fields.get(name.encode(), b"").decode())
    job.pool_has_no_worker = b"unserved" in fields
    for field, name in _TIMES.items():
        if field in fields:
            getattr(job, name).FromMilliseconds(int(fields[field]))
    if b"failure" in fields:
        job.failure.MergeFromString(fields[b"failure"])
    if b"progress" in fields:
        job.progress.MergeFromString(fields[b"progress"])
    return job
