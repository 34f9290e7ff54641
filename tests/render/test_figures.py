"""In a real browser: a report's figures add up, name their models, and say what they rest on."""

import numpy as np
import pytest

import evenhand as eh
from evenhand._render.pages.page import as_html
from evenhand._render.pages.reports import fit_report
from tests.support import ROOT
from tests.support.command import command
from tests.support.pages import rows_by_name, section
from tests.support.simulation import by_category, duel, labelled, simulate, stacked

pytestmark = pytest.mark.slow

EXAMPLE = ROOT / "examples" / "votes.csv"
ALL_OPPONENTS = "Win rates against all opponents"


@pytest.fixture
def report(visit, tmp_path):
    def open_report(votes, **options):
        votes = eh.Comparisons(**votes) if isinstance(votes, dict) else votes
        eh.write_report(eh.run_local(eh.Fit(votes, **options)), tmp_path / "report.html")
        return visit(tmp_path / "report.html")

    return open_report


def number(cell):
    return float(cell.rstrip("%").replace(",", ""))


def assert_adds_up(row, result):
    gifts = [number(cell) for heading, cell in row.items() if heading.startswith("From ")]
    assert gifts
    rounding = 0.05 * (len(gifts) + 2)
    assert number(row["Raw"]) - sum(gifts) == pytest.approx(number(row[result]), abs=rounding)


def outcomes_of(model, votes):
    won = np.concatenate(
        [
            votes["outcome"][votes["model_a"] == model],
            1 - votes["outcome"][votes["model_b"] == model],
        ]
    )
    return won[~np.isnan(won)]


@pytest.mark.parametrize("controls", [["length"], ["length", "style", "position"]])
def test_raw_less_the_biases_is_adjusted_on_the_votes_that_are_counted(report, controls):
    votes, _ = simulate(0)
    votes["outcome"][::25] = np.nan
    page = report(votes, baseline="m2", controls=controls)
    assert "Raw" not in rows_by_name(page, "Leaderboard")["m0"]
    for model, row in rows_by_name(page, ALL_OPPONENTS).items():
        won = outcomes_of(model, votes)
        assert (row["Raw"], number(row["Votes"])) == (f"{won.mean():.1%}", len(won))
        assert_adds_up(row, "Adjusted")


def test_where_all_met_only_the_baseline_the_leaderboards_row_adds_up(report):
    page = report(stacked(duel(0, 0.7, 100), duel(1, 0.4, 60, "other")), baseline="old")
    rows = rows_by_name(page, "Leaderboard")
    for model, votes in (("new", "400"), ("other", "240")):
        assert_adds_up(rows[model], "Beats baseline")
        assert rows[model]["Votes"] == votes
    assert section(page, ALL_OPPONENTS).count() == 0


def test_an_anchored_raw_rate_has_the_count_of_the_judges_votes(report):
    votes = labelled(0, 300)[0]
    judges = {name: column[votes["judge"] != "human"] for name, column in votes.items()}
    row = rows_by_name(report(votes, gold="human", baseline="m2"), ALL_OPPONENTS)["m0"]
    won = outcomes_of("m0", judges)
    assert (row["Raw"], number(row["Votes"])) == (f"{won.mean():.1%}", len(won))
    assert_adds_up(row, "Adjusted")


def test_two_votes_against_the_baseline_make_no_raw_rate(report):
    lost = {name: column[:2] for name, column in duel(2, 1e-9, 1, "far").items()}
    votes = stacked(duel(0, 0.6, 100), duel(1, 0.6, 100, "far", "new"), lost)
    page = report(votes, baseline="old")
    assert "0.0%" not in rows_by_name(page, "Leaderboard")["far"].values()
    assert rows_by_name(page, ALL_OPPONENTS)["far"]["Votes"] == "402"
    chart = section(page, "Chance of beating old")
    assert "A ring rests only on votes against the baseline" in chart.inner_text()
    rings = report(stacked(duel(0, 0.6, 100), duel(1, 0.6, 100, "far")), baseline="old")
    drawn = [section(p, "Chance of beating old").locator(".ring").count() for p in (page, rings)]
    assert drawn[0] == drawn[1] - 1


def test_the_finding_names_the_models_the_cause_and_the_units(report):
    said = report(eh.read(EXAMPLE), baseline="steady").locator(".finding").inner_text()
    printed = " ".join(command("fit", EXAMPLE, "--baseline", "steady").stdout.split())
    for sentence in (
        "'sharp' is clearly better; 'wordy' is too close to call; 'terse' is clearly worse.",
        "'wordy' won 76.8% of its votes because its answers are longer.",
        "700 characters (or tokens) longer",
    ):
        assert sentence in said
        assert sentence in printed


def test_a_cause_is_claimed_only_where_the_figures_show_it(report):
    def said(per_character, prompts):
        random = np.random.default_rng(1)
        longer_by = random.normal(-300, 400, prompts)
        won = random.logistic(size=prompts) < per_character * longer_by
        sides = {"model_a": ["new"] * prompts, "model_b": ["old"] * prompts}
        votes = sides | {"outcome": won, "length_difference": longer_by}
        return report(votes, baseline="old").locator(".finding").inner_text()

    assert "of its votes because its answers are shorter" in said(-0.003, 600)
    assert "won only" in said(0.003, 600)
    unclear = said(0.0006, 40)
    assert "no clear effect of length" in unclear
    assert "because" not in unclear


def test_a_newcomer_is_provisional_wherever_it_is_named(report):
    wins = {name: column[:3] for name, column in duel(2, 1 - 1e-9, 1, "lucky").items()}
    votes = stacked(
        by_category(0, {"chat": 0.6, "code": 0.5}, 60),
        duel(1, 0.5, 60, "third", "new") | {"category": np.full(240, "chat")},
        wins | {"category": np.full(3, "chat")},
    )
    page = report(votes, baseline="old", by_category=True)
    rows = page.locator("tbody tr", has_text="lucky").all_text_contents()
    assert len(rows) >= 3
    assert all("provisional" in row for row in rows)
    said = page.locator(".finding").inner_text()
    assert said.count("'lucky'") == said.count("'lucky' (provisional)") > 0


def test_a_report_has_each_models_cross_checks(report):
    result = eh.run_local(eh.Fit(eh.read(EXAMPLE), baseline="sharp"))
    checks = {check.name: check.vs_baseline.estimate for check in eh.gate(result, "wordy").checks}
    row = rows_by_name(report(eh.read(EXAMPLE), baseline="sharp"), "Cross-checks")["wordy"]
    assert row["Head to head"] == f"{checks['head to head']:.1%}"
    assert row["Linear length"] == f"{checks['linear length']:.1%}"


def test_a_result_without_the_counts_of_raw_votes_still_has_a_report():
    summary = eh.run_local(eh.Fit(eh.read(EXAMPLE), baseline="sharp")).summary
    for evidence in summary.gate_evidence:
        evidence.ClearField("head_to_head_votes")
        evidence.ClearField("head_to_head_adjustments")
    assert ALL_OPPONENTS in as_html(fit_report(summary, "old"))
