"""Votes' times and both-bad verdicts, from every form that a file or a program gives them in."""

import json
import time
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import evenhand as eh

MOMENT = datetime(2025, 3, 14, 15, 30, tzinfo=UTC).timestamp()
MIDNIGHT = datetime(2025, 3, 14, tzinfo=UTC).timestamp()


@pytest.fixture(autouse=True)
def far_from_utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "NZST-12NZDT,M9.5.0,M4.1.0")
        time.tzset()
        yield
    time.tzset()


def table(**columns):
    rows = len(next(iter(columns.values())))
    result = {} if "winner" in columns else {"outcome": [1] * rows}
    return {"model_a": ["x"] * rows, "model_b": ["y"] * rows, **result, **columns}


@pytest.fixture
def saved(tmp_path):
    def save(**columns):
        pd.DataFrame(table(**columns)).to_csv(tmp_path / "votes.csv", index=False)
        return tmp_path / "votes.csv"

    return save


def times(votes):
    return [None if pd.isna(each) else each.timestamp() for each in votes.to_pandas().time]


def days(votes):
    return votes.to_pandas().time.dt.strftime("%Y-%m-%d").tolist()


@pytest.mark.parametrize(
    "cell",
    [
        *("2025-03-14T15:30:00Z", "2025-03-14 15:30:00", "2025-03-14T21:00:00.000+05:30"),
        *("2025-03-14 10:30-05", "2025-03-15 04:30:00 +1300", "2025-03-14 15:30:00 +0000 UTC"),
        *("20250314T153000Z", "20250314153000", "2025/3/14 15:30", "2025年3月14日 15:30"),
        *("14/03/2025 15:30", "3/14/25 3:30 PM", "14.03.2025, 15:30 Uhr", "14.3.2025 15.30.00"),
        *("14-Mar-25 15:30", "March 14th, 2025 at 3:30 p.m.", "14. März 2025 15:30"),
        *("Fri, 14 Mar 2025 15:30:00 GMT", "Fri Mar 14 15:30:00 UTC 2025", "14MAR2025 15:30"),
        "Fri Mar 14 2025 16:30:00 GMT+0100 (Central European Standard Time)",
        *("1741966200", "1741966200.0", "1741966200000", "1741966200000000"),
        *("1741966200000000000", "1,741,966,200", "1.741.966.200,00", "1.7419662e9"),
        *("45730.6458333333", "45730,6458333333", " '2025-03-14\u00a015:30 "),
    ],
)
def test_each_form_is_the_same_moment(saved, cell):
    assert times(eh.read(saved(tstamp=[cell, "", "NA"]))) == [MOMENT, None, None]
    assert times(eh.read(saved(tstamp=[cell]))) == [MOMENT]


def test_twelve_o_clock_is_midnight_or_noon(saved):
    votes = eh.read(saved(time=["3/14/2025 12:00 AM", "3/14/2025 12:00 PM", "3/14/2025"]))
    assert times(votes) == [MIDNIGHT, MIDNIGHT + 12 * 3600, MIDNIGHT]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["03/04/2025", "14/04/2025"], ["2025-04-03", "2025-04-14"]),
        (["03/04/2025", "04/14/2025"], ["2025-03-04", "2025-04-14"]),
        (["03.04.25", "14.04.25"], ["2025-04-03", "2025-04-14"]),
        (["04/04/2025", "2025-04-03"], ["2025-04-04", "2025-04-03"]),
        (["20250403", "3 avril 2025"], ["2025-04-03", "2025-04-03"]),
    ],
)
def test_the_whole_column_settles_the_order(saved, cells, expected):
    assert days(eh.read(saved(date=cells))) == expected


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["04/04/2025", "03/04/2025"], "row 3: .* 2025-04-03 or 2025-03-04, and no other row"),
        (["24/03/25"], "row 2: .* 2025-03-24 or 2024-03-25"),
        (["14/04/2025", "04/14/2025"], "row 3: .* another order than in '14/04/2025'"),
        (["2025-03-04", "14/04/2025"], "row 3: .* spreadsheet has likely converted only"),
        (["45720", "14/04/2025"], "row 3: .* spreadsheet has likely converted only"),
        (["1.74197E+12", "1.74198E+12"], "row 2: .* spreadsheet has rounded it"),
        (["2025-03-14", "2025-02-30"], "row 3: .* no whole date"),
        (["2025-03-14 25:00"], "row 2: .* no whole date"),
        (["2025-03-14 15:30 IST"], "row 2: .* zone that is no offset"),
        (["14-Mar"], "row 2: .* no whole date"),
        (["1741966200", "1741966300", "0"], "row 4: .* no date, either in seconds"),
        (["0001-01-01T00:00:00Z"], "row 2: .* not from 1970 to 2099"),
    ],
)
def test_doubtful_dates_stop_only_what_needs_them(saved, tmp_path, cells, cause):
    votes = eh.read(path := saved(time=cells))
    assert "time" not in votes.to_pandas()
    assert eh.run_local(eh.Fit(votes)).votes == len(cells)
    with pytest.raises(eh.InputError, match=cause):
        eh.read(path, columns={"time": "time"})
    with pytest.raises(eh.InputError, match=cause):
        eh.Fit(votes, since="2025-01-01")
    dated = eh.Comparisons(["x"], ["y"], [1], time=[MOMENT])
    with pytest.raises(eh.InputError, match=cause):
        eh.open_board("b", tmp_path / "b").add(eh.Comparisons.concat([dated, votes]))


