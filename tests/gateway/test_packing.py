"""Packed votes and coded probabilities mean just what plain ones do."""

import uuid

import grpc
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evenhand as eh
from evenhand._core.votes.packing import job_messages, stored_votes, votes_in
from evenhand._core.wire.chunks import from_chunk, join, upload_messages
from evenhand._core.wire.coding import plain_chunks, result_chunks, result_columns
from evenhand.v1 import comparisons_pb2 as types
from evenhand.v1 import service_pb2 as pb
from evenhand.v1.jobs_pb2 import JobHeader
from evenhand.v1.service_pb2_grpc import EvenhandServiceStub
from tests.support.jobs import votes

ROWS = 150_000
BYTE, HALVES = types.PACKED_TYPE_UINT8, types.PACKED_TYPE_HALVES
SHORT, DOUBLE = types.PACKED_TYPE_INT16, types.PACKED_TYPE_DOUBLE
VOTE = [("model_a", BYTE, b"\0"), ("model_b", BYTE, b"\1"), ("outcome", HALVES, b"\1")]
EDGES = [0.0, -0.0, 0.5, 127.5, 128.5, 255, 256, -1, 32_768, 65_536, 2**24 + 1, 2**31, 0.1, np.nan]


@pytest.fixture
def stub(service):
    with grpc.insecure_channel(service.address) as channel:
        yield EvenhandServiceStub(channel)


def as_bytes(columns):
    return {name: (column.dtype, column.tobytes()) for name, column in columns.items()}


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(EDGES) | st.floats(), min_size=2, max_size=2),
    st.lists(st.sampled_from([0, -1, 255, 256, 2**15, 2**16, 2**31 - 1]), min_size=2, max_size=2),
    st.sampled_from([0, 100, ROWS - 1]),
)
def test_packing_loses_no_bit_wherever_an_odd_value_lies(numbers, ids, row):
    def column(values, dtype):
        with np.errstate(over="ignore"):
            whole = np.full(ROWS, values[0], dtype)
            whole[row] = values[1]
        return whole

    columns = {
        "outcome": column(numbers, np.float64),
        "features.a.b": column(numbers[::-1], np.float64),
        "bold_a": column(numbers, np.float32),
        "voter": column(ids, np.int32),
        "order_known": column([True, False], bool),
    }
    chunks, seen = zip(*map(votes_in, list(job_messages(JobHeader(), columns))[1:]), strict=True)
    assert all(isinstance(chunk, types.PackedVotes) for chunk in chunks)
    assert as_bytes(join(seen)) == as_bytes(columns)
    assert as_bytes(stored_votes(each.SerializeToString() for each in chunks)) == as_bytes(columns)


def test_ids_and_outcomes_with_ties_take_a_byte_each():
    ids = np.arange(ROWS, dtype=np.int32) % 200
    columns = {"model_a": ids, "model_b": ids[::-1], "outcome": ids % 3 / 2}
    assert sum(each.ByteSize() for each in job_messages(JobHeader(), columns)) < 3.01 * ROWS


@pytest.mark.parametrize(
    ("models", "odd_votes", "is_coded"),
    [(20, 0, True), (200, 5000, True), (20, ROWS, False), (256, 9, False), (50_000, 0, False)],
)
def test_probabilities_keep_every_bit_and_are_coded_where_few_differ(models, odd_votes, is_coded):
    random = np.random.default_rng(0)
    a, b = random.integers(models, size=(2, ROWS), dtype=np.int32)
    utility = random.normal(size=models)
    values = 1 / (1 + np.exp(utility[b] - utility[a]))
    values[:odd_votes] += 1e-9 * random.random(odd_votes)
    columns = {"debiased_probabilities": values}
    chunks = list(result_chunks(columns, {"model_a": a, "model_b": b}, models))
    assert chunks[0].HasField("coded_probabilities") == is_coded
    assert as_bytes(join(map(result_columns, chunks))) == as_bytes(columns)
    plain = (from_chunk(each) for chunk in chunks for each in plain_chunks(chunk))
    assert as_bytes(join(plain)) == as_bytes(columns)


@pytest.mark.parametrize("count", [ROWS, 600_000])
def test_a_plain_caller_and_the_sdk_share_a_job_and_its_probabilities(client, stub, count):
    task, request_id = eh.Fit(votes(count)), str(uuid.uuid4())
    job = client.submit(task, request_id=request_id)
    message, catalog, columns = task._payload()
    header = JobHeader(request_id=request_id, task=message, catalog=catalog)
    assert stub.SubmitJob(upload_messages(pb.SubmitJobRequest, header, columns)).job.id == job.id

    found = client.job(job.id).result(60).debiased_probabilities
    np.testing.assert_allclose(found, eh.run_local(task).debiased_probabilities, atol=1e-12)
    assert not stub.WaitJob(pb.WaitJobRequest(job_id=job.id, include_small_result=True)).result
    request = pb.ReadResultRequest(job_id=job.id, include_columns=True)
    plain = [each.columns.debiased_probabilities for each in stub.ReadResult(request)]
    assert np.array_equal(np.concatenate(plain), found)
    request.accept_coded = True
    assert sum(each.ByteSize() for each in stub.ReadResult(request)) < 2.1 * count


def refusal_of(stub, columns, **more):
    packed = [dict(zip(("name", "type", "values"), each, strict=True)) for each in columns]
    header = {"task": {"fit": {}}, "catalog": {"vote_count": 1, "num_models": 2}}
    request = pb.SubmitJobRequest(header=header, packed_votes={"columns": packed}, **more)
    with pytest.raises(grpc.RpcError) as refusal:
        stub.SubmitJob(iter([request]))
    return refusal.value.details()


@pytest.mark.parametrize(
    ("columns", "complaint"),
    [
        ([*VOTE[:2], ("outcome", HALVES, b"\3")], "row 0 (from 0): outcome is 1.5"),
        ([("model_a", SHORT, b"\xff\xff"), *VOTE[1:]], "row 0 (from 0): model_a is -1"),
        ([("model_a", HALVES, b"\1"), *VOTE[1:]], "cannot be PACKED_TYPE_HALVES"),
        ([*VOTE, ("bold_a", DOUBLE, bytes(8))], "cannot be PACKED_TYPE_DOUBLE"),
        ([*VOTE, ("weight", 0, b"\1")], "cannot be PACKED_TYPE_UNSPECIFIED"),
        ([*VOTE, ("weight", SHORT, b"\1")], "no whole number"),
        ([*VOTE, ("weight", BYTE, b"\1\1")], "weight has length 2"),
        ([*VOTE, VOTE[0]], "twice"),
        (VOTE[:2], "outcome is missing"),
        ([*VOTE, ("weight", 99, b"\1")], "upgrade the service"),
        ([*VOTE, ("mood", BYTE, b"\1")], "upgrade the service"),
    ],
)
def test_bad_packed_votes_are_refused(stub, columns, complaint):
    assert complaint in refusal_of(stub, columns)


def test_plain_votes_beside_packed_ones_are_refused_and_not_dropped(stub):
    assert "both votes and packed_votes" in refusal_of(stub, VOTE, votes={"outcome": [1]})


def test_votes_that_are_over_the_limit_once_unpacked_are_refused(cluster):
    with (
        cluster.gateway(max_queued_bytes=3_000_000).client() as client,
        pytest.raises(eh.InputError, match="size of the votes in bytes is 3,600,000"),
    ):
        client.submit(eh.Fit(votes(ROWS)))
