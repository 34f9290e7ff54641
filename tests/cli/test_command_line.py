import csv
import io
import json

import pytest

from evenhand._cli.running import print_csv
from tests.support import ROOT
from tests.support.cluster import free_port
from tests.support.command import command

VOTES = ROOT / "examples" / "votes.csv"
FAMILIES = ("--families", ROOT / "examples" / "families.toml")


def test_the_wordy_model_loses_its_false_lead():
    board = json.loads(command("fit", VOTES, "--format", "json").stdout)["leaderboard"]
    assert max(board, key=lambda row: row["raw_win_rate"])["model"] == "wordy"
    assert board[0]["model"] == "sharp"


@pytest.mark.parametrize(
    ("candidate", "code", "decision"),
    [("sharp", 0, "pass"), ("terse", 1, "fail"), ("wordy", 3, "inconclusive")],
)
@pytest.mark.slow
def test_the_gate_speaks_through_its_exit_code(candidate, code, decision):
    done = command(
        "gate", VOTES, "--candidate", candidate, "--baseline", "steady", "--format", "json"
    )
    printed = json.loads(done.stdout)
    assert (done.returncode, printed["decision"]) == (code, decision)
    assert ("more prompts are unlikely to make it pass" in printed["reason"]) == (code == 3)


@pytest.mark.parametrize(
    ("arguments", "code", "complaint"),
    [
        (["fit", "absent.csv"], 2, "absent.csv cannot be read"),
        (["fit", VOTES, "--steps", -1, "--learning-rate", 1], 2, "steps is -1"),
        (["fit", VOTES, "--baseline", "stedy"], 2, "did you mean 'steady'?"),
        (["fit", VOTES, "--report", VOTES], 2, "is also an input"),
        (["gate", VOTES, "--candidate", "sharp"], 2, "needs --baseline"),
        (["arbitrate", VOTES, "--output", "votes.docx"], 2, "must end in"),
        (["fit", VOTES, "--server", f"127.0.0.1:{free_port()}"], 4, "cannot reach a gateway"),
    ],
    ids=range(7),
)
@pytest.mark.slow
def test_a_mistake_gets_one_line_and_no_traceback(arguments, code, complaint):
    done = command(*arguments)
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (code, "", False)
    assert complaint in done.stderr.splitlines()[-1]


@pytest.mark.slow
def test_names_stay_text_in_the_terminal_and_in_csv():
    votes = 'model_a,model_b,outcome\n"=cmd()","[red]x\x1b[2J",1\n"=cmd()","[red]x\x1b[2J",0\n'
    table = command("fit", "-", stdin=votes).stdout
    assert "[red]x\\x1b[2J" in table
    assert "\x1b" not in table
    rows = list(
        csv.DictReader(io.StringIO(command("fit", "-", "--format", "csv", stdin=votes).stdout))
    )
    assert (rows[0]["model"], rows[0]["win_rate"], rows[0]["vs_baseline"]) == ("'=cmd()", "0.5", "")


@pytest.mark.slow
def test_audit_and_arbitrate(tmp_path):
    audit = command("audit", VOTES, *FAMILIES, "--gold", "bolt-judge")
    assert "there is no other judge" in audit.stdout
    assert "Kappa" in audit.stdout
    done = command(
        "arbitrate", VOTES, *FAMILIES, "--format", "json", "--output", tmp_path / "out.csv"
    )
    printed = json.loads(done.stdout)
    assert printed["pairs"] == len(printed["verdicts"]) == 480
    assert [ballot["judge"] for ballot in printed["verdicts"][0]["ballots"]] == [
        "acme-judge",
        "bolt-judge",
    ]
    assert command("fit", tmp_path / "out.csv").stdout.startswith("480 votes")


def test_control_characters_in_printed_csv_are_spelled_out(capsys):
    print_csv({"model": ["red\x1b[31m", None]})
    assert capsys.readouterr().out == "model\nred\\x1b[31m\n\n"
