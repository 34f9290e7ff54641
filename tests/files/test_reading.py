"""Files as people really save them."""

import gzip
import io
import json

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evenhand as eh
from evenhand._core.decoding import decode
from tests.support.files import read

HEADER = ["model_a", "model_b", "outcome", "length_a", "length_b"]
ROWS = [["NA", "007", 0.5, 1200, 30], ["007", "café", None, 5, 60], ["café", "NA", 1, 7, 8]]
EXPECTED = pd.DataFrame(ROWS, columns=HEADER)
CSV = (
    "model_a,model_b,outcome,length_a,length_b\nNA,007,0.5,1200,30\n007,café,,5,60\ncafé,NA,1,7,8\n"
)
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
JSONL = "\n".join(map(json.dumps, RECORDS))
EUROPEAN = CSV.replace(",", ";").replace("0.5", "0,5")


def workbook(*sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


def assert_expected(votes):
    pd.testing.assert_frame_equal(votes.to_pandas(), EXPECTED, check_dtype=False)


SAME_VOTES = {
    "clean": CSV,
    "tabs": CSV.replace(",", "\t"),
    "semicolons and decimal commas": EUROPEAN,
    "thousands with a point": EUROPEAN.replace("1200", "1.200"),
    "thousands with a comma": CSV.replace("1200", '"1,200"'),
    "a workbook of European text": workbook(
        [row.split(";") for row in EUROPEAN.replace("1200", "1.200").split()]
    ),
    "percent": CSV.replace("0.5", "50%"),
    "NA for an abstention": CSV.replace(",,", ",N/A,"),
    "byte-order mark": CSV.encode("utf-8-sig"),
    "UTF-16": CSV.replace(",", "\t").encode("utf-16"),
    "Windows-1252": CSV.encode("cp1252"),
    "decomposed accents": CSV.replace("é", "e\u0301", 1),
    "CRLF": CSV.replace("\n", "\r\n"),
    "CR": CSV.replace("\n", "\r"),
    "header case": CSV.replace("model_a", " Model A").replace("outcome", "OUTCOME"),
    "stray spaces": CSV.replace(",", " , "),
    "quotes after spaces": CSV.replace(",007,", ', "007",'),
    "empty rows": CSV.replace("\n", "\n\n,,,,\n  \n"),
    "trailing separators": CSV.replace("0\n", "0,\n"),
    "a title": 'sep=,\nNightly "run, 42\n\n' + CSV,
    "other columns": "".join(f"x,{line},y\n" for line in CSV.splitlines()),
    "winner": CSV.replace("outcome", "winner")
    .replace("0.5", "Tie (inconsistent)")
    .replace(",1,", ",café,"),
    "gzip": gzip.compress(CSV.encode()),
    "JSON Lines": JSONL + "\n\n",
    "JSON": json.dumps(RECORDS, indent=1),
    "JSON in an object": json.dumps({"run": 1, "votes": RECORDS}),
    "JSON by column": EXPECTED.to_json(),
    "Parquet": EXPECTED.to_parquet(),
    "xlsx": workbook([["Notes"]], [[], ["A title"], HEADER, ROWS[0], [], *ROWS[1:]]),
}


@pytest.mark.parametrize("form", SAME_VOTES)
def test_every_form_gives_the_same_votes(tmp_path, form):
    assert_expected(read(tmp_path, SAME_VOTES[form]))


@pytest.mark.parametrize(
    "table",
    [
        EXPECTED,
        EXPECTED.convert_dtypes(),
        EXPECTED.astype({"model_a": "category"}),
        pl.DataFrame(RECORDS),
        pa.Table.from_pylist(RECORDS),
        RECORDS,
    ],
)
def test_tables_are_read_like_files(table):
    assert_expected(eh.read(table))


def test_prompt_ids_that_became_floats_are_the_same_ids(tmp_path):
    votes = read(tmp_path, "prompt_id,model_a,model_b,outcome\n7.0,x,y,1\n8,x,y,0")
    assert votes.to_pandas().prompt_id.tolist() == [7, 8]


def test_files_without_judges_are_judges_of_their_own(tmp_path):
    paths = [tmp_path / "one" / "votes.csv", tmp_path / "two" / "votes.csv", tmp_path / "gpt.csv"]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.write_text("model_a,model_b,outcome\nx,y,1")
    assert eh.read(paths).to_pandas().judge.tolist() == ["votes-1", "votes-2", "gpt"]


def test_turns_winners_beside_outcomes_and_wrapped_answers():
    vote = {
        "question_id": 81,
        "model_a": "x",
        "model_b": "y",
        "answer_a": {"text": "hi"},
        "answer_b": ["hello"],
    }
    frame = eh.read(
        [vote | {"turn": 1, "outcome": 1}, vote | {"turn": 2, "winner": "B"}]
    ).to_pandas()
    assert frame[["prompt_id", "outcome", "length_a", "length_b"]].values.tolist() == [
        ["81", 1, 2, 5],
        ["81#2", 0, 2, 5],
    ]


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CSV.encode())))
    assert_expected(eh.read("-"))


