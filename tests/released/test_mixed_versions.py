"""The first release and today's code as client, gateway and worker, in every mix."""

import asyncio
import json
import os
import subprocess
import sys
from itertools import product

import grpc
import pandas as pd
import pytest

import evenhand as eh
from evenhand._core.versions import wrapped
from evenhand._model.results import view
from evenhand.v1 import results_pb2, tasks_pb2
from evenhand.v1 import service_pb2 as pb
from evenhand.v1.jobs_pb2 import JobHeader
from evenhand.v1.service_pb2_grpc import EvenhandServiceStub
from tests import unfair
from tests.cluster import ROOT, evenhand
from tests.sdk.test_own_controls import cited
from tests.service.jobs import assert_same_fit, quick, slow, wait_until_running
from tests.simulation import labelled

VOTES, FAMILIES = ROOT / "examples" / "votes.csv", ROOT / "examples" / "families.toml"
# A program written against the first release.
PROGRAM = f"""
import json, sys
import evenhand as eh
votes, families = eh.read(sys.argv[2]), {str(FAMILIES)!r}
controls = ["length", "position", "family"]
with eh.Client(sys.argv[1]) as client:
    fit = client.run(eh.Fit(votes, baseline="steady", controls=controls, families=families))
    audit = client.run(eh.Audit(votes, families=families))
    verdicts = client.run(eh.Arbitrate(votes, rule="borda"), request_id="same-in-both").verdicts
figures = [row.vs_baseline.low for row in fit.leaderboard] + fit.debiased_probabilities.tolist()
figures += [effect.coefficient.high for effect in audit.effects]
figures += [verdict.total_a for verdict in verdicts]
print(json.dumps([eh.__file__, eh.gate(fit, "sharp").decision, figures]))
"""
# The two solvers take different steps, and each stops within 1e-7 of the optimum.
SAME_OPTIMUM = 2e-8
# Field 99 holding the number 1, which no release has.
FROM_THE_FUTURE = b"\x98\x06\x01"


def run_program(address, variables):
    command = [sys.executable, "-c", PROGRAM, address, VOTES]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def new_tasks():
    """One task for each thing that the first release lacks."""
    votes = cited()[0]
    tasks = [eh.Fit(votes, controls=["citations"]), eh.Audit(votes, controls=["length"])]
    with_labels = eh.Comparisons(**labelled(0, 60, prompts=20)[0])
    tasks.append(eh.Fit(with_labels, gold="human"))
    tasks.append(eh.Arbitrate(with_labels, rule="learned", gold="human"))
    tasks.append(eh.Fit(votes, pin=eh.run_local(eh.Fit(votes))))
    # Faults that the first release would overlook.
    for make in (
        unfair.the_judge_changed_between_models,
        unfair.a_kinder_judge_for_the_candidate,
        unfair.abstentions_hidden_in_weights,
    ):
        tasks.append(eh.Fit(eh.Comparisons(**make(0)), baseline="old"))
    return tasks


@pytest.fixture(scope="module")
def todays_answers(service):
    return run_program(service.address, {})[1:]


@pytest.mark.slow
@pytest.mark.parametrize(("gateway_is", "worker_is"), list(product(["old", "new"], repeat=2)))
def test_every_mix_gives_the_right_answer_or_asks_for_an_upgrade(
    cluster, first_release, todays_answers, gateway_is, worker_is
):
    variables = {"old": first_release, "new": {}}
    cluster.worker(variables=variables[worker_is])
    gateway = cluster.gateway(variables=variables[gateway_is])
    for client_is in variables:
        source, decision, figures = run_program(gateway.address, variables[client_is])
        assert ("first-release" in source) == (client_is == "old")
        assert decision == todays_answers[0]
        assert figures == pytest.approx(todays_answers[1], abs=1e-9, rel=SAME_OPTIMUM)

    async def run_async(task):
        async with eh.AsyncClient(gateway.address) as client:
            return await client.run(task)

    with gateway.client() as client:
        for task, run in product(new_tasks(), [client.run, lambda t: asyncio.run(run_async(t))]):
            if gateway_is == worker_is == "new":
                assert run(task).summary == eh.run_local(task).summary
                continue
            lacking = "gateway" if gateway_is == "old" else "worker"
            with pytest.raises(
                eh.EvenhandError, match=f"{lacking} lacks; upgrade the ser"
            ) as error:
                run(task)
            assert error.value.reason == "UPGRADE_NEEDED"


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        ["fit", "alpacaeval2.parquet"],
        ["fit", "alpacaeval2.parquet", "--baseline", "gpt4_1106_preview", "--prompt-effects"],
        ["fit", VOTES, "--baseline", "steady"],
        ["audit", "vicuna80_judges.csv", "--families", "vicuna80_families.toml"],
    ],
    ids=range(4),
)
def test_todays_figures_are_the_first_releases(data, service, first_release, arguments):
    def figures(*more, **variables):
        done = evenhand(*arguments, "--format", "json", *more, cwd=data, env=os.environ | variables)
        return dict(flattened(json.loads(done.stdout)))

    def flattened(value, path=()):
        if not isinstance(value, dict | list):
            yield path, value
            return
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flattened(part, (*path, key))

    then, now = figures(**first_release), figures("--server", service.address)
    assert len(then) > 100
    then.pop(("iterations",), None)
    for path, figure in then.items():
        is_real = isinstance(figure, float)
        expected = pytest.approx(figure, abs=1e-9, rel=SAME_OPTIMUM) if is_real else figure
        assert now[path] == expected, path


