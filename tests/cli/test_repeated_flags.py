"""Every flag of every command, given twice, adds up or is refused."""

import pytest
from typer.main import get_command

import evenhand as eh
from evenhand._cli import app
from evenhand_server.limits import Limits
from tests.support import ROOT
from tests.support.command import command

VOTES = ROOT / "examples/votes.csv"
GATE = ("gate", VOTES, "--candidate", "sharp", "--baseline", "steady", "--format", "json")


def commands(group, *words):
    for name, member in group.commands.items():
        if hasattr(member, "commands"):
            yield from commands(member, *words, name)
        else:
            yield (*words, name), member


FLAGS = [
    pytest.param(words, member, flag, id=" ".join([*words, flag.opts[0]]))
    for words, member in commands(get_command(app))
    for flag in member.params
    if flag.opts[0].startswith("-")
]


@pytest.mark.parametrize(("words", "member", "flag"), FLAGS)
def test_a_flag_that_is_given_twice_adds_up_or_is_refused(words, member, flag):
    first, last = flag.opts[0], [*flag.opts, *flag.secondary_opts][-1]
    twice = [first, last] if flag.is_flag else [first, "1", f"{last}=2"]
    if flag.multiple:
        context = member.make_context(words[-1], twice, resilient_parsing=True)
        assert list(context.params[flag.name]) == ["1", "2"]
    else:
        done = command(*words, *twice)
        assert (done.returncode, f"{last} is given 2 times" in done.stderr) == (2, True)


def test_the_lists_that_flags_add_up_to_reach_the_result():
    flags = "--control length --control position --allow DRIFT --allow LOW_COVERAGE"
    printed = command(*GATE, *flags.split()).stdout
    assert all(word in printed for word in ("length and position removed", "DRIFT", "LOW_COVERAGE"))


@pytest.mark.parametrize("flag", ["--column", "--values"])
def test_one_key_with_two_values_is_refused(flag):
    assert "'judge' twice" in command(*GATE, flag, "judge=a", flag, "judge=b").stderr


def test_one_limit_with_two_values_is_refused():
    with pytest.raises(eh.InputError, match="max_votes twice"):
        Limits.load(["max_votes=1", "max-votes=2"])
