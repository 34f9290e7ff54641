"""A type checker catches a user's slips."""

import inspect
import re
from typing import get_args

import pytest
from mypy import api

import evenhand as eh
from evenhand._core.gate.codes import CodeName
from evenhand._core.gate.options import GateOptions
from evenhand._core.tasks.options import FitOptions, LengthShape, declared
from evenhand._core.votes.controls import LENGTH_SHAPES
from tests.support import ROOT

PROGRAM = """\
import evenhand as eh

votes, board = eh.read("votes.csv"), eh.open_board("chat")
result = eh.run_local(eh.Fit(votes, baseline="old", length_shape="tanh", controls=["length"]))
decision = eh.gate(result, ["a", "b"], best=True, allow=["DRIFT", eh.Code.STYLE])
print(decision.decision == "pass", eh.Policy.from_file("p.toml").gate(votes, "a").criteria)
board.set(baseline="old", at_least=0.6, controls=None, require={"safety": 0.5})
eh.Fit(votes, baselin="old")  # slip
eh.Fit(votes, length_shape="caped")  # slip
eh.Fit(votes, controls="length")  # slip
eh.Arbitrate(votes, rule="majority")  # slip
eh.gate(result, "new", allow=["DRIFTS"])  # slip
eh.gate(result, "new", allow="DRIFT")  # slip
print(decision.decision == "passed")  # slip
print(decision.reasons)  # slip
board.set(at_lest=0.6)  # slip
board.set(length_shape="caped")  # slip
"""


@pytest.mark.slow
def test_mypy_catches_each_slip_and_nothing_else(repo, monkeypatch):
    (repo / "program.py").write_text(PROGRAM)
    monkeypatch.setenv("MYPYPATH", str(ROOT / "client"))
    report, _, _ = api.run(["--strict", "--follow-imports=silent", "program.py"])
    caught = {int(line) for line in re.findall(r"program.py:(\d+): error", report)}
    slips = {n for n, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# slip")}
    assert caught == slips, report


def test_what_is_spelt_out_for_type_checkers_is_what_was_declared():
    keywords = inspect.signature(eh.Board.set).parameters.keys() - {"labels", "timeout"}
    assert keywords - {"self", "misspelt"} == {*declared(FitOptions), *declared(GateOptions)}
    assert list(get_args(CodeName)) == list(eh.Code)
    assert list(get_args(LengthShape)) == list(LENGTH_SHAPES)
