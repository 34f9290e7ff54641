"""The gateway's two streams, as cursors with their notices.

The first item of each is a heartbeat, whose cursor says where the stream starts.
"""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from evenhand._client.asynchronous.transport import AsyncGateway
from evenhand._client.job_messages import job_filter
from evenhand._core.wire.protocol import REFIT_PREFIX, JobState
from evenhand._forward.kinds import JOB_KINDS
from evenhand._forward.notices import Notice, board_notice, job_notice
from evenhand.v1.board_service_pb2 import WatchBoardsRequest, WatchBoardsResponse
from evenhand.v1.jobs_pb2 import Job
from evenhand.v1.service_pb2 import WatchJobsRequest, WatchJobsResponse

Stream = AsyncGenerator[tuple[str, Notice | None], None]


async def _jobs(gateway: AsyncGateway, kinds: Sequence[str], after: str) -> Stream:
    states = [JobState(state) for state, kind in JOB_KINDS.items() if kind in kinds]
    request = WatchJobsRequest(filter=job_filter(None, states), after=after)
    async with aclosing(gateway.follow(request, WatchJobsResponse)) as responses:
        async for each in responses:
            is_news = each.HasField("event") and not _is_refit(each.event.job)
            yield each.cursor, job_notice(each.event) if is_news else None


async def _boards(gateway: AsyncGateway, kinds: Sequence[str], after: str) -> Stream:
    request = WatchBoardsRequest(kinds=kinds, after=after)
    async with aclosing(gateway.follow(request, WatchBoardsResponse)) as responses:
        async for each in responses:
            yield each.cursor, board_notice(each.event) if each.HasField("event") else None


def _is_refit(job: Job) -> bool:
    """Whether a board made this job, and so announces its result or failure itself."""
    is_labelled = set(job.labels) == {"board", "revision"}
    return job.request_id.startswith(REFIT_PREFIX) and is_labelled and not job.submitter


STREAMS = {"job": _jobs, "board": _boards}
