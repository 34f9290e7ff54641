"""The manual's snippets and the examples, run as written but for the gateway's port."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

import evenhand as eh
from evenhand_server.limits import Limits
from tests.support import ROOT
from tests.support.jobs import quick
from tests.support.tools import tool

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Blocks marked `sh` need files or hosts of the reader's own.
SNIPPETS = [
    pytest.param(language, code, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, (language, code) in enumerate(
        re.findall(r"```(python|bash)\n(.*?)```", page.read_text(), re.S)
    )
]


@pytest.mark.parametrize(("language", "code"), SNIPPETS)
@pytest.mark.slow
def test_a_snippet_runs(service, tmp_path, language, code):
    if "grpcurl" in code:
        tool("grpcurl")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    command = [sys.executable, "-c"] if language == "python" else ["bash", "-ec"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [*command, code.replace("127.0.0.1:50051", service.address)],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout


def test_every_link_leads_somewhere():
    links = [
        page.parent / target.partition("#")[0]
        for page in PAGES
        for target in re.findall(r"\]\(([^)]+)\)", page.read_text())
    ]
    assert [link for link in links if not link.exists()] == []


def test_the_stated_limits_are_the_real_ones():
    rows = re.findall(
        r"\| `(max_\w+|\w+_seconds)` \| ([\d,]+)( GiB)?",
        (ROOT / "docs" / "operations.md").read_text(),
    )
    stated = {
        name: int(value.replace(",", "")) << (30 if unit else 0) for name, value, unit in rows
    }
    assert stated == {field.name: field.default for field in fields(Limits)}


def test_the_example_votes_are_what_their_script_writes(tmp_path):
    subprocess.run(
        [sys.executable, shutil.copy(ROOT / "examples" / "simulate.py", tmp_path)], check=True
    )
    assert (tmp_path / "votes.csv").read_text() == (ROOT / "examples" / "votes.csv").read_text()


def test_the_example_monitor_reports_a_job(service, client, cluster, tmp_path):
    job = client.submit(quick())
    script = ROOT / "examples" / "monitor.py"
    monitor = cluster.spawn([sys.executable, script, service.address, tmp_path / "cursor"], job.id)
    assert f"{job.id} fit 200 votes" in monitor.ready().log
    assert job.status().state == eh.JobState.SUCCEEDED
