"""The RPCs, through a real gateway, Redis and worker."""

import asyncio
import json
import threading
import uuid
from itertools import islice

import grpc
import numpy as np
import pandas as pd
import pytest
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from grpc_status import rpc_status

import evenhand as eh
from evenhand.v1 import service_pb2 as pb
from evenhand.v1.service_pb2_grpc import EvenhandServiceStub
from tests.support import reference
from tests.support.cluster import eventually, free_port
from tests.support.command import command
from tests.support.jobs import assert_same_fit, quick, slow, votes, wait_until_running
from tests.support.known_answers import DESCENT
from tests.support.simulation import ALL_CONTROLS, FAMILIES, simulate

VOTE = {"model_a": [0], "model_b": [1], "outcome": [1]}


@pytest.fixture
def stub(service):
    with grpc.insecure_channel(service.address) as channel:
        yield EvenhandServiceStub(channel)


def header(count, fit=None, **fields):
    return {"task": {"fit": fit or {}}, "catalog": {"vote_count": count, "num_models": 2}, **fields}


def upload(stub, *messages):
    return stub.SubmitJob(iter(pb.SubmitJobRequest(**message) for message in messages)).job


@pytest.mark.parametrize(("arguments", "expected"), DESCENT)
def test_the_known_answers_hold_locally_and_through_the_service(client, arguments, expected):
    models, a, b, delta, y, steps, rate = arguments
    given = eh.Comparisons(a, b, y, length_difference=delta, num_models=models)
    task = eh.Fit(given, steps=steps, learning_rate=rate)
    for result in (eh.run_local(task), client.run(task)):
        found = (result.length_coefficient, result.debiased_probabilities, result.model_win_rates)
        for got, wanted in zip(found, expected, strict=True):
            np.testing.assert_allclose(got, wanted, atol=1e-6)


@pytest.mark.slow
def test_alpacaeval_through_the_command_line(service, data):
    arguments = ["fit", data / "alpacaeval2.parquet", "--ridge", 0, "--format", "json"]
    arguments += ["--length-shape", "linear"]
    remote, local = command(*arguments, "--server", service.address), command(*arguments)
    assert "Submitted job" in remote.stderr
    assert remote.stdout == local.stdout
    printed = json.loads(remote.stdout)
    utility = {row["model"]: row["utility"] for row in printed["leaderboard"]}
    assert printed["length_coefficient"] == pytest.approx(0.00087863, abs=1e-8)
    assert utility["gpt4_1106_preview"]["estimate"] == pytest.approx(1.766310, abs=1e-6)
    assert utility["claude-2"]["estimate"] == pytest.approx(0.886393, abs=1e-6)
    assert utility["claude-2"]["standard_error"] == pytest.approx(0.0764, abs=1e-4)
    frame = pd.read_parquet(data / "alpacaeval2.parquet")
    columns = reference.control_columns(frame, ["length"], "linear")
    expected, _ = reference.logistic_fit(frame, columns)
    assert {m: u["estimate"] for m, u in utility.items()} == pytest.approx(
        dict(expected[:-1]), abs=1e-6
    )


def test_a_million_votes_go_up_and_a_million_probabilities_come_back(client):
    task = eh.Fit(votes(1_000_000, 50))
    result = client.run(task)
    assert result.debiased_probabilities.shape == (1_000_000,)
    assert_same_fit(result, eh.run_local(task))


@pytest.mark.parametrize("count", [0, 60_000])
def test_every_task_gives_what_it_gives_locally(client, count):
    columns, _ = simulate(0, votes=60_000, per_prompt=2)
    columns["prompt_id"] = np.char.add(
        "a long name for the prompt numbered ", columns["prompt_id"].astype(str)
    )
    columns["outcome"][::50] = np.nan
    given = eh.Comparisons(**{name: column[:count] for name, column in columns.items()})
    for task in (
        eh.Fit(given, controls=ALL_CONTROLS, families=FAMILIES, per_judge=True),
        eh.Audit(given, families=FAMILIES),
        eh.Arbitrate(given, families=FAMILIES),
    ):
        remote, local = client.run(task), eh.run_local(task)
        assert remote.summary == local.summary
        pd.testing.assert_frame_equal(remote.to_pandas(), local.to_pandas())
    assert remote.verdicts == local.verdicts


