"""A client behind a silent link, a frozen gateway or nginx."""

import asyncio
import re
import subprocess
import time
from contextlib import contextmanager

import pytest

import evenhand as eh
from tests.support import ROOT
from tests.support.cluster import EVENHAND, evenhand, eventually, free_port
from tests.support.jobs import votes
from tests.support.proxy import Proxy
from tests.support.tools import tool

pytestmark = pytest.mark.slow


@contextmanager
def gives_up_in(seconds, message):
    """The timeout is the promise under test here, and no measure of speed."""
    start = time.monotonic()
    with pytest.raises(eh.JobTimeoutError, match=message):
        yield
    assert seconds <= time.monotonic() - start < seconds + 1


def blocking(address, task, job_id):
    with eh.Client(address) as client:
        return client.job(job_id).result(1) if job_id else client.run(task, timeout=1)


def in_a_loop(address, task, job_id):
    async def run():
        async with eh.AsyncClient(address) as client:
            return await (client.job(job_id).result(1) if job_id else client.run(task, timeout=1))

    return asyncio.run(run())


@pytest.mark.parametrize("call", [blocking, in_a_loop])
def test_a_timeout_bounds_upload_wait_and_download(service, client, call):
    large = eh.Fit(votes(400_000))
    (done := client.submit(large)).result(60)
    for bytes_that_pass, job_id, message in [
        (0, None, "upload had not ended after 1 s"),
        (1 << 20, None, "upload had not ended after 1 s"),
        (0, done.id, "could not be reached after 1 s"),
        (1 << 20, done.id, "result had not arrived after 1 s"),
    ]:
        with Proxy(service.port) as link:
            link.bytes_left = bytes_that_pass
            with gives_up_in(1, message):
                call(link.address, large, job_id)


def test_the_command_gives_up_on_a_gateway_that_freezes(cluster):
    gateway = cluster.gateway()
    arguments = ["fit", ROOT / "examples/votes.csv", "--server", gateway.address, "--timeout", 3]
    with gateway.frozen():
        assert "upload had not ended after 3 s" in evenhand(*arguments).stderr
    command = cluster.spawn([*EVENHAND, *arguments], "Submitted job").ready()
    with gateway.frozen():
        eventually(lambda: "after 3 s; it goes on" in command.log, seconds=4)
    assert command.process.wait(10) == 4


def test_behind_nginx(service, tmp_path):
    """With the manual's recipe, and with nginx's own limit on a request's size."""
    recipe = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/operations.md").read_text(), re.S)[1]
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
