"""A client behind a silent link, a frozen gateway or nginx."""

import asyncio
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import grpc
import pytest

import evenhand as eh
from evenhand._core.deadline import Deadline
from evenhand.v1 import service_pb2 as pb
from evenhand.v1.service_pb2_grpc import (
    EvenhandServiceServicer,
    add_EvenhandServiceServicer_to_server,
)
from tests.support import ROOT
from tests.support.cluster import EVENHAND, evenhand, eventually, free_port
from tests.support.jobs import quick, votes
from tests.support.proxy import Proxy
from tests.support.tools import tool

pytestmark = pytest.mark.slow


async def blocking(address, task, job_id, timeout):
    with eh.Client(address) as client:
        call = client.job(job_id).result if job_id else partial(client.run, task)
        return await asyncio.to_thread(call, timeout=timeout)


async def in_a_loop(address, task, job_id, timeout):
    async with eh.AsyncClient(address) as client:
        call = client.job(job_id).result if job_id else partial(client.run, task)
        return await call(timeout=timeout)


@pytest.mark.parametrize("call", [blocking, in_a_loop])
def test_a_timeout_bounds_upload_wait_and_download(service, client, call):
    large = eh.Fit(votes(1_000_000))
    (done := client.submit(large)).result(60)

    async def gives_up(bytes_that_pass, job_id, message):
        with Proxy(service.port) as link:
            link.bytes_left = bytes_that_pass
            with pytest.raises(eh.JobTimeoutError, match=message):
                await call(link.address, large, job_id, timeout=1)

    async def on_every_link():
        await asyncio.gather(
            gives_up(0, None, "upload had not ended after 1 s"),
            gives_up(1 << 20, None, "upload had not ended after 1 s"),
            gives_up(0, done.id, "could not be reached after 1 s"),
            gives_up(1 << 20, done.id, "result had not arrived after 1 s"),
        )

    asyncio.run(on_every_link())


@pytest.mark.parametrize("call", [blocking, in_a_loop])
def test_upload_wait_and_download_each_carry_the_timeout_as_their_deadline(call):
    allowed, job = [], {"id": "1", "state": "JOB_STATE_SUCCEEDED"}

    class Recorder(EvenhandServiceServicer):
        def SubmitJob(self, requests, context):  # noqa: N802
            allowed.append(context.time_remaining())
            list(requests)
            return pb.SubmitJobResponse(job=job)

        def WaitJob(self, request, context):  # noqa: N802
            allowed.append(context.time_remaining())
            return pb.WaitJobResponse(job=job)

        def ReadResult(self, request, context):  # noqa: N802
            allowed.append(context.time_remaining())
            context.abort(grpc.StatusCode.NOT_FOUND, "no result")

    server = grpc.server(ThreadPoolExecutor(1))
    add_EvenhandServiceServicer_to_server(Recorder(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    with pytest.raises(eh.EvenhandError, match="no result"):
        asyncio.run(call(f"127.0.0.1:{port}", quick(), None, timeout=9))
    server.stop(None)
    # A slow machine only leaves less, and the last second is grace.
    assert [seconds < 10 for seconds in allowed] == [True] * 3


def test_a_timeout_does_not_end_early(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 100)
    monkeypatch.setattr("evenhand._core.deadline.time", clock)
    deadline = Deadline(5)
    clock.monotonic = lambda: 104.99
    deadline.check("late after {}")
    clock.monotonic = lambda: 105
    with pytest.raises(eh.JobTimeoutError, match="late after 5 s"):
        deadline.check("late after {}")


def test_the_command_gives_up_on_a_gateway_that_freezes(cluster):
    gateway = cluster.gateway()
    arguments = ["fit", ROOT / "examples/votes.csv", "--server", gateway.address, "--timeout"]
    with gateway.frozen():
        assert "upload had not ended after 1 s" in evenhand(*arguments, 1).stderr
    command = cluster.spawn([*EVENHAND, *arguments, 3], "Submitted job").ready()
    with gateway.frozen():
        eventually(lambda: "after 3 s; it goes on" in command.log)
    assert command.process.wait(60) == 4


def test_behind_nginx(service, tmp_path):
    """With the manual's recipe, and with nginx's own limit on a request's size."""
    recipe = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/how-to/scaling.md").read_text(), re.S)[
        1
    ]
    recipe = recipe.replace("10.0.0.1:50051", service.address)
    ports = free_port(), free_port()
    servers = [
        text.replace("listen 50051", f"listen 127.0.0.1:{port}")
        for text, port in zip((recipe, re.sub("client_max_body.*", "", recipe)), ports, strict=True)
    ]
    folders = [
        f"{use}_temp_path {tmp_path};"
        for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    ]
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {tmp_path}/pid; events {{}}\n"
        f"http {{ access_log off; {' '.join(folders)} {' '.join(servers)} }}"
    )
    command = [tool("nginx"), "-e", tmp_path / "log", "-c", tmp_path / "nginx.conf"]
    task = eh.Fit(votes(200_000))
    with subprocess.Popen(command) as nginx:
        try:
            with eh.Client(f"127.0.0.1:{ports[0]}") as client:
                assert client.run(task, timeout=60).votes == 200_000
            with (
                eh.Client(f"127.0.0.1:{ports[1]}") as client,
                pytest.raises(eh.InputError, match="client_max_body_size"),
            ):
                client.submit(task)
        finally:
            nginx.terminate()
