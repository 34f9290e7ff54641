"""What `evenhand gate` prints, as the programs that read it see it."""

import csv
import io
import json
import re
import subprocess
from xml.etree import ElementTree

import pytest
from junitparser import Error, Failure, JUnitXml, Skipped
from markdown_it import MarkdownIt

import evenhand as eh
from evenhand._cli.gate import GateFormat, print_decision
from tests.support import ROOT
from tests.support.command import command
from tests.support.simulation import by_category
from tests.support.tools import tool

CANDIDATE = "`<img src=x> @octocat ]]> \x1b\uffff"
RATES = {"a|b\\|c": 0.75, '"&amp;*x*\n# y': 0.2, "模型 [z](http://z)": 0.5}
NOT_IN_XML = "[\ufffe\uffff]"


def printed(style, capsys, rates=RATES, prompts=80):
    columns = by_category(0, rates, prompts)
    for side in ("model_a", "model_b"):
        columns[side] = [CANDIDATE if name == "new" else name for name in columns[side]]
    result = eh.run_local(eh.Fit(eh.Comparisons(**columns), baseline="old", by_category=True))
    print_decision(eh.gate(result, CANDIDATE, by_category=True), GateFormat(style))
    return capsys.readouterr().out


def test_junit_has_a_case_for_the_whole_and_for_each_category(capsys):
    (suite,) = JUnitXml.fromstring(printed("junit", capsys))
    title = r"`<img src=x> @octocat ]]> \x1b\uffff against old"
    assert [(case.name, [type(r) for r in case.result]) for case in suite] == [
        (title, [Failure]),
        (title + r', in "&amp;*x*\n# y', [Failure]),
        (title + r", in a|b\|c", []),
        (title + ", in 模型 [z](http://z)", [Skipped]),
    ]
    assert (suite.tests, suite.failures, suite.errors, suite.skipped) == (4, 2, 0, 1)


def test_an_inconclusive_gate_is_not_green_in_junit(capsys):
    (suite,) = JUnitXml.fromstring(printed("junit", capsys, {"only": 0.5}, 20))
    assert isinstance(next(iter(suite)).result[0], Error)


def test_names_stay_text_in_markdown(capsys):
    rendered = MarkdownIt("commonmark").enable("table").render(printed("markdown", capsys))
    page = ElementTree.fromstring(f"<body>{re.sub(NOT_IN_XML, '', rendered)}</body>")

    def text(element):
        return "".join(element.itertext())

    assert not {element.tag for element in page.iter()} & {"img", "a", "em", "h1"}
    assert text(page.find("h3")).startswith(r"FAIL: `<img src=x> @octocat ]]> \x1b")
    assert [(text(row[0]), text(row[5])) for row in page.findall(".//tbody")[0]] == [
        (r'"&amp;*x*\n# y', "fail"),
        (r"a|b\|c", "pass"),
        ("模型 [z](http://z)", "inconclusive"),
    ]
    assert text(page).count("@") == sum(text(code).count("@") for code in page.iter("code")) > 0


def test_every_other_format_shows_each_category(capsys):
    decisions = ["fail", "pass", "inconclusive"]
    parts = json.loads(printed("json", capsys))["categories"]
    assert [(p["category"], p["decision"]) for p in parts] == list(
        zip(sorted(RATES), decisions, strict=True)
    )
    rows = list(csv.DictReader(io.StringIO(printed("csv", capsys))))
    assert [row["decision"] for row in rows] == ["fail", *decisions]
    assert f"{parts[1]['vs_baseline']['low']:.1%} to" in printed("table", capsys)


@pytest.mark.slow
def test_the_flags_reach_the_gate(tmp_path):
    eh.Comparisons(**by_category(0, {"a": 0.9, "b": 0.3}, 150)).write(tmp_path / "votes.csv")
    arguments = ["gate", tmp_path / "votes.csv", "--candidate", "new", "--baseline", "old"]
    done = command(*arguments, "--by-category", "--format", "junit", "--timeout", 9)
    assert (done.returncode, next(iter(JUnitXml.fromstring(done.stdout))).failures) == (1, 2)
    assert "CATEGORY_REGRESSED" in done.stderr
    assert "--timeout has no effect" in done.stderr
    done = command(*arguments, "--by-category", "--category-at-least", 0.25, "--anytime")
    assert (done.returncode, "the anytime interval" in done.stdout) == (0, True)


def test_actionlint_accepts_the_manuals_workflow():
    (workflow,) = re.findall(
        r"```yaml\n(.*?)```", (ROOT / "docs/how-to/gating.md").read_text(), re.S
    )
    done = subprocess.run([tool("actionlint"), "-"], input=workflow, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
