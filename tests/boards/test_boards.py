"""A board's life, on SQLite and PostgreSQL, with and without a gateway."""

import secrets
from itertools import islice

import numpy as np
import pytest

import evenhand as eh
from tests.support.boards import assert_same, batch, fit_of, undated
from tests.support.cluster import Cluster
from tests.support.simulation import by_category, duel, labelled


@pytest.fixture(scope="module")
def postgres_service(pgbouncer):
    """PostgreSQL at its least helpful: behind a pooler, and with no encoding."""
    with Cluster() as running:
        running.worker()
        yield running.gateway("--database", pgbouncer.new_database("SQL_ASCII"))


@pytest.fixture(params=["sqlite", "postgres", "gateway-sqlite", "gateway-pgbouncer"])
def board(request, tmp_path):
    name = f"chat {secrets.token_hex(4)}"
    if request.param == "sqlite":
        yield eh.open_board(name, database=tmp_path / "boards.sqlite")
    elif request.param == "postgres":
        yield eh.open_board(name, request.getfixturevalue("postgres").new_database())
    else:
        service = "service" if request.param == "gateway-sqlite" else "postgres_service"
        with request.getfixturevalue(service).client() as client:
            yield client.board(name)


def kinds(board, *wanted):
    return [event.kind for event in board.history(kinds=wanted)]


def test_it_shows_what_fit_does_for_all_that_was_added(board):
    parts = [batch(0), batch(1, candidate="third"), batch(2)]
    for count, part in enumerate(parts, 1):
        assert board.add(part).number == count
        assert_same(board.result(), fit_of(*parts[:count]))
    assert_same(board.result(baseline="third"), fit_of(*parts, baseline="third"))
    assert_same(board.result(revision=2), fit_of(*parts[:2]))
    assert kinds(board) == ["batch", "result"] * 3
    status = board.status()
    assert (status.votes, status.batches, status.models, status.stale_seconds) == (600, 3, 3, 0)
    assert undated(board.export()) == eh.Comparisons.concat(parts)


def test_a_request_id_adds_once(board):
    first = board.add(batch(0), request_id="run-7", labels={"commit": "abc"})
    assert board.add(batch(0), request_id="run-7") == first
    with pytest.raises(eh.InputError) as refusal:
        board.add(batch(1), request_id="run-7")
    assert refusal.value.reason == "REQUEST_ID_REUSED"
    (event,) = board.history(kinds="batch")
    assert (event.votes, event.labels, event.batch.request_id) == (200, {"commit": "abc"}, "run-7")
    assert board.add(batch(0)).same_as == 1


def test_a_retraction_leaves_a_trace(board, caplog):
    board.add(batch(0))
    board.add(batch(1, candidate="third"), request_id="bad")
    retraction = board.retract("bad", labels={"why": "wrong judge"})
    assert board.retract(2) == retraction
    board.add(batch(1, candidate="third"), request_id="bad")
    assert "stays out" in caplog.text
    assert_same(board.result(), fit_of(batch(0)))
    assert kinds(board, "batch", "retraction") == ["batch", "batch", "retraction"]
    assert (undated(board.export()), board.status().models) == (batch(0), 2)
    assert undated(board.export(batch=2)) == batch(1, candidate="third")
    assert len(board.export(revision=2)) == 400
    board.retract(1)
    assert len(board.export()) == 0
    with pytest.raises(eh.InputError, match="has no votes"):
        board.result()
    with pytest.raises(eh.InputError, match="no batch 3"):
        board.retract(3)


def test_a_batch_that_would_change_the_fit_in_silence_is_refused_whole(board):
    board.add(batch(0))
    numbered = duel(1, 0.5, 5) | {"model_a": [0] * 20, "model_b": [1] * 20}
    for votes, message in (
        (batch(1, without=["length_a", "length_b"]), "needs lengths"),
        (batch(1, without=["prompt_id"]), "needs prompt_id"),
        (batch(1, candidate="NEW"), "letter case"),
        (eh.Comparisons(**numbered), "all name their models"),
        (eh.Comparisons([], [], []), "has no votes"),
        (batch(1, candidate="x" * 300), "over the limit"),
    ):
        with pytest.raises(eh.InputError, match=message):
            board.add(votes)
    board.set(per_judge=True)
    with pytest.raises(eh.InputError, match="per_judge needs judge"):
        board.add(batch(1, without=["judge"]))
    assert (kinds(board, "batch"), undated(board.export())) == (["batch"], batch(0))


