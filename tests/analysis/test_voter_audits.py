"""An audit lists spammers and leaves honest voters alone. benchmarks/voters.py has longer runs."""

import csv
import html
import io
import subprocess
from functools import cache

import numpy as np
import pytest

import evenhand as eh
from evenhand._render.tables import voter_tables
from evenhand._render.tables.spreadsheet import as_csv
from tests.support.command import command
from tests.support.crowds import HONEST, SPAMMERS, Arena

SPAMMED = Arena(votes=60_000, voters=1200, spam=800)


@cache
def columns():
    return Arena(votes=6000, spam=250).columns(0)


def audit(given, **options):
    return eh.run_local(eh.Audit(eh.Comparisons(**given), **options))


def without(name):
    return {key: column for key, column in columns().items() if key != name}


def reasons(result):
    return {row.voter: row.reason for row in result.listed_voters}


def test_ten_spammers_are_listed_each_for_what_they_do():
    result = SPAMMED.audit(0)
    assert reasons(result) == SPAMMERS
    fans = {row.voter: (row.model, row.observed) for row in result.listed_voters if row.model}
    assert fans == {"fan 1": ("m2", 1), "fan 2": ("m4", 1), "fan 3": ("m7", 1)}
    assert {row.votes for row in result.listed_voters} == {800}


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_arena_has_nobody_listed(name):
    for seed in range(3):
        found = HONEST[name].audit(seed).summary.voter_audit
        assert found.tested > 5
        assert not found.listed


@pytest.mark.parametrize(
    ("habit", "reason", "model"),
    [
        (lambda a, b, y: 0 * y, "favours_b", ""),
        (lambda a, b, y: np.select([a == "m0", b == "m0"], [1, 0], y), "favours_model", "m0"),
        (lambda a, b, y: np.select([a == "m8", b == "m8"], [0, 1], y), "opposes_model", "m8"),
    ],
)
def test_a_voter_who_casts_most_votes_is_still_listed(habit, reason, model):
    given = Arena(busiest=0.7).columns(1)
    changed = habit(given["model_a"], given["model_b"], given["outcome"])
    given["outcome"] = np.where(given["voter"] == "v0", changed, given["outcome"])
    (row,) = audit(given).summary.voter_audit.listed
    assert (row.voter, row.reason, row.model) == ("v0", reason, model)


def test_no_side_is_favoured_where_the_order_is_unknown():
    unknown = np.zeros(len(columns()["outcome"]), bool)
    assert "favours_a" not in reasons(audit(columns() | {"order_known": unknown})).values()


def test_the_order_of_the_rows_does_not_matter():
    turned = audit({name: column[::-1] for name, column in columns().items()})
    expected = {row.voter: pytest.approx(row.q_value) for row in audit(columns()).listed_voters}
    assert {row.voter: row.q_value for row in turned.listed_voters} == expected


def test_unknown_voters_are_never_listed_as_one():
    voter = np.where(np.char.startswith(columns()["voter"], "first"), None, columns()["voter"])
    listed = reasons(audit(columns() | {"voter": voter}))
    assert "fan 1" in listed
    assert listed.keys() <= SPAMMERS.keys()


def test_a_crowd_of_judges_is_audited_as_voters():
    crowd = without("voter") | {"judge": columns()["voter"]}
    result = audit(crowd)
    assert (reasons(result), result.judges) == (reasons(audit(columns())), [])
    assert "--exclude-judge='fan 1'" in repr(result)
    with pytest.raises(eh.InputError, match="with gold, the number of judges to audit"):
        audit(crowd, gold="fan 1")


def test_judges_and_voters_are_audited_together():
    result = audit(columns() | {"judge": columns()["category"]})
    table, listed = result.to_pandas(), list(reasons(result))
    assert table.judge.dropna().tolist() == ["c0", "c1", "c2", "c3", "c4"]
    assert table.voter.dropna().tolist() == listed != []
    assert "from 5 judges and" in repr(result)


@pytest.mark.parametrize(
    ("voter", "outcome", "said"),
    [
        (["x"] * 40, [1, 0] * 20, "takes other voters"),
        ([None] * 40, [1, 0] * 20, "takes other voters"),
        (["x", "y"] * 20, [0.5] * 40, "none has picked a winner"),
        (["x", "y"] * 20, [None] * 40, "none has picked a winner"),
        (list(map(str, range(40))), [1, 0] * 20, "none has picked a winner"),
        (["x"] * 39 + ["y"], [1] * 39 + [0.5], "none clearly disagrees"),
        (["x", "y"] * 20, [1] * 40, "none clearly disagrees"),
    ],
)
def test_thin_votes_list_nobody_and_say_why(voter, outcome, said):
    result = audit({"model_a": [0] * 40, "model_b": [1] * 40, "outcome": outcome, "voter": voter})
    assert said in " ".join(repr(result).split())


