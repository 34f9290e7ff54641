"""Windows and exclusions on files: they give the fit of the same rows filtered by hand."""

import time
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest

import evenhand as eh
from tests.support.arenas import DAY, SELECTION, START, arena, figures_of, kept_by_hand, rows_of
from tests.support.boards import assert_same

COLUMNS = arena(3000)
VOTES, KEPT = rows_of(COLUMNS), kept_by_hand(COLUMNS)
ROWS = np.arange(3000)


def fit(votes=VOTES, **options):
    return eh.run_local(eh.Fit(votes, **options))


@pytest.mark.parametrize(
    ("more", "options"),
    [
        ({}, {"baseline": "m0"}),
        ({"weight": ROWS % 3 + 0.5}, {"per_judge": True}),
        (
            {"category": np.where(ROWS < 300, "gone", np.where(ROWS % 2, "a", "b"))},
            {"by_category": True},
        ),
        ({"criterion": np.where(ROWS < 300, "gone", np.where(ROWS % 2, "a", "b"))}, {}),
        ({"judge_fingerprint": np.where(ROWS < 300, "gone", "now")}, {}),
        ({"mechanical": COLUMNS["judge"] != "retired"}, {}),
    ],
)
def test_a_selection_gives_the_fit_of_the_rows_filtered_by_hand(more, options):
    columns = COLUMNS | more
    ours, by_hand = (
        fit(rows_of(columns), **SELECTION, **options),
        fit(rows_of(columns, KEPT), **options),
    )
    assert_same(figures_of(ours), figures_of(by_hand))
    assert ours.debiased_probabilities[KEPT] == pytest.approx(by_hand.debiased_probabilities)
    assert np.isnan(ours.debiased_probabilities[~KEPT]).all()


def test_a_gateway_gives_the_same_and_is_sent_only_the_excluded_voters_names(client):
    task = eh.Fit(VOTES, **SELECTION)
    remote, local = client.run(task), eh.run_local(task)
    assert_same(remote, local)
    np.testing.assert_allclose(remote.debiased_probabilities, local.debiased_probabilities)
    catalog = task._payload().catalog
    assert (list(catalog.voters), sorted(catalog.voter_ids)) == ([], ["v1", "v7"])


def test_a_retry_with_an_age_names_the_same_job(client, monkeypatch):
    task = eh.Fit(rows_of(COLUMNS | {"time": time.time() - 3600.0 * ROWS}), since="30d")
    first, now = client.submit(task, request_id="last-30-days"), time.time()
    since = datetime.fromisoformat(first.result().summary.settings.since).timestamp()
    assert since == pytest.approx(now - 30 * DAY, abs=600)
    monkeypatch.setattr(time, "time", lambda: now + DAY)
    assert client.submit(task, request_id="last-30-days").id == first.id


def test_a_result_counts_each_vote_under_one_reason_and_says_so():
    times = np.where(ROWS % 100 == 0, np.nan, COLUMNS["time"])
    result = fit(rows_of(COLUMNS | {"time": times}), **SELECTION)
    out = result.left_out
    assert (out.undated, out.too_early) == (30, (times < START + 59 * DAY).sum())
    reasons = (out.undated, out.too_early, out.too_late, out.by_model, out.by_judge, out.by_voter)
    assert all(reasons)
    assert sum(reasons) == out.votes == 3000 - result.votes
    assert list(out.models) == ["early", "m3"]
    for shown in (" ".join(repr(result).split()), result._repr_html_()):
        assert f"Left out {out.votes:,} votes: {out.too_early:,} from before 2026-03-01;" in shown
        assert "30 with no time" in shown
    assert "Left out" not in repr(fit())


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"until": "2026-01-01"}, 2),
        ({"until": date(2026, 1, 1)}, 2),
        ({"until": "2026-01-01T00:00"}, 1),
        ({"since": "2026-01-02"}, 2),
        ({"since": "2026-01-02T02:00+02:00"}, 2),
        ({"since": datetime(2026, 1, 2, 0, 0, 1, tzinfo=UTC)}, 1),
        ({"since": "2026-01-02", "until": "2026-01-02"}, 1),
        ({"since": "9d"}, 2),
        ({"since": timedelta(hours=215.5)}, 1),
        ({"until": "1w"}, 3),
    ],
)
def test_both_ends_of_a_window_are_in_it(options, kept, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: START + 10 * DAY)
    times = START + np.array([0, DAY - 1e-3, DAY, 5 * DAY])
    assert fit(eh.Comparisons([0] * 4, [1] * 4, [1, 0, 1, 0], time=times), **options).votes == kept


def test_numbered_models_keep_their_numbers():
    votes = eh.Comparisons([0, 1, 2, 0], [1, 2, 0, 2], [1, 0, 1, 1])
    assert fit(votes, exclude_model=["1"]).models == ["0", "2"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude_model": "earli"}, "exclude_model 'earli' is not in .* did you mean 'early'"),
        ({"exclude_judge": "retird"}, "did you mean 'retired'"),
        ({"exclude_voter": "v7 "}, "did you mean 'v7'"),
        ({"exclude_voter": ""}, "exclude_voter has an empty name"),
        ({"exclude_model": "m0", "baseline": "m0"}, "the baseline 'm0' is in exclude_model"),
        ({"exclude_judge": "web", "gold": "web"}, "the gold judge 'web' is in exclude_judge"),
        ({"exclude_judge": ["web", "app", "retired"]}, "no vote is left after exclude_judge"),
        ({"since": "2026-03-01", "baseline": "early"}, "every vote on the baseline 'early'"),
        ({"since": "2027-01-01"}, "no vote is in the window since 2027.* run from 2026-01-01"),
        ({"since": "2026-03-02", "until": "2026-03-01"}, "since is .* after until"),
        *(
            ({"since": text}, "it must be a date")
            for text in ("", "3/1/26", "20260301", "3m", "-1d")
        ),
        ({"since": 30}, "since cannot be '30'"),
    ],
)
def test_a_selection_that_makes_no_sense_is_refused_by_name(options, message):
    with pytest.raises(eh.InputError, match=message):
        fit(**options)


def test_a_window_needs_times():
    with pytest.raises(eh.InputError, match="since needs time"):
        fit(rows_of({n: c for n, c in COLUMNS.items() if n != "time"}), since="30d")
    with pytest.raises(eh.InputError, match=r"no vote has a time|since needs time"):
        fit(rows_of(COLUMNS | {"time": np.full(3000, np.nan)}), since="30d")


def test_a_candidate_cannot_be_left_out_even_of_a_pattern():
    result = fit(baseline="m0", **SELECTION)
    assert eh.gate(result, "m1").left_out == result.left_out
    with pytest.raises(eh.InputError, match="the candidate 'm3' is in exclude_model"):
        eh.gate(result, "m3")
    with pytest.raises(eh.InputError, match="every vote on the candidate 'early' is left out"):
        eh.gate(result, "*")


def test_losses_are_those_of_the_votes_that_the_fit_keeps():
    pair = {"candidate": "m1", "baseline": "m0"}
    ours, by_hand = eh.losses(VOTES, **pair, **SELECTION), eh.losses(rows_of(COLUMNS, KEPT), **pair)
    assert (ours.tallies, ours.losses) == (by_hand.tallies, by_hand.losses)
    assert f"Left out {(~KEPT).sum():,} votes" in ours.left_out
