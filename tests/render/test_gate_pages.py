"""In a real browser: a gate's page gives one answer, says why, and has commands that run."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import evenhand as eh
from evenhand._core.gate.combining import waived_codes
from evenhand._render.tables import decisions
from tests.support import ROOT
from tests.support.command import command
from tests.support.pages import PHONE, fits_its_screen, rows_by_name, section, serious_faults
from tests.support.simulation import by_category, duel, stacked

pytestmark = pytest.mark.slow

EXAMPLE = ROOT / "examples" / "votes.csv"
NEW = ("--candidate", "new", "--baseline", "old")
CATEGORIES = "The gate in each category"


@pytest.fixture
def gate(visit, tmp_path, monkeypatch):
    """Runs the command on some votes, and opens its page."""
    monkeypatch.chdir(tmp_path)

    def run(votes, *flags, **screen):
        if isinstance(votes, dict):
            eh.Comparisons(**votes).write("my votes.csv")
            votes = "my votes.csv"
        done = command("gate", votes, *flags, "--report", "gate.html")
        assert done.returncode in (0, 1, 3), done.stderr
        return visit(tmp_path / "gate.html", **screen), done.stdout

    return run


def said(page):
    return page.locator(".finding").inner_text()


def commands_on(page):
    """Each command's words, as a real shell splits the text that a reader would copy."""
    found = {}
    for line in page.locator(".commands code").all_inner_texts():
        script = f"evenhand() {{ printf '%s\\0' \"$@\"; }}; {line}"
        words = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout
        name, *rest = words.decode().split("\0")[:-1]
        found[name] = [name, *rest]
    return found


def test_a_fail_that_wins_the_raw_votes_says_that_length_is_why(gate):
    Path("votes.csv").write_bytes(EXAMPLE.read_bytes())
    flags = ("--candidate", "wordy", "--baseline", "sharp")
    page, printed = gate(Path("votes.csv").absolute(), *flags, "--token", "a-secret-of-16-letters")
    why = "because its answers are longer: length gave it about 29 percentage points"
    for text in (said(page), printed):
        assert why in text
        assert "raw 65.0% in only the 320 votes between the two" in text
        assert "losses" not in text
    for style in ("markdown", "junit", "json", "csv"):
        assert why in command("gate", "votes.csv", *flags, "--format", style).stdout
    assert "a-secret" not in page.content() + printed
    assert str(Path.cwd()) not in page.content()
    (words,) = commands_on(page).values()
    assert "+23.8" in command(*words).stdout


def test_what_length_gave_is_measured_in_the_votes_between_the_two():
    votes = eh.read(EXAMPLE)
    result = eh.run_local(eh.Fit(votes, baseline="sharp", length_shape="linear"))
    rows = votes.to_pandas()
    rows = rows[rows.model_a.isin(["wordy", "sharp"]) & rows.model_b.isin(["wordy", "sharp"])]
    longer_by = np.where(rows.model_a == "wordy", 1, -1) * (rows.length_a - rows.length_b)
    fair = result.standing("wordy").vs_baseline.estimate
    odds = fair / (1 - fair) * np.exp(result.summary.length_coefficient * longer_by)
    (evidence,) = (each for each in result.summary.gate_evidence if each.model == "wordy")
    (length,) = evidence.head_to_head_adjustments
    assert evidence.head_to_head_votes == len(rows)
    assert length.change == pytest.approx(fair - np.mean(odds / (1 + odds)), abs=1e-6)


def test_an_equal_model_is_called_equal_and_no_cross_check_is_blamed(gate):
    page, _ = gate(duel(0, 0.5, 2000), *NEW, "--no-by-category")
    assert "The two models look about equal" in said(page)
    assert "they do not decide anything" in page.inner_text("body")
    assert "LENGTH_SHAPE" not in page.inner_text("body")


def test_an_inconclusive_gate_says_how_more_prompts_would_end_it(gate):
    page, _ = gate(duel(0, 0.5, 100), *NEW, "--at-least", 0.57, "--no-by-category")
    assert "more prompts would settle it, as a fail" in said(page)
    again = command(*commands_on(page)["gate"], "--format", "json")
    rules = json.loads(again.stdout)["rules"]
    assert (again.returncode, rules["anytime"], rules["at_least"]) == (3, True, 0.57)


@pytest.mark.parametrize("name", ['-it\'s  $(touch x) `id` "<b>"', "new\x1b[0m\n模型!"])
def test_the_command_to_read_losses_runs_whatever_the_names(gate, name):
    votes = duel(0, 0.2, 60, name)
    eh.Comparisons(**votes).to_pandas().rename(columns={"outcome": "y"}).to_csv("a b.csv")
    Path("evenhand.toml").write_text('[fit]\nbaseline = "old"\ncolumn.outcome = "y"\n')
    page, _ = gate("a b.csv", f"--candidate={name}")
    done = command(*commands_on(page)["losses"], "--format", "json")
    assert json.loads(done.stdout)["candidate"] == name
    assert not Path("x").exists()