@pytest.mark.parametrize(
    ("messages", "complaint"),
    [
        ([], "header is missing"),
        ([{"votes": VOTE}], "header is missing"),
        ([{"header": {}}], "task is missing"),
        ([{"header": header(1), "votes": VOTE | {"model_b": [1, 0]}}], "model_b has length 2"),
        ([{"header": header(1), "votes": {"model_a": [0], "model_b": [1]}}], "outcome is missing"),
        (
            [{"header": header(2), "votes": VOTE}, {"votes": VOTE | {"model_b": [2]}}],
            "row 1 (from 0): model_b is 2",
        ),
        (
            [{"header": header(1), "votes": VOTE | {"outcome": [-1]}}],
            "row 0 (from 0): outcome is -1",
        ),
        (
            [{"header": header(1), "votes": VOTE | {"length_difference": [np.inf]}}],
            "length_difference is inf",
        ),
        ([{"header": header(1), "votes": VOTE | {"judge": [0]}}], "judge is 0"),
        ([{"header": header(1, {"steps": -1, "learning_rate": 1}), "votes": VOTE}], "steps is -1"),
        (
            [{"header": header(2), "votes": VOTE}, {"votes": VOTE | {"weight": [1]}}],
            "weight is in some batches",
        ),
        ([{"header": header(1), "votes": VOTE}, {"votes": VOTE}], "more votes arrived"),
        ([{"header": header(3), "votes": VOTE}, {"votes": VOTE}], "ended after 2"),
        ([{"header": header(1), "votes": VOTE}, {"header": header(1)}], "first message only"),
        ([{"header": header(30_000_000)}], "over the limit of 20,000,000"),
        ([{"header": header(0, {"steps": 10**6, "learning_rate": 1})}], "steps is 1,000,000"),
        ([{"header": header(0, {"bootstrap": 10**6})}], "bootstrap is 1,000,000"),
        ([{"header": header(0, labels={"k": "v" * 300})}], "in labels is 300"),
        ([{"header": header(0, labels={str(n): "" for n in range(17)})}], "labels is 17"),
        ([{"header": header(0) | {"catalog": {"models": ["a", "a"]}}}], "distinct"),
        (
            [
                {
                    "header": header(0, {"per_judge": True})
                    | {"catalog": {"judges": map(str, range(1001))}}
                }
            ],
            "per-judge",
        ),
    ],
)
def test_bad_uploads_are_invalid_arguments(stub, messages, complaint):
    with pytest.raises(grpc.RpcError) as refusal:
        upload(stub, *messages)
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert complaint in refusal.value.details()
    assert rpc_status.from_call(refusal.value).details


def test_a_cancelled_upload_creates_no_job_and_frees_its_bytes(cluster):
    gateway, redis, hold = cluster.gateway(), cluster.connect(), threading.Event()

    def stalling():
        yield pb.SubmitJobRequest(header=header(3), votes=VOTE)
        yield pb.SubmitJobRequest(votes=VOTE)
        hold.wait(30)

    with grpc.insecure_channel(gateway.address) as channel, gateway.client() as client:
        call = EvenhandServiceStub(channel).SubmitJob.future(stalling())
        eventually(lambda: redis.keys("*input*"))
        call.cancel()
        hold.set()
        eventually(lambda: not redis.keys("*input*"))
        assert redis.hgetall("evenhand:v1:held") == {b"total": b"0"}
        assert not list(client.jobs())


def test_a_request_id_returns_its_job_however_the_votes_are_batched(stub):
    same = header(2, request_id=str(uuid.uuid4()))
    job = upload(
        stub, {"header": same, "votes": {name: 2 * column for name, column in VOTE.items()}}
    )
    assert upload(stub, {"header": same}, {"votes": VOTE}, {"votes": VOTE}).id == job.id
    with pytest.raises(grpc.RpcError) as refusal:
        upload(stub, {"header": same, "votes": VOTE}, {"votes": VOTE | {"outcome": [0]}})
    assert refusal.value.code() == grpc.StatusCode.ALREADY_EXISTS