@pytest.mark.parametrize(
    "cells", [[0.53, 12.5], [830, 45730, 1200], ["1.2s", "2s"], ["00:00:03"], ["fast"], [45.731]]
)
def test_a_latency_called_time_dates_nothing(saved, tmp_path, cells):
    votes = eh.read(saved(time=cells))
    assert "time" not in votes.to_pandas()
    assert eh.open_board("b", tmp_path / "b").add(votes).votes == len(cells)
    both = saved(time=cells, created_at=[MOMENT] * len(cells))
    assert times(eh.read(both)) == [MOMENT] * len(cells)


def test_a_few_serial_numbers_called_time_must_be_mapped(saved):
    assert "time" not in eh.read(saved(time=[45730])).to_pandas()
    assert times(eh.read(saved(time=[45730]), columns={"time": "time"})) == [MIDNIGHT]
    assert times(eh.read(saved(time=[45730] * 10))) == [MIDNIGHT] * 10


def test_a_time_with_no_zone_is_said_to_be_utc(saved, caplog):
    caplog.set_level("INFO", "evenhand")
    eh.read(saved(time=["2025-03-14T15:30:00Z"]))
    assert "UTC" not in caplog.text
    eh.read(saved(time=["2025-03-14T15:30:00"]))
    assert "no zone is taken as UTC" in caplog.text


def test_a_workbook_s_dates_and_times_of_day(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "votes.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["model_a", "model_b", "outcome", "Date", "Time"])
        sheet.write_row(2, 0, ["x", "y", 1])
        sheet.write_datetime(2, 3, date(2025, 3, 14), book.add_format({"num_format": "d/m/yy"}))
        sheet.write_number(2, 4, 15.5 / 24, book.add_format({"num_format": "hh:mm"}))
    assert times(eh.read(tmp_path / "votes.xlsx")) == [MOMENT]


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Kolkata"])
def test_tables_and_programs_give_the_same_moment(tmp_path, zone):
    column = pd.Series(pd.to_datetime([MOMENT, None], unit="s", utc=True)).dt.tz_convert(zone)
    cells = [column[0].to_pydatetime(), None]
    frame = pl.DataFrame(table(time=pl.Series(cells).dt.convert_time_zone(zone or "UTC")))
    frame = frame if zone else pl.DataFrame(table(time=cells))
    frame.write_parquet(tmp_path / "votes.parquet")
    sources = [pd.DataFrame(table(time=column)), pd.DataFrame(table(time=column.astype(object)))]
    for source in (*sources, frame, tmp_path / "votes.parquet", frame.to_dicts()):
        assert times(eh.read(source)) == [MOMENT, None]
    for given in (column, cells, frame["time"], list(column), [MOMENT, None]):
        assert times(eh.Comparisons(**table(time=given))) == [MOMENT, None]


def test_a_program_s_bad_times_and_flags_are_refused():
    with pytest.raises(eh.InputError, match=r"row 0 .* not milliseconds"):
        eh.Comparisons(**table(time=[MOMENT * 1000]))
    with pytest.raises(eh.InputError, match=r"row 0 .* could be"):
        eh.Comparisons(**table(time=["03/04/2025"]))
    with pytest.raises(eh.InputError, match=r"row 1 .* a tie, where both_bad"):
        eh.Comparisons(**table(both_bad=[False, True]))


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".parquet"])
def test_vote_files_give_both_columns_back(tmp_path, suffix):
    moments = [*np.random.default_rng(0).uniform(0, 4e9, 500), MOMENT, None]
    flags = np.arange(502) % 3 == 0
    votes = eh.Comparisons(["x"] * 502, ["y"] * 502, [0.5] * 502, time=moments, both_bad=flags)
    votes.write(tmp_path / f"votes{suffix}")
    assert eh.read(tmp_path / f"votes{suffix}") == votes == eh.read(votes.to_pandas())