def test_no_command_is_offered_that_could_not_run(gate):
    votes = duel(0, 0.2, 60)
    page, _ = gate({name: column for name, column in votes.items() if name != "prompt_id"}, *NEW)
    assert "losses" not in commands_on(page)
    eh.Comparisons(**votes).write("votes.csv")
    assert "evenhand " in command("gate", "votes.csv", *NEW).stdout
    assert "evenhand " not in command("gate", "-", *NEW, stdin=Path("votes.csv").read_text()).stdout


def test_each_category_has_one_answer(gate):
    rates = {"chat": 0.8, "code": 0.15, "maths": 0.4, "poems": 0.8}
    page, _ = gate(by_category(0, rates, 100), *NEW)
    assert said(page).startswith("FAIL: 'new' falls short against 'old' in 'code'.")
    rows = rows_by_name(page, CATEGORIES)
    assert [row["Decision"] for row in rows.values()] == ["pass", "fail", "inconclusive", "pass"]
    assert {row["Raw votes"] for row in rows.values()} == {"400"}
    assert page.locator("table", has_text="maths").count() == 1
    assert "▼" not in page.locator("main").inner_text()


def test_a_category_below_the_bar_that_does_not_fail_says_why(gate):
    votes = stacked(by_category(0, {"chat": 0.8}, 200), by_category(1, {"tiny": 0.01}, 25))
    row = rows_by_name(gate(votes, *NEW, "--anytime")[0], CATEGORIES)["tiny"]
    assert float(row["Interval"].split()[-1].rstrip("%")) < 50
    assert row["Decision"] == "inconclusive"
    assert "too few prompts" in row["Notes"]


def with_abstentions(votes, where=True):
    is_lost = (votes["prompt_id"] % 4 == 0) & where
    return votes | {"outcome": np.where(is_lost, np.nan, votes["outcome"])}


def test_only_what_was_overridden_is_called_waived(gate):
    votes = stacked(with_abstentions(duel(0, 0.85, 200)), duel(1, 0.85, 200, "other"))
    flags = (*NEW, "--candidate", "other", "--allow", "LOW_COVERAGE,DRIFT,ONE_JUDGE")
    page, printed = gate(votes, *flags)
    assert said(page).startswith("PASS: 'new', 'other' clear the bar against 'old', with LOW_COV")
    markdown = command("gate", "my votes.csv", *flags, "--format", "markdown").stdout
    for text in (said(page), printed, markdown.replace("`", "'")):
        assert "Waived LOW_COVERAGE for 'new': over 10%" in text
        assert "DRIFT" not in text
    assert [row["Waived"] for row in rows_by_name(page, "Candidates").values()] == [
        "LOW_COVERAGE",
        "",
    ]


def test_a_fail_waives_no_cross_check(gate):
    page, _ = gate(duel(0, 0.2, 100), *NEW, "--allow", "ONE_JUDGE")
    assert rows_by_name(page, "Cross-checks")["without each judge"]["Holds"] == "no"
    assert "waived" not in page.locator("main").inner_text().lower()


def test_a_waiver_that_mattered_only_in_a_category_is_recorded():
    votes = stacked(by_category(0, {"chat": 0.8}, 400), by_category(1, {"code": 0.8}, 20))
    is_lost = (votes["category"] == "code") & (votes["prompt_id"] % 4 > 0)
    votes["outcome"] = np.where(is_lost, np.nan, votes["outcome"])
    result = eh.run_local(eh.Fit(eh.Comparisons(**votes), baseline="old"))
    assert eh.gate(result, "new").decision == "inconclusive"
    decision = eh.gate(result, "new", allow=["LOW_COVERAGE", "DRIFT"])
    assert decision.passed
    assert waived_codes(decision.message) == ["LOW_COVERAGE"]
    assert decisions.sentences(decision.message)[-1] == (
        "Waived LOW_COVERAGE: the candidate may be below the bar in 'code'."
    )


def test_criteria_each_have_their_decision_and_cross_checks(gate):
    rates = {"helpful": 0.8, "safe": 0.2}
    votes = stacked(
        *(duel(0, rate, 100) | {"criterion": np.full(400, name)} for name, rate in rates.items())
    )
    page, _ = gate(votes, *NEW, **PHONE, color_scheme="dark")
    assert said(page).startswith("FAIL: 'new' falls short against 'old' on 'safe'.")
    assert [row["Decision"] for row in rows_by_name(page, "Criteria").values()] == ["pass", "fail"]
    assert [section(page, f"{name}: Cross-checks").count() for name in rates] == [1, 1]
    assert "because" not in said(page)  # Length helped it, and is not why it lost.
    assert command(*commands_on(page)["losses"]).returncode == 0
    assert fits_its_screen(page)
    assert serious_faults(page) == []


def test_a_gate_on_three_wins_is_provisional(gate):
    wins = {name: column[:3] for name, column in duel(2, 1 - 1e-9, 1).items()}
    page, printed = gate(stacked(duel(0, 0.6, 100, "other"), wins), *NEW)
    assert "The figure is provisional" in said(page)
    assert "The figure is provisional" in printed
