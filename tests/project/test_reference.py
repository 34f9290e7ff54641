"""The manual's reference pages say what the code declares, no more and no less."""

import re
import runpy
from dataclasses import fields

import pytest

import evenhand as eh
from evenhand._cli import app
from evenhand._core.gate.codes import WAIVABLE
from evenhand_server.analysis.checks.run import CHECKS
from evenhand_server.boards.retracted import NOTHING_TAKEN_OUT
from evenhand_server.gateway import metrics as gateway_metrics
from evenhand_server.gateway.scraping.endpoint import OF_THE_SCRAPE
from evenhand_server.gateway.scraping.series import OPEN, SCORES
from evenhand_server.limits import Limits
from evenhand_server.worker import metrics as worker_metrics
from tests.support import ROOT

SCRIPT = runpy.run_path(str(ROOT / "scripts/reference.py"))
COMMANDS = list(SCRIPT["commands"](SCRIPT["get_command"](app)))
SOURCE = "\n".join(
    path.read_text()
    for folder in ("client", "server")
    for path in (ROOT / folder).rglob("*.py")
    if path.parent.name != "v1"
)


def page(name):
    return (ROOT / "docs/reference" / f"{name}.md").read_text()


def test_the_generated_pages_are_up_to_date():
    for path, text in SCRIPT["pages"]().items():
        assert path.read_text() == text, "run `make stubs`"


@pytest.mark.parametrize("context", COMMANDS, ids=lambda context: context.command_path)
def test_every_command_and_flag_is_explained(context):
    assert [each.name for each in context.command.params if not each.help] == []
    assert "..." not in context.get_help().partition("Commands:")[2], "a summary is cut short"


def test_the_stated_variables_are_the_real_ones():
    read = SOURCE + (ROOT / "docker-compose.yml").read_text()
    variable = r"EVENHAND_[A-Z_]+"
    assert set(re.findall(variable, page("commands"))) == set(re.findall(variable, read))


def test_a_policy_takes_every_stated_key_with_a_value_of_the_stated_type(tmp_path):
    by_type = {
        "true or false": "true",
        "a whole number": "20",
        "a number": "0.5",
        "text in quotes": '"30d"',
        "a list of names in quotes": '["STYLE"]',
        "a table, as in { name = ... }": '{ winner = "a" }',
    }
    by_key = {"length_shape": '"tanh"', "require": "{ safety = 0.5 }"}
    tables = re.findall(r"## Keys of `(\[\w+\])`([^#]*)", page("policy"))
    assert len(tables) == 2
    for title, rows in tables:
        for key, kind in re.findall(r"^\| `(\w+)` \| (.*?) \|", rows, re.M):
            (tmp_path / "one.toml").write_text(f"{title}\n{key} = {by_key.get(key, by_type[kind])}")
            assert list(eh.Policy.from_file(tmp_path / "one.toml")._options) == [key]


def test_every_code_is_explained_and_says_truly_whether_it_can_be_waived():
    sections = dict(re.findall(r"^## ([A-Z_]+)\n(.*?)(?=^## |\Z)", page("codes"), re.M | re.S))
    assert set(sections) == {*eh.Code, *re.findall(r'\bcode="([A-Z_]+)"', SOURCE)}
    for code, text in sections.items():
        assert "**What to do:**" in text
        assert (re.search(r"\*\*Blocks a gate:\*\* (\S+)", text)[1] != "No.") == (
            code in {*eh.Code}
        )
        assert ("**Can be waived:** Yes" in text) == (code in WAIVABLE), code


def test_the_stated_cross_checks_are_the_real_ones():
    stated = set(re.findall(r"^\| `(.+?)` \|.*\| `([A-Z_]+)` \|$", page("cross-checks"), re.M))
    declared = {(check.description.name, check.description.code) for check in CHECKS}
    assert stated == declared | {(NOTHING_TAKEN_OUT, "RETRACTED")}


def test_the_stated_metrics_are_the_real_ones():
    rows = re.findall(r"^\| `evenhand_(\w+)` \| (\w+) \|(.*?)\|", page("metrics"), re.M)
    stated = {name: (kind, re.findall(r"\w+", labels)) for name, kind, labels in rows}
    for name in [*OPEN, *SCORES, *OF_THE_SCRAPE]:
        kind, labels = stated.pop(name)
        assert kind == ("counter" if name.endswith("_total") else "gauge")
        assert ("board" in labels) == (name not in OF_THE_SCRAPE)
    declared = {
        each._name.removeprefix("evenhand_") + "_total" * (each._type == "counter"): (
            each._type,
            list(each._labelnames),
        )
        for module in (gateway_metrics, worker_metrics)
        for each in module.REGISTRY._collector_to_names
        if hasattr(each, "_labelnames")
    }
    assert stated == declared


def test_the_stated_limits_are_the_real_ones():
    rows = re.findall(r"^\| `(\w+)` \| ([\d,]+)( GiB)? \|", page("limits"), re.M)
    stated = {
        name: int(value.replace(",", "")) << (30 if unit else 0) for name, value, unit in rows
    }
    assert stated == {field.name: field.default for field in fields(Limits)}
