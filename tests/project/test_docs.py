"""The manual's commands, links and examples."""

import re
import shutil
import subprocess
import sys

import pytest

import evenhand as eh
from tests.support import ROOT
from tests.support.jobs import quick
from tests.support.manual import (
    GATEWAY_PORT,
    PAGES,
    RUNNABLE,
    Reader,
    anchors_of,
    blocks_of,
    prose_of,
)
from tests.support.tools import tool

# A block in any other language could hide a command from the tests.
NOT_COMMANDS = ("text", "toml", "yaml", "json", "csv", "nginx", "math", "promql")
MARKS = ("exits ", "runs until ", "saved as ", "output", "run by ")


def name_of(page):
    return str(page.relative_to(ROOT)).removeprefix("docs/").removesuffix(".md")


def has_commands(page):
    return any(block.language in RUNNABLE for block in blocks_of(page))


@pytest.mark.parametrize("page", [*filter(has_commands, PAGES)], ids=name_of)
@pytest.mark.slow
def test_a_page_works_from_top_to_bottom(page, tmp_path, request):
    blocks = blocks_of(page)
    code = "\n".join(block.code for block in blocks if not block.marked("run by"))
    for program in re.findall(r"^(grpcurl|prometheus) ", code, re.M):
        tool(program)
    is_shared = GATEWAY_PORT in code and "evenhand serve" not in code
    with Reader(tmp_path, is_shared and request.getfixturevalue("service").port) as reader:
        for block in blocks:
            reader.follow(block)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_command_escapes_the_tests(page):
    blocks = blocks_of(page)
    assert "<!-- test" not in prose_of(page), "a comment must stand right above its block"
    assert {block.language for block in blocks} <= {*RUNNABLE, *NOT_COMMANDS}
    assert [block.mark for block in blocks if block.mark and not block.mark.startswith(MARKS)] == []
    for test in filter(None, (block.marked("run by") for block in blocks)):
        file, name = test.split("::")
        assert f"def {name}(" in (ROOT / file).read_text()


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_leads_somewhere(page):
    broken = []
    for link in re.findall(r"\]\(([^)]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert broken == []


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
