"""Windows and exclusions as a board's settings."""

import time

import numpy as np
import pytest

import evenhand as eh
from tests.support.arenas import DAY, SELECTION, arena, figures_of, kept_by_hand, rows_of
from tests.support.boards import assert_same, batch


@pytest.fixture
def board(tmp_path):
    board = eh.open_board("arena", tmp_path / "boards.sqlite")
    board.set(baseline="old")
    return board


@pytest.fixture
def pass_days(monkeypatch):
    """Moves this process's clock on."""
    real, ahead = time.time, []
    monkeypatch.setattr(time, "time", lambda: real() + DAY * sum(ahead))
    return ahead.append


def aged(days, number, rate, prompts=150, **changes):
    """A batch on `new` against `old` that was cast this many days ago."""
    votes = batch(number, rate, prompts, **changes)._set.named_columns()
    votes["voter"] = np.char.add(f"group{number}-", (np.arange(4 * prompts) // 4).astype(str))
    return eh.Comparisons(**votes, time=np.full(4 * prompts, time.time() - days * DAY))


def voters_of(number, prompts=150):
    return [f"group{number}-{n}" for n in range(prompts)]


def kinds(board):
    return [event.kind for event in board.history()]


def test_a_board_gives_the_fit_of_the_rows_filtered_by_hand(database):
    columns, board = arena(6000, voters=120), eh.open_board("arena", database)
    for rows in np.array_split(np.arange(6000), 6):
        board.add(rows_of(columns, rows))
    board.set(baseline="m0", **SELECTION)
    kept = kept_by_hand(columns)
    by_hand = eh.run_local(eh.Fit(rows_of(columns, kept), baseline="m0"))
    assert_same(figures_of(board.result()), figures_of(by_hand))
    assert board.gate("m1").left_out.votes == (~kept).sum()
    assert board.history(kinds="decision")[0].decision.left_out.votes == (~kept).sum()
    board.set(**dict.fromkeys(SELECTION))
    assert board.result().votes == 6000


def test_votes_age_out_of_results_variants_and_gates_but_not_out_of_old_revisions(board, pass_days):
    board.set(since="30d")
    board.add(aged(20, 1, 0.9))
    board.add(aged(1, 2, 0.5))
    first = board.result()
    assert (first.votes, board.result(baseline="new").votes) == (1200, 1200)
    revision, history = board.status().revision, kinds(board)
    for _ in range(9):  # No vote ages out, so nothing happens.
        pass_days(1)
        assert board.result().summary == first.summary
    assert kinds(board) == history
    pass_days(1.001)
    assert board.result(baseline="new").votes == 600
    assert (board.gate("new").decision, board.result().left_out.too_early) == ("inconclusive", 600)
    assert kinds(board) == [*history, "window", "result", "decision"]
    assert_same(board.result(revision=revision), first)
    pass_days(20)
    with pytest.raises(eh.InputError, match="no vote is in the window"):
        board.gate("new")


def test_a_steady_stream_of_ageing_votes_moves_the_window_once_an_hour(board, pass_days):
    board.set(since="30d")
    times = time.time() - 30 * DAY + np.linspace(0, DAY, 600)
    board.add(eh.Comparisons(**batch(1, prompts=150)._set.named_columns(), time=times))
    for _ in range(12):
        pass_days(1 / 24 / 6)
        assert board.result().votes <= (times >= time.time() - 30 * DAY - 1).sum()
    assert 1 <= kinds(board).count("window") <= 3


def test_a_pin_keeps_the_scores_of_its_own_window(board, pass_days):
    board.set(since="30d")
    board.add(aged(20, 1, 0.7))
    board.add(aged(1, 2, 0.7))
    board.pin()
    before = board.result().standing("new").rating.estimate
    pass_days(15)
    assert (board.result().votes, board.result().standing("new").rating.estimate) == (600, before)
    with pytest.raises(eh.InputError, match="the pin keeps its score"):
        board.set(exclude_model="new")


@pytest.mark.slow
def test_a_gateway_refits_unasked_when_votes_age_out(cluster, database):
    cluster.worker()
    with cluster.gateway("--database", database).client() as client:
        board = client.board("arena")
        board.set(since=f"{100 / 3600:f}h")
        board.add(aged(0, 1, 0.7))
        board.add(aged(96 / DAY, 2, 0.7))
        events = board.watch(after=eh.BEGINNING, kinds=["window", "result"])
        moved = next(event for event in events if event.kind == "window")
        next(event for event in events if event.revision == moved.revision)
        assert board.result().votes == 600


def day(days_ago):
    return time.strftime("%Y-%m-%d", time.gmtime(time.time() - days_ago * DAY))


@pytest.mark.parametrize(
    ("bad_days_ago", "standing", "trick"),
    [
        (10, {}, {"exclude_voter": voters_of(2)}),
        (10, {"exclude_voter": voters_of(2)}, {}),
        (1, {}, {"until": day(3)}),
        (1, {}, {"until": "3d"}),
        (10, {}, {"since": day(7)}),
        (10, {"since": "30d"}, {"since": "7d"}),
        (10, {"since": day(12), "until": day(-9)}, {"since": day(7), "until": day(-14)}),
    ],
)
def test_leaving_out_bad_votes_is_no_way_to_pass(board, pass_days, bad_days_ago, standing, trick):
    board.set(**standing)
    board.add(aged(5, 1, 0.85))
    board.add(aged(bad_days_ago, 2, 0.1))
    board.set(**trick)
    # Neither time, nor another batch, nor another change of settings makes it a standing window.
    pass_days(1)
    board.add(aged(6, 3, 0.85, prompts=10))
    board.set(seed=1)
    decision = board.gate("new")
    assert (decision.decision, list(decision.blocked_by)) == ("inconclusive", ["RETRACTED"])
    assert "with the excluded votes put back" in decision.reason
    assert board.gate("new", allow=["RETRACTED"])
    board.pin()
    assert not board.gate("new")


def test_a_standing_window_is_no_exclusion_even_beside_one(board):
    board.set(since="7d")
    board.add(aged(10, 1, 0.1))
    board.add(aged(5, 2, 0.85))
    decision = board.gate("new")
    assert decision
    assert "nothing taken out" not in [check.name for check in decision.checks]
    board.set(since=None)  # A look at all the votes.
    board.set(since="7d", exclude_voter="group2-0")
    board.retract(1)
    decision = board.gate("new")
    assert decision
    assert "with the retracted and excluded votes put back" in [c.reading for c in decision.checks]


def test_excluding_a_lucky_models_rivals_is_no_way_to_pass(board):
    board.set(anytime=False, allow=["ONE_JUDGE"])
    rivals = [f"rival{n}" for n in range(19)]
    for number, rival in enumerate(rivals, 2):
        board.add(batch(number, 0.5, 100, candidate=rival))
    wins = np.arange(400) < 223
    columns = batch(1, prompts=100)._set.named_columns()
    outcome = (wins == (columns["model_a"] == "new")).astype(float)
    board.add(eh.Comparisons(**columns | {"outcome": outcome, "prompt_id": 10**6 + np.arange(400)}))
    board.set(controls=[])
    assert "BEST_OF_MANY" in board.gate("new").blocked_by
    board.set(exclude_model=rivals)
    assert list(board.gate("new").blocked_by) == ["RETRACTED"]


def test_a_voter_may_be_banned_before_voting_but_a_typo_shows(board):
    board.add(aged(1, 1, 0.7))
    board.set(exclude_voter=["group2-0"])
    (warning,) = [w for w in board.result().warnings if w.code == "EXCLUSION_UNUSED"]
    assert "'group2-0'" in warning.message
    board.add(aged(1, 2, 0.7))
    assert "EXCLUSION_UNUSED" not in [warning.code for warning in board.result().warnings]
    assert board.result().left_out.by_voter == 4


def test_an_exclusion_outlasts_the_votes_that_it_named(board):
    board.add(batch(1))
    board.add(batch(2, candidate="gone"))
    board.set(exclude_model="gone")
    with pytest.raises(eh.InputError, match="the candidate 'gone' is in exclude_model"):
        board.gate("gone")
    with pytest.raises(eh.InputError, match="the baseline 'gone' is in exclude_model"):
        board.gate("new", baseline="gone")
    board.retract(2)
    board.set(seed=1)
    assert board.result().models == ["new", "old"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"exclude_model": "neww"}, "did you mean 'new'"),
        ({"exclude_judge": "j00"}, "did you mean 'j0'"),
        ({"exclude_model": "old"}, "the baseline 'old' is in exclude_model"),
        ({"since": "last week"}, "it must be a date"),
        ({"since": "7d", "until": "30d"}, "after until"),
    ],
)
def test_settings_that_make_no_sense_are_refused(board, settings, message):
    board.add(batch(1))
    with pytest.raises(eh.InputError, match=message):
        board.set(**settings)