def test_other_names_can_be_mapped(tmp_path):
    renamed = CSV.replace("outcome", "Score").replace("model_a", "left")
    assert_expected(read(tmp_path, renamed, columns={"outcome": "score", "model_a": "left"}))
    with pytest.raises(eh.InputError, match="no column 'nope'"):
        read(tmp_path, CSV, columns={"weight": "nope"})


REFUSALS = {
    "is empty": "",
    "no outcome column.*--column outcome=NAME": CSV.replace("outcome", "score"),
    "'outcome', 'Outcome' all mean outcome": CSV.replace("length_b", "Outcome"),
    "length_a and length_b go together": CSV.replace("length_b", "notes"),
    "row 6: outcome is 2": "Title\n\n" + CSV.replace(",1,", ",2,"),
    "row 4: outcome is 'won'": CSV.replace(",1,", ",won,"),
    "row 3: length_a is inf": CSV.replace(",5,", ",inf,"),
    "row 3: length_a is empty": CSV.replace(",5,", ",,"),
    "row 2: length_a is '1.200'.*decimals or thousands": EUROPEAN.replace("0,5", "0").replace(
        "1200", "1.200"
    ),
    "row 2: it has 6 cells": CSV.replace("0.5", "0,5"),
    "row 3: a quote is out of place": CSV.replace("007,café", '"007,café'),
    "row 5: .*totals row": CSV + "Total,,1.5,1212,98\n",
    "row 5: model_b is empty": CSV + "Exported on Monday\n",
    "row 5: 'Café' differs only in letter case": CSV + "Café,NA,1,1,1\n",
    r"row 5: '007\.' differs only": CSV + "007.,NA,1,1,1\n",
    "row 2: winner is '1'": "model_a,model_b,winner\nx,y,1\n",
    "row 2: winner is 'A'.*a side or the model": "model_a,model_b,winner\nB,A,A\n",
    "row 2: a newer Evenhand": "model_a,model_b,outcome,evenhand_format\nx,y,1,2\n",
    "line 3: the JSON is broken": JSONL[:-9],
    "line 4: each line must be an object": JSONL + "\n3",
    "line 1: model_a holds a list": JSONL.replace('"NA"', "[]", 1),
    "row 3: outcome is 7": workbook([[], HEADER, ["x", "y", 7, 1, 1]]),
    "has data on the sheets": workbook([HEADER, *ROWS], [HEADER, *ROWS]),
    "damaged gzip": gzip.compress(CSV.encode())[:-12],
    "damaged Parquet": EXPECTED.to_parquet()[:-12],
}


@pytest.mark.parametrize("complaint", REFUSALS)
def test_what_is_wrong_or_ambiguous_is_named_with_its_file_and_row(tmp_path, complaint):
    with pytest.raises(eh.InputError, match=f"votes.*{complaint}"):
        read(tmp_path, REFUSALS[complaint])


@pytest.mark.parametrize(
    "content", ["model_a,model_b,outcome", "model_a,model_b,winner,prompt_id\n", "[]"]
)
def test_a_file_with_no_rows_is_refused_for_that(tmp_path, content):
    with pytest.raises(eh.InputError, match="votes has no rows"):
        read(tmp_path, content)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_saved_set_of_no_votes_opens_again(tmp_path, suffix):
    eh.Comparisons([], [], []).write(path := tmp_path / f"none.{suffix}")
    assert eh.run_local(eh.Fit(eh.read(path))).votes == 0
    with pytest.raises(eh.InputError, match="there are no votes"):
        eh.Fit(eh.read(path), baseline="old")


def test_several_files_join_and_lend_each_other_lengths(tmp_path):
    (tmp_path / "panel.csv").write_text(
        "prompt_id,model_a,model_b,outcome,judge,length_a,length_b,weight\np,模型,y,1,j,5,9,2"
    )
    (tmp_path / "people.csv").write_text("prompt_id,model_a,model_b,winner\np,y,模型,B")
    second = eh.read(tmp_path / "panel.csv", tmp_path / "people.csv").to_pandas().loc[1]
    assert second[["judge", "outcome", "length_a", "length_b", "weight"]].tolist() == [
        "people",
        0,
        9,
        5,
        1,
    ]
    with pytest.raises(eh.InputError, match="given twice"):
        eh.read(tmp_path / "panel.csv", tmp_path / "." / "panel.csv")
    with pytest.raises(eh.InputError, match="no prompt_id"):
        eh.read(tmp_path / "panel.csv", RECORDS)


@given(st.text("ab,1 \né€ß≥Ж模😀\u200b"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_unicode_is_never_taken_for_another_encoding(text, encoding):
    assert decode("file", text.encode(encoding)) == text