def test_one_pair_of_spellings_that_came_together_excuses_no_other(board):
    def among(*models):
        return eh.Comparisons(list(models), ["other"] * len(models), [1] * len(models))

    board.add(among("a", "A", "b"))
    for models in (["B"], ["a", "A", "B"], ["a."]):
        with pytest.raises(eh.InputError, match=f"'{models[-1]}'.* letter case"):
            board.add(among(*models))
        with pytest.raises(eh.InputError, match="letter case"):
            eh.Comparisons.concat([among("a", "A", "b"), among("c", *models)])
    board.add(among("a"))
    board.add(among("A"))
    board.retract(1)
    assert board.export().models == ["A", "a", "other"]
    assert len(board.result().leaderboard) == 3


def test_settings_may_come_first_and_are_changed_one_by_one(board):
    board.set(baseline="third", controls=["length", "position"])
    board.add(batch(0))
    with pytest.raises(eh.InputError, match="baseline 'third' is not in the votes"):
        board.result()
    assert "third" in board.history(kinds="failure")[0].failure.message
    board.add(batch(1, candidate="third"))
    parts = batch(0), batch(1, candidate="third")
    assert_same(board.result(), fit_of(*parts, baseline="third", controls="length,position"))
    board.set(controls=None, length_shape="tanh")
    assert_same(board.result(), fit_of(*parts, baseline="third", length_shape="tanh"))
    for options in ({"baseline": "thrid"}, {"controls": ["style"]}, {"rige": 1}, {"ridge": -1}):
        with pytest.raises(eh.InputError):
            board.set(**options)
    assert board.status().revision == 4


def test_the_gate_is_anytime_and_remembers_what_it_rested_on(board):
    board.add(batch(0, 0.8, 100))
    with pytest.raises(eh.InputError, match="needs a baseline"):
        board.gate("new")
    with pytest.raises(eh.InputError, match="did you mean 'new'"):
        board.gate("neww", baseline="old")
    passed = board.gate("new", baseline="old", labels={"release": "1.4"}, allow=["unbalanced"])
    expected = eh.gate(fit_of(batch(0, 0.8, 100), baseline="old"), "new", anytime=True)
    assert (passed.decision, passed.reason) == ("pass", expected.reason)
    board.add(batch(1, 0.1, 300))
    assert board.gate("new", baseline="old", anytime=False).decision == "fail"
    first, second = board.history(kinds="decision")
    assert (first.votes, first.labels, first.decision.allowed) == (
        400,
        {"release": "1.4"},
        ["UNBALANCED"],
    )
    assert (first.decision.anytime, second.decision.anytime, second.votes) == (True, False, 1600)
    assert undated(board.export(revision=first.revision)) == batch(0, 0.8, 100)


def test_a_board_with_categories_is_gated_by_category_unless_told_not_to(board):
    board.add(eh.Comparisons(**by_category(0, {"chat": 0.95, "code": 0.2, "maths": 0.95}, 150)))
    assert "CATEGORY_REGRESSED" in board.gate("new", baseline="old").reason
    assert board.gate("new", baseline="old", by_category=False).decision == "pass"
    board.set(by_category=False, baseline="old")
    assert board.gate("new").decision == "pass"
    assert board.gate("new", by_category=True).decision == "fail"


def test_a_batch_added_again_without_prompt_ids_is_no_more_evidence(board):
    for seed in range(10):
        outcomes = np.random.default_rng(seed).permutation([1] * 56 + [0] * 44)
        board.add(eh.Comparisons(["new"] * 100, ["old"] * 100, outcomes, order_known=[False] * 100))
    assert "REPEATED_VOTES" in eh.gate(board.result(baseline="old"), "new").reason
    assert "REPEATED_VOTES" in board.gate("new", baseline="old").reason
    assert board.gate("new", baseline="old", allow="REPEATED_VOTES").decision == "pass"


def test_a_pinned_board_refuses_what_its_pin_cannot_judge(board):
    board.add(batch(0, without=["length_a", "length_b"]))
    board.pin()
    with pytest.raises(eh.InputError, match="does not control for length"):
        board.add(batch(1, candidate="wordy"))
    board.delete()
    board.set(pin=fit_of(batch(0), per_judge=True))
    with pytest.raises(eh.InputError, match="letter case"):
        board.add(batch(1, candidate="NEW"))
    with pytest.raises(eh.InputError, match="no coefficients for the judge 'stranger'"):
        board.add(eh.Comparisons(**duel(1, 0.5, 10) | {"judge": ["stranger"] * 40}))


