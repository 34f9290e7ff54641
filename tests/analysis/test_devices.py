"""Whole jobs on CUDA against the CPU and, where there is no GPU, on a pretend one."""

from functools import cache

import numpy as np
import pytest
import torch
from google.protobuf.json_format import MessageToDict

import evenhand as eh
from evenhand._core.tasks.kinds import KINDS
from evenhand._core.tasks.options import declared
from tests.support.cluster import Cluster
from tests.support.pretend_gpu import pretend_gpu
from tests.support.whole_jobs import JOBS, options_of, task_of

POINTS_PER_LOGIT = 400 / np.log(10)
# How often a job may wait for the device: for its fit, and for each set of cross-checks.
READS_TO_FIT, READS_TO_CHECK = 400, 900
SETS_OF_CHECKS = {"categories": 3, "unbeaten": 3}
# Beyond the votes going there and the result coming back, a job may copy this many columns.
MORE_COPIES = {
    "bootstrap of weights": (20, 1),  # Draws are made on the host, so that a seed means the same.
    "criteria": (0, 3),  # Each criterion's mask, and its part of the result.
    "many models": (0, 2),  # SciPy finds the groups, from the winners and the losers.
}

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@cache
def on_the_cpu(job):
    return eh.run_local(task_of(job), device="cpu")


def leaves(value, path=""):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if key != "iterations":  # Rounding can add a step.
                yield from leaves(inner, f"{path}/{key}")
    else:
        yield path, value


def assert_agrees_with_the_cpu(result, job):
    """A GPU sums in no fixed order, and a search stops anywhere within its tolerance."""
    expected = on_the_cpu(job)
    ours, theirs = (
        dict(leaves(MessageToDict(each.summary, always_print_fields_with_no_presence=True)))
        for each in (result, expected)
    )
    for path, value in theirs.items():
        if isinstance(value, float):
            unit = POINTS_PER_LOGIT if "points" in path or "rating" in path else 1
            theirs[path] = pytest.approx(value, rel=1e-5, abs=1e-5 * unit)
    assert ours == theirs
    assert result._columns.keys() == expected._columns.keys()
    for name, column in expected._columns.items():
        np.testing.assert_allclose(result._columns[name], column, rtol=0, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("kind", KINDS)
def test_the_jobs_use_every_option(kind):
    options = KINDS[kind].options
    used = {name for job in JOBS if issubclass(JOBS[job][0], options) for name in options_of(job)}
    assert used == set(declared(options))


@pytest.mark.parametrize("job", JOBS)
def test_a_pretend_gpu_equals_the_cpu_and_copies_little(job):
    task = task_of(job)
    with pretend_gpu() as traffic:
        result = eh.run_local(task, device="cpu")
    assert_agrees_with_the_cpu(result, job)

    def columns_among(lengths):
        return sum(2 * length >= catalog.vote_count for length in lengths)

    _, catalog, columns = task._payload()
    more_sent, more_fetched = MORE_COPIES.get(job, (0, 0))
    if catalog.vote_count > 1000:  # With fewer, a table of the models is as long as a column.
        assert columns_among(traffic.sent) == len(columns) + more_sent
        results = columns_among(map(len, result._columns.values()))
        assert columns_among(traffic.fetched) <= results + more_fetched
    checks = SETS_OF_CHECKS.get(job, "baseline" in options_of(job))
    assert 0 < traffic.reads <= READS_TO_FIT + checks * READS_TO_CHECK


@pytest.mark.gpu
@needs_cuda
@pytest.mark.parametrize("job", JOBS)
def test_cuda_equals_the_cpu(job):
    task = task_of(job)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    result = eh.run_local(task, device="cuda")
    assert torch.cuda.max_memory_allocated() > before
    assert_agrees_with_the_cpu(result, job)


@pytest.fixture(
    scope="module",
    params=[
        pytest.param("cpu", marks=pytest.mark.slow),
        pytest.param("cuda:0", marks=[pytest.mark.gpu, needs_cuda]),
    ],
)
def gpu_pool(request):
    """A client, and the device of the one worker in its GPU pool."""
    with Cluster() as cluster, cluster.gateway().client() as client:
        # CUDA does not survive a fork.
        cluster.worker("--device", request.param, "--pool", "gpu", fresh=True).ready()
        yield client, request.param


@pytest.mark.parametrize("job", JOBS)
def test_a_worker_of_the_gpu_pool_equals_the_cpu(job, gpu_pool):
    client, device = gpu_pool
    submitted = client.submit(task_of(job), device="cuda")
    assert_agrees_with_the_cpu(submitted.result(timeout=120), job)
    assert submitted.status().message.device == device
