"""Large messages, watches that start at once, and mistakes in a call."""

import asyncio

import grpc
import numpy as np
import pytest

import evenhand as eh
from evenhand.v1 import service_pb2 as pb
from evenhand.v1.results_pb2 import Summary
from evenhand.v1.service_pb2_grpc import EvenhandServiceStub
from tests.support.jobs import quick

pytestmark = pytest.mark.slow


def test_a_stock_client_reads_a_page_of_jobs_with_long_labels(cluster):
    gateway, labels = cluster.gateway(), {f"{n:é>250}": "é" * 250 for n in range(16)}
    with gateway.client() as client, grpc.insecure_channel(gateway.address) as channel:
        ids = [client.submit(quick(), labels=labels).id for _ in range(300)]
        request, found = pb.ListJobsRequest(page_size=1000), []
        while not found or request.page_token:
            page = EvenhandServiceStub(channel).ListJobs(request)
            found += [job.id for job in page.jobs]
            request.page_token = page.next_page_token
    assert found == ids[::-1]


def test_a_stock_client_reads_a_large_summary_in_pieces(service, client):
    rows = np.arange(12_000)
    a, b = ([f"{n % 200:m>250}" for n in rows + side] for side in (0, 1))
    many = eh.Comparisons(a, b, [0.5] * len(rows), category=(rows // 200).astype(str))
    job = client.submit(eh.Fit(many, by_category=True, baseline=a[0]))
    result = job.result(120)
    assert result.summary.ByteSize() > 4 << 20
    with grpc.insecure_channel(service.address) as channel:
        request = pb.ReadResultRequest(job_id=job.id, split_summary=True)
        pieces = [part.summary_piece for part in EvenhandServiceStub(channel).ReadResult(request)]
    assert Summary.FromString(b"".join(pieces)).fit == result.summary
    # A released client does not ask for pieces, and must get the summary whole.
    with grpc.insecure_channel(service.address, [("grpc.max_receive_message_length", -1)]) as wide:
        (part,) = EvenhandServiceStub(wide).ReadResult(pb.ReadResultRequest(job_id=job.id))
    assert part.summary.fit == result.summary


def test_a_header_under_4_mib_is_accepted(client):
    rows = np.arange(70_000)
    judges = [f"{n:j>48}" for n in rows]
    many = eh.Comparisons(rows % 2, 1 - rows % 2, rows % 2, prompt_id=rows, judge=judges)
    assert client.run(eh.Arbitrate(many), timeout=120).summary.pairs == 70_000


def test_an_async_watch_sees_a_job_submitted_before_it_is_read(cluster):
    async def first_event(address):
        async with eh.AsyncClient(address) as client:
            events = client.watch()
            job = await client.submit(quick())
            return job.id, (await asyncio.wait_for(anext(events), 20)).job_id

    submitted, seen = asyncio.run(first_event(cluster.gateway().address))
    assert seen == submitted


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda client: client.job(5), "id is text"),
        (lambda client: client.job("\ud800"), "job_id cannot be"),
        (lambda client: client.run(quick().votes), "give a Fit"),
        (lambda _: eh.run_local(quick().votes), "give a Fit"),
        (lambda client: client.run(quick(), timeout="5"), "must be seconds"),
        (lambda client: client.submit(quick(), labels={"a": "\ud800"}), "labels cannot be"),
        (lambda _: eh.Comparisons(["a"], ["b\ud800"], [1]), "row 0.*half of a character"),
    ],
    ids=range(7),
)
def test_a_mistake_is_an_input_error(client, mistake, cause):
    with pytest.raises(eh.InputError, match=cause):
        mistake(client)
