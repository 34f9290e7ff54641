"""Sheets for people to label: drawn, filled in, saved and read back."""

import json
import subprocess
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import evenhand as eh
from evenhand._cli import app
from tests.support.tools import tool

# An answer's stars give its quality, so a labeller can be simulated from the sheet alone.
STARS = {"alpha-7": 3, "bravo-7": 2, "charlie-7": 1}
AWKWARD = ["=1+1", "+44", "@SUM(A1)", "007", "1/2", "TRUE", "<r>é</r>", 'a,"b"\nc', "I am alpha-7"]


@pytest.fixture
def files(tmp_path):
    """Votes by a judge that has everything backwards, and their answers."""
    answers = [
        {"prompt_id": p, "prompt": f"Question {p}?", "model": m, "answer": f"{text} {'*' * stars}"}
        for p, text in enumerate(AWKWARD * 5)
        for m, stars in STARS.items()
    ]
    (tmp_path / "answers.jsonl").write_text("".join(json.dumps(row) + "\n" for row in answers))
    votes = [(p, a, b, 0, "secret-judge") for p in range(45) for a, b in combinations(STARS, 2)]
    names = ["prompt_id", "model_a", "model_b", "outcome", "judge"]
    pd.DataFrame(votes, columns=names).to_csv(tmp_path / "votes.csv", index=False)
    return [tmp_path / "votes.csv", tmp_path / "answers.jsonl"]


def sample(files, name, pairs, *flags):
    path = files[0].with_name(name)
    arguments = ["sample", *files, "--pairs", pairs, "--output", path, *flags]
    CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return path


def opened(path):
    read = pd.read_excel if path.suffix == ".xlsx" else pd.read_csv
    return read(path, dtype=str, keep_default_na=False)


def filled(path, rows=None, separator=","):
    sheet = opened(path)
    is_a = sheet.answer_a.str.count(r"\*") > sheet.answer_b.str.count(r"\*")
    sheet["verdict"] = np.where(is_a, "A", " b")
    sheet.loc[sheet.index[rows or len(sheet) :], "verdict"] = ""
    sheet = sheet.sort_values("answer_b")
    # pandas would write a text that starts with = as a formula.
    text_only = {"options": {"strings_to_formulas": False}}
    if path.suffix == ".xlsx":
        sheet.to_excel(path, index=False, engine="xlsxwriter", engine_kwargs=text_only)
    else:
        sheet.to_csv(path, index=False, sep=separator)
    return path


def right_labels(*sources):
    """How many labels there are, once each is seen to favour the model with more stars."""
    labels = eh.read(*sources).to_pandas().query("judge == 'human'")
    stars_a, stars_b = (labels[side].map(STARS).astype(int) for side in ("model_a", "model_b"))
    assert list(labels.outcome) == list(stars_a > stars_b)
    return len(labels)


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_a_sheet_is_blind_and_comes_back_sorted_and_half_done(files, name):
    path = sample(files, name, 100)
    text = opened(path).to_csv()
    assert not any(word in text for word in [*STARS, "secret-judge"])
    assert 30 < (opened(filled(path)).verdict == "A").sum() < 70
    path.unlink()
    assert right_labels(files, filled(sample(files, name, 100), 60, ";")) == 60


def test_a_sheet_anchors_a_fit_unasked(files):
    sheet = filled(sample(files, "sheet.csv", 100))
    assert eh.run_local(eh.Fit(eh.read(files), controls=[])).leaderboard[0].model == "charlie-7"
    result = eh.run_local(eh.Fit(eh.read(files, sheet), controls=[]))
    assert (result.leaderboard[0].model, result.summary.anchoring.labels) == ("alpha-7", 100)


def test_a_second_draw_extends_the_first(files):
    first = sample(files, "first.csv", 20)
    second, both = sample([*files, first], "second.csv", 30), sample(files, "both.csv", 50)
    assert [*opened(first).pair, *opened(second).pair] == list(opened(both).pair)
    other = sample(files, "other.csv", 20, "--seed", 1)
    assert set(opened(other).pair) != set(opened(first).pair)
    assert right_labels(files, filled(first), filled(second)) == 50


def test_labels_stay_gold_once_saved_and_in_every_task(files, tmp_path):
    votes = eh.read(files, filled(sample(files, "sheet.csv", 60)))
    votes.write(tmp_path / "all.csv")
    for again in (votes, eh.read(tmp_path / "all.csv"), eh.read(votes.to_pandas())):
        tasks = eh.Fit(again), eh.Audit(again), eh.Arbitrate(again, rule="learned")
        assert [task.gold for task in tasks] == ["human"] * 3
    with pytest.raises(eh.InputError, match="only the rule 'learned'"):
        eh.Arbitrate(votes)


def test_a_second_column_of_verdicts_is_refused(files):
    path = filled(sample(files, "sheet.csv", 5))
    opened(path).assign(verdict_2="A").to_csv(path, index=False)
    with pytest.raises(eh.InputError, match="'verdict_2' would be lost"):
        eh.read(files, path)


@pytest.mark.parametrize("header", [b"verdict", b"verdict (A/B/tie)"])
def test_verdicts_are_never_overwritten(files, header):
    path = filled(sample(files, "sheet.csv", 5))
    path.write_bytes(before := path.read_bytes().replace(b"verdict", header))
    with pytest.raises(eh.InputError, match="would be lost"):
        sample(files, "sheet.csv", 5)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("pair", "eh1-0-0", "row 3: the pair .* no other file"),
        ("verdict", "good", "row 3: .*good"),
        ("verdict", "1", "not A, B or tie"),
    ],
)
def test_a_spoilt_row_is_named(files, column, cell, cause):
    sheet = opened(path := sample(files, "sheet.csv", 5)).assign(verdict="A")
    sheet.loc[1, column] = cell
    sheet.to_csv(path, index=False)
    with pytest.raises(eh.InputError, match=cause):
        eh.read(files, path)


def test_a_text_too_long_for_a_cell_is_flagged(tmp_path):
    rows = [{"prompt_id": 1, "prompt": "?", "model": m, "answer": "😀" * 20_000} for m in STARS]
    (answers := tmp_path / "answers.jsonl").write_text("\n".join(map(json.dumps, rows)))
    row = opened(sample([answers], "sheet.xlsx", 1)).iloc[0]
    assert row.answer_a.endswith("too long for a cell]")
    assert "answer_a, answer_b" in row.notes


@pytest.mark.slow
@pytest.mark.parametrize(("name", "saved_as"), [("sheet.xlsx", "xlsx"), ("sheet.csv", "csv")])
def test_the_round_trip_through_libreoffice(files, tmp_path, name, saved_as):
    def resaved(path, folder):
        kind = {"csv": "csv:Text - txt - csv (StarCalc):44,34,76"}.get(saved_as, saved_as)
        utf8 = ["--infilter=CSV:44,34,76"] if path.suffix == ".csv" else []
        profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
        command = [tool("soffice"), profile, "--headless", *utf8, "--convert-to", kind]
        subprocess.run([*command, "--outdir", tmp_path / folder, path], check=True, timeout=120)
        return tmp_path / folder / path.name

    drawn = sample(files, name, 60)
    seen = resaved(drawn, "opened")
    pd.testing.assert_frame_equal(opened(seen), opened(drawn))
    assert right_labels(files, resaved(filled(seen, 40), "saved")) == 40