@pytest.mark.slow
def test_columns_that_a_file_merely_has_need_nothing_new(cluster, first_release, tmp_path):
    pd.read_csv(VOTES).eval("score_a = outcome\nscore_b = 0\njudge_fingerprint = judge").to_csv(
        tmp_path / "v.csv", index=False
    )
    cluster.worker(variables=first_release)
    with cluster.gateway(variables=first_release).client() as client:
        for task in (eh.Fit, eh.Audit, eh.Arbitrate):
            assert client.run(task(eh.read(tmp_path / "v.csv"))).votes == 1920
        result = client.run(eh.Fit(eh.read(tmp_path / "v.csv"), baseline="steady"))
    assert eh.gate(result, "sharp").decision == "pass"
    with pytest.raises(eh.ServiceError, match="upgrade the service"):
        eh.gate(result, "sharp", anytime=True)


def request_from_the_future(where):
    request = pb.SubmitJobRequest(
        header={"task": {"fit": {}}, "catalog": {"vote_count": 1, "num_models": 2}},
        votes={"model_a": [0], "model_b": [1], "outcome": [1]},
    )
    if where == "needs":
        request.header.task.versioned.needs.append("fit.telepathy")
    elif where == "kind":
        request.header.task.CopyFrom(tasks_pb2.Task.FromString(FROM_THE_FUTURE))
    else:
        parts = {"option": request.header.task.fit, "column": request.votes}
        parts[where].MergeFromString(FROM_THE_FUTURE)
    return request


@pytest.mark.parametrize("where", ["needs", "kind", "option", "column"])
def test_todays_gateway_refuses_what_a_later_client_adds(service, where):
    with grpc.insecure_channel(service.address) as channel, pytest.raises(grpc.RpcError) as error:
        EvenhandServiceStub(channel).SubmitJob(iter([request_from_the_future(where)]))
    assert error.value.code() == grpc.StatusCode.UNIMPLEMENTED
    assert "upgrade the service" in error.value.details()


@pytest.mark.slow
def test_todays_worker_refuses_what_a_later_gateway_adds(cluster):
    with cluster.gateway().client() as client:
        jobs, redis = [], cluster.connect()
        for where in ("needs", "kind", "option", "column"):
            jobs.append(client.submit(eh.Fit(eh.Comparisons([0], [1], [1]))))
            later = request_from_the_future(where)
            header = JobHeader(task=later.header.task, catalog=later.header.catalog)
            redis.hset(f"evenhand:v1:job:{jobs[-1].id}", "header", header.SerializeToString())
            redis.lset(f"evenhand:v1:input:{jobs[-1].id}", 0, later.votes.SerializeToString())
        cluster.worker()
        for job in jobs:
            with pytest.raises(eh.JobFailedError, match="worker lacks; upgrade the service"):
                job.result(60)


def test_a_result_of_an_unknown_kind_is_an_error():
    with pytest.raises(eh.ServiceError, match="upgrade the client"):
        view(results_pb2.Summary.FromString(FROM_THE_FUTURE), {})


def test_a_task_that_uses_nothing_new_travels_as_it_always_did():
    options = {"length_shape": "tanh", "bootstrap": 20, "seed": 3, "per_judge": True}
    message, _, columns, checks = eh.Fit(cited()[0], **options)._payload()
    assert wrapped(message, columns, checks) == message


@pytest.mark.slow
def test_an_upgrade_finishes_what_the_first_release_left(cluster, first_release):
    """One job is done, one is running when its worker is killed, and one is queued."""
    old = [cluster.worker(variables=first_release), cluster.gateway(variables=first_release)]
    with old[1].client() as client:
        (done := client.submit(quick())).result(60)
        wait_until_running(running := client.submit(slow(4000)))
        queued = client.submit(quick())
    for process in old:
        process.stop()
    cluster.worker()
    with cluster.gateway().client() as client:
        for job in (done, queued):
            assert_same_fit(client.job(job.id).result(60), eh.run_local(quick()))
        assert client.job(running.id).result(60).summary.iterations == 4000


@pytest.mark.slow
def test_behind_an_old_gateway_no_job_is_stranded_or_started_twice(cluster, first_release):
    doomed = cluster.worker()
    with cluster.gateway(variables=first_release).client() as client:
        wait_until_running(job := client.submit(slow(4000)))
        doomed.stop()
        cluster.worker(variables=first_release)
        assert job.result(90).summary.iterations == 4000
        cluster.worker().ready()
        for seed in range(5):
            (job := client.submit(quick(seed))).result(30)
            assert job.status().message.attempts == 1
