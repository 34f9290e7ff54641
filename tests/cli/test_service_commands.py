"""`evenhand jobs`, `workers` and `watch`, against a gateway."""

import json

import pytest

from tests.support.cluster import EVENHAND, eventually
from tests.support.command import command
from tests.support.jobs import quick


@pytest.mark.slow
def test_the_jobs_workers_and_watch_commands(service, client, cluster):
    job, server = (
        client.submit(quick(), labels={"run": "\x1b[31mred"}),
        ("--server", service.address),
    )
    job.result()
    listed = command("jobs", "--limit", 1, *server).stdout
    assert job.id in listed
    assert "\x1b" not in listed
    assert (
        json.loads(command("jobs", "show", job.id, "--format", "json", *server).stdout)["result"][
            "votes"
        ]
        == 200
    )
    assert "succeeded" in command("jobs", "cancel", job.id, *server).stdout
    assert command("jobs", "show", "nope", *server).returncode == 4
    assert command("workers", "--format", "csv", *server).stdout.startswith("name,device")
    arguments = [
        *EVENHAND,
        "watch",
        "--after",
        "beginning",
        "--label",
        "run=\x1b[31mred",
        "--format",
        "json",
        *server,
    ]
    watch = cluster.spawn(arguments, "SUCCEEDED").ready()
    eventually(lambda: watch.log.endswith("\n"))
    assert [line["job"]["state"] for line in watch.records] == [
        f"JOB_STATE_{s}" for s in ("QUEUED", "RUNNING", "SUCCEEDED")
    ]