def test_arena_s_battles_keep_their_times_and_both_bad_verdicts(tmp_path):
    winners = ["model_a", "tie", "tie (bothbad)", "both_bad", "Both are bad"]
    rows = pl.DataFrame(table(winner=winners, tstamp=[MOMENT + 0.25] * 5)).to_dicts()
    (tmp_path / "battles.json").write_text(json.dumps(rows))
    votes = eh.read(tmp_path / "battles.json", [{"model_a": "x", "model_b": "y", "outcome": 0.5}])
    assert times(votes) == [MOMENT + 0.25] * 5 + [None]
    assert votes.to_pandas().outcome.tolist() == [1] + [0.5] * 5
    assert votes.to_pandas().both_bad.tolist() == [False, False, True, True, True, False]


def test_other_ways_to_say_both_bad(saved, caplog):
    def read(source, **options):
        return eh.read(source, **options).to_pandas()[["outcome", "both_bad"]].values.tolist()

    expected = [[0.5, True], [0.5, False]]
    assert read(saved(winner=[3, 2]), values={2: "tie", 3: "both_bad"}) == expected
    assert read(saved(winner=["both bad", "A"], tie=[1, 1])) == expected
    assert read(saved(winner=["", "tie"], both_bad=["yes", ""])) == expected
    assert (
        read([{"winner": "x", "loser": "y", "outcome": o} for o in ("both_bad", "tie")]) == expected
    )
    assert read(saved(winner=["A"], both_bad=[1])) == [[1, False]]
    assert "row 2: both_bad is true, but the vote is no tie" in caplog.text
    assert "both_bad" not in eh.read(saved(winner=["tie"])).to_pandas()


def test_two_scores_meet_when_the_later_was_given_and_a_latency_stays_a_control():
    rows = [
        {"prompt_id": 1, "model": model, "score": n, "time": 2.5 * n, "timestamp": MOMENT - n}
        for n, model in enumerate("xy")
    ]
    votes = eh.read(rows)
    assert (times(votes), votes.to_pandas().time_difference.tolist()) == ([MOMENT], [-2.5])


def test_both_games_of_a_benchmark_keep_the_time():
    row = {"question_id": 81, "model_1": "x", "model_2": "y", "tstamp": MOMENT}
    assert times(eh.read([row | {"g1_winner": "tie", "g2_winner": "tie"}])) == [MOMENT] * 2


def test_an_arbitrated_pair_has_its_latest_time_and_the_majority_s_both_bad():
    start = datetime.fromtimestamp(MOMENT, timezone(timedelta(hours=2)))
    votes = eh.Comparisons(
        *(["x"] * 6, ["y"] * 6, [0.5] * 6),
        prompt_id=[1, 1, 1, 2, 2, 2],
        judge=[*"jkl"] * 2,
        time=[start, start - timedelta(1), None, None, None, None],
        both_bad=[1, 1, 0, 1, 0, 0],
    )
    pairs = eh.run_local(eh.Arbitrate(votes)).comparisons
    assert (times(pairs), pairs.to_pandas().both_bad.tolist()) == ([MOMENT, None], [True, False])


def test_a_plain_fit_sends_no_times():
    assert "time" not in eh.Fit(eh.Comparisons(**table(time=[MOMENT])))._payload().columns


def test_a_long_column_is_judged_as_a_short_one_is(saved):
    assert "time" not in eh.read(saved(time=[f"{n}ms" for n in range(3000)])).to_pandas()
    cells = ["03/04/2025"] * 3000
    cells[1] = "14/04/2025"
    assert days(eh.read(saved(time=cells)))[0] == "2025-04-03"