def test_an_audit_says_which_column_it_lacks():
    with pytest.raises(eh.InputError, match="an audit needs judge or voter"):
        audit(without("voter"))
    with pytest.raises(eh.InputError, match="families needs judge"):
        audit(columns(), families={"m*": "one"})


def test_the_service_gives_the_same_list(client):
    task = eh.Audit(eh.Comparisons(**columns()))
    assert reasons(client.submit(task).result(timeout=60)) == reasons(eh.run_local(task)) != {}


@pytest.mark.parametrize("column", ["voter", "judge"])
def test_more_voters_than_a_header_could_name_are_audited(client, column):
    given = Arena(votes=110_000, spam=400).columns(0)
    names = [f"{n:050}" for n in range(110_000)] + [*given.pop("voter")[110_000:]]
    task = eh.Audit(eh.Comparisons(**given, **{column: names}))
    result = client.run(task, timeout=120)
    assert (result.summary.voter_audit.column, result.summary.voter_audit.voters) == (
        column,
        110_010,
    )
    assert {"first 1", "fan 1"} <= reasons(result).keys() <= SPAMMERS.keys()


def test_a_result_fetched_by_id_offers_no_number_as_a_name(client):
    task = eh.Audit(eh.Comparisons(**columns()))
    job = client.submit(task, request_id="named")
    fetched = client.job(job.id).result(timeout=60)
    assert {row.voter for row in fetched.listed_voters} == {""}
    assert "--exclude" not in repr(fetched)
    names = sorted({*columns()["voter"]})
    again = client.run(task, request_id="named")
    assert [names[n] for n in fetched.to_pandas()["voter_id"]] == list(reasons(again)) != []
    assert "voter_id" not in again.to_json() + again.to_pandas().to_csv()


def test_the_table_of_voters_downloads_with_every_digit():
    result = audit(columns())
    table = next(voter_tables.tables(result.summary.voter_audit))
    row, first = next(csv.DictReader(io.StringIO(as_csv(table)))), result.listed_voters[0]
    found = float(row["q"]), float(row["Others would"])
    assert found == pytest.approx((first.q_value, first.expected), rel=1e-5, abs=0)


def test_the_finding_does_not_credit_length_with_the_cap_on_busy_voters():
    said = repr(eh.run_local(eh.Fit(eh.Comparisons(**columns()))))
    assert "Removing length and capping the busiest voters" in " ".join(said.split())


def test_a_boards_voters_can_be_audited_from_its_export(tmp_path):
    votes, exported = tmp_path / "votes.csv", tmp_path / "exported.parquet"
    eh.Comparisons(**columns()).write(votes)
    for words in (["add", "b", votes], ["export", "b", "--output", exported]):
        ran = command("board", *words)
        assert ran.returncode == 0, ran.stderr
    result = eh.AuditResult.from_json(command("audit", exported, "--format", "json").stdout)
    assert reasons(result) == reasons(audit(columns()))


def test_awkward_names_stay_text_and_come_through_a_shell_whole(tmp_path):
    names = {
        "first 1": 'it\'s $(echo no) `echo no` "x" !',
        "first 2": "-<b>bold</b>,[red]é",
        "fan 1": "two  spaces\nand\x1b[31m\u202e\\",
    }
    voter = [names.get(name, name) for name in columns()["voter"]]
    votes, page = tmp_path / "votes.parquet", tmp_path / "audit.html"
    eh.Comparisons(**columns() | {"voter": voter}).write(votes)
    printed = command("audit", votes, "--report", page).stdout
    (flags,) = (line for line in printed.splitlines() if line.startswith("--exclude-voter"))
    words = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {flags}"]).decode().split("\0")
    assert {f"--exclude-voter={name}" for name in names.values()} < {*words}
    fitted = command("fit", votes, *words[:-1], "--format", "json")
    left = sum(f"--exclude-voter={name}" not in words for name in voter)
    assert eh.FitResult.from_json(fitted.stdout).votes == left < len(voter)
    assert "\x1b" not in printed
    assert "Audit of the voters" in page.read_text()
    assert "<b>bold" not in page.read_text()
    assert f"<code>{flags}</code>" in html.unescape(page.read_text())
    rows = csv.DictReader(io.StringIO(command("audit", votes, "--format", "csv").stdout))
    assert {row["voter"]: row["reason"] for row in rows}["'" + names["first 2"]] == "favours_a"