def test_a_timeout_leaves_the_job_running_and_final_states_are_final(client, stub):
    job = client.submit(slow())
    wait_until_running(job)
    with pytest.raises(TimeoutError):
        job.result(timeout=0.1)
    assert job.status().state == eh.JobState.RUNNING
    with pytest.raises(grpc.RpcError) as refusal:
        list(stub.ReadResult(pb.ReadResultRequest(job_id=job.id)))
    assert refusal.value.code() == grpc.StatusCode.FAILED_PRECONDITION
    assert job.cancel().state == client.job(job.id).cancel().state == eh.JobState.CANCELLED
    with pytest.raises(eh.JobCancelledError):
        job.result()

    done = client.submit(quick())
    done.result()
    assert done.cancel().state == eh.JobState.SUCCEEDED
    (only,) = stub.ReadResult(pb.ReadResultRequest(job_id=done.id))
    assert only.summary.fit.votes == 200


def test_an_unknown_job_and_an_unreachable_server_are_typed_errors(client):
    with pytest.raises(eh.NotFoundError, match="no job 'nope'"):
        client.job("nope").result()
    address = f"127.0.0.1:{free_port()}"
    with eh.Client(address) as lost, pytest.raises(eh.UnavailableError, match=address):
        lost.submit(quick())


def test_jobs_are_listed_newest_first_by_page_and_filter(client, stub):
    labels = {"test": str(uuid.uuid4())}
    jobs = [client.submit(quick(), labels=labels) for _ in range(3)]
    jobs[-1].result()
    ids = [job.id for job in reversed(jobs)]
    assert [job.id for job in client.jobs(labels=labels, states=[eh.JobState.SUCCEEDED])] == ids
    assert not list(client.jobs(labels=labels, states=["failed"]))
    first = stub.ListJobs(pb.ListJobsRequest(page_size=2))
    second = stub.ListJobs(pb.ListJobsRequest(page_size=1, page_token=first.next_page_token))
    assert [job.id for job in (*first.jobs, *second.jobs)] == ids


def test_a_watch_filters_resumes_and_carries_progress_and_summaries(client):
    labels = {"test": str(uuid.uuid4())}
    live, finals = client.watch(labels=labels), client.watch(labels=labels, states=["succeeded"])
    client.submit(quick())
    job = client.submit(slow(), labels=labels)
    queued, running, progress = islice(live, 3)
    assert (queued.job_id, queued.state, running.state) == (
        job.id,
        eh.JobState.QUEUED,
        eh.JobState.RUNNING,
    )
    assert progress.job.message.progress.stage
    job.cancel()
    result = client.run(quick(), labels=labels)
    assert next(finals).summary == result.summary
    assert next(client.watch(after=queued.cursor, labels=labels)) == running
    assert next(client.watch(after=eh.BEGINNING, labels=labels)) == queued
    with pytest.raises(eh.InputError, match="cursor"):
        client.watch(after="yesterday")


def test_the_async_client_mirrors_the_blocking_one(service):
    async def use():
        labels = {"test": str(uuid.uuid4())}
        async with eh.AsyncClient(service.address) as client:
            results = await asyncio.gather(*(client.run(quick(seed)) for seed in range(3)))
            assert len((await client.run(eh.Fit(votes(300_000)))).debiased_probabilities) == 300_000
            job = await client.submit(slow(), labels=labels)
            with pytest.raises(eh.JobTimeoutError):
                await client.job(job.id).result(0.05)
            assert (await job.cancel()).state == (await job.status()).state == eh.JobState.CANCELLED
            events = client.watch(after=eh.BEGINNING, labels=labels, states=["cancelled"])
            assert (await anext(events)).job_id == job.id
            assert [found.id async for found in client.jobs(labels=labels)] == [job.id]
            assert len(await client.workers()) == 1
            for _ in range(10):  # The refusal races with the rest of the upload.
                with pytest.raises(eh.InputError, match="number of models"):
                    await client.submit(eh.Fit(votes(300_000, 6000), bootstrap=20))
            return results

    assert_same_fit(asyncio.run(use())[2], eh.run_local(quick(2)))


def test_reflection_lists_the_service(service):
    with grpc.insecure_channel(service.address) as channel:
        assert (
            "evenhand.v1.EvenhandService"
            in ProtoReflectionDescriptorDatabase(channel).get_services()
        )