def test_a_pin_keeps_scores_until_it_is_dropped(board):
    board.set(baseline="old")
    board.add(batch(0, prompts=200))
    published = board.result().standing("new").vs_baseline
    board.pin()
    board.add(batch(1, prompts=200, candidate="third"))
    result = board.result()
    assert (result.standing("new").vs_baseline, result.warnings) == (published, [])
    assert board.status().pinned
    with pytest.raises(eh.InputError, match="unpin the board first"):
        board.retract(1)
    with pytest.raises(eh.InputError, match="not as in the pin"):
        board.set(controls=[])
    board.pin()
    assert all(row.pinned for row in board.result().leaderboard)
    board.unpin()
    assert board.result().standing("new").vs_baseline != published
    ratings = [e.result.places[0].rating for e in board.history(kinds="result", models="new")]
    assert ratings[0] == ratings[1] != ratings[-1]


def test_labels_that_come_later_anchor_it(board):
    columns = labelled(0, 80, prompts=30)[0]
    is_label = columns["judge"] == "human"
    parts = [
        eh.Comparisons(**{n: c[rows] for n, c in columns.items()}) for rows in (~is_label, is_label)
    ]
    board.set(gold="human")
    for part in parts:
        board.add(part)
    assert_same(board.result(), fit_of(*parts, gold="human"))


def test_every_column_comes_back(board):
    columns = duel(0, 0.5, 3) | {"prompt_id": ["é", "b", "\n"] * 4, "weight": np.arange(12) / 7}
    columns["outcome"][0] = np.nan
    votes = eh.Comparisons(**columns, features={"cites": np.arange(12.0)}, category=["x"] * 12)
    board.add(votes)
    assert undated(board.export()) == votes


def test_a_watch_begins_before_the_board_and_resumes_after_a_cursor(board):
    events = board.watch()
    board.add(batch(0))
    result = next(events)  # Nobody has asked for it.
    assert (result.kind, result.votes, result.result.places[0].model) == ("result", 200, "new")
    from_now = board.watch(kinds=["decision"])
    board.gate("new", baseline="old")
    decision = next(events)
    assert decision == next(from_now) == next(board.watch(after=result.cursor))
    assert list(islice(board.watch(after=eh.BEGINNING), 2)) == [result, decision]

    board.delete()
    with pytest.raises(eh.NotFoundError, match="there is no board"):
        board.result()
    for number in range(3):
        board.add(batch(number))
    with pytest.raises(eh.NotFoundError) as refusal:
        board.watch(after=result.cursor)
    assert refusal.value.reason == "CURSOR_EXPIRED"
    assert board.result().votes == 600


def test_a_vote_keeps_its_time_or_takes_its_batch_s(board):
    votes = ["a", "a"], ["b", "b"], [0.5, 1]
    board.add(eh.Comparisons(*votes))
    board.add(eh.Comparisons(*votes, time=[1.7e9, None], both_bad=[True, False]))
    first, second = (event.time.ToMicroseconds() / 1e6 for event in board.history(kinds="batch"))
    exported = board.export().to_pandas()
    assert [each.timestamp() for each in exported.time] == [first, first, 1.7e9, second]
    assert exported.both_bad.tolist() == [False, False, True, False]


def test_other_times_hide_no_copy_of_a_batch(board):
    def dated(start):
        outcome = [1, 0.5, 0] * 10
        return eh.Comparisons(["a"] * 30, ["b"] * 30, outcome, time=start + np.arange(30))

    board.add(undated(dated(0)), request_id="before times were read")
    assert board.add(dated(1.7e9), request_id="before times were read").number == 1
    assert board.add(dated(1.7e9), request_id="dated").same_as == 1
    assert board.add(dated(1.7e9), request_id="dated").number == 2
    with pytest.raises(eh.InputError, match="other content"):
        board.add(dated(1.6e9), request_id="dated")
    board.retract(1)
    assert board.add(dated(1.6e9)).same_as == 2
    assert "Batch 2 is on the board 2 times" in str(board.result().warnings)
