"""What the boards' series say, for boards that local commands write."""

import time

import pytest
import sqlalchemy as sa

import evenhand as eh
from evenhand_server.boards import monitored, schema
from evenhand_server.boards.database import Database
from evenhand_server.boards.service import Boards
from evenhand_server.gateway.scraping.board_pages import BoardPages
from evenhand_server.gateway.scraping.series import share_out
from evenhand_server.limits import Limits
from tests.support import gate_cases as cases
from tests.support.boards import batch
from tests.support.metrics import Samples


@pytest.fixture
def file(tmp_path):
    return tmp_path / "boards.sqlite"


def reader(database, **limits):
    pages = BoardPages(Boards(Database(database), Limits(**limits)))

    def read():
        pages.refresh()
        return Samples(b"".join(pages.current().with_scores.followed_by(b"", compressed=False)))

    return read


def fitted(database, name, *batches):
    board = eh.open_board(name, database=database)
    board.set(baseline="old")
    for votes in batches:
        board.add(votes)
    board.result()
    return board


def write(database, statement):
    with Database(database).writing() as sql:
        sql.execute(statement)


def test_each_figure_is_the_results_own_with_its_bounds_and_marks(file):
    odd = 'say "hi" \\ {é}'
    others = eh.Comparisons([odd] * 5 + ["x", "y"], ["old"] * 5 + ["y", "x"], [1] * 7)
    plain = batch(0, without=("length_a", "length_b", "prompt_id", "judge"))
    result = (board := fitted(file, "chat", plain, others)).result().summary
    seen = reader(file)()
    for name in ("rating", "vs_baseline"):
        rows = [(row.model, getattr(row, name)) for row in result.leaderboard if row.HasField(name)]
        assert seen.of(name, "model", board="chat") == {m: f.estimate for m, f in rows}
        for end in ("low", "high"):
            bounds = {m: getattr(f, end) for m, f in rows if f.HasField(end)}
            assert "new" in bounds
            assert seen.of(f"{name}_{end}", "model") == bounds
    assert seen.of("rating_provisional", "model") == {"new": 0, "old": 0, odd: 1}
    assert "x" not in seen.of("vs_baseline", "model")
    assert seen.of("board_warnings", "code").keys() == {each.code for each in result.warnings}
    assert seen.of("board_baseline", "baseline") == {"old": 1}

    board.set(baseline=None)
    board.result()
    seen = reader(file)()
    assert seen.of("rating_group", "model") == {"new": 0, "old": 0, odd: 0, "x": 1, "y": 1}
    assert not seen.names() & {"vs_baseline", "board_baseline"}


def test_criteria_are_kept_apart(file):
    rates = enumerate({"helpful": 0.8, "safe": 0.2}.items())
    votes = cases.joined(*(cases.pairs(n, 100, p).assign(criterion=c) for n, (c, p) in rates))
    fitted(file, "chat", eh.read(votes))
    seen = reader(file)().of("vs_baseline", "criterion", model="new")
    assert seen == pytest.approx({"helpful": 0.8, "safe": 0.2}, abs=0.12)


def test_decisions_are_counted_from_the_history_and_go_with_their_board(database, monkeypatch):
    monkeypatch.setattr(monitored, "PAGE", 2)
    board, read = fitted(database, "chat", batch(0, rate=0.1, prompts=100)), reader(database)
    nothing = {"pass": 0, "fail": 0, "inconclusive": 0}
    assert read().of("gate_decisions_total", "decision") == nothing
    for count in range(1, 5):
        assert board.gate("new").decision == "fail"
        assert read().value("gate_decisions_total", decision="fail") == count
    assert reader(database)().all == read().all, "as after a restart, or on another gateway"
    last = board.history(kinds="decision")[-1].time.ToMilliseconds() / 1000
    assert read().of("gate_decision_timestamp_seconds", "decision") == {"fail": last}

    board.delete()
    board.add(batch(1))
    assert read().of("gate_decisions_total", "decision") == nothing
    assert not read().names() & {"rating", "gate_decision_timestamp_seconds"}
    board.delete()
    assert read().all == []


def test_decisions_are_counted_again_after_a_restore(file):
    board, read = fitted(file, "chat", batch(0, rate=0.1, prompts=100)), reader(file)
    backup = file.read_bytes()
    board.gate("new")
    assert read().value("gate_decisions_total", decision="fail") == 1
    file.write_bytes(backup)
    board.gate("new")
    board.gate("new")
    board.gate("new")
    assert read().value("gate_decisions_total", decision="fail") == 3
    file.write_bytes(backup)
    assert read().value("gate_decisions_total", decision="fail") == 0


def test_scores_are_withdrawn_when_long_stale_or_without_votes(file):
    board, read = fitted(file, "chat", batch(0)), reader(file)
    first = read().value("rating", model="new")
    board.add(batch(1, rate=0.1))
    assert read().value("board_stale_seconds") > 0
    assert read().value("rating", model="new") == first
    write(file, schema.boards.update().values(stale_since=time.time() - 301))
    assert not read().names() & {"rating", "vs_baseline", "vs_baseline_low"}
    assert reader(file, stale_score_seconds=9999)().value("rating", model="new") == first
    board.result()
    assert read().value("rating", model="new") < first
    board.retract(1)
    board.retract(2)
    assert "rating" not in read().names()


def test_the_limit_keeps_whole_models_from_the_top_of_every_board(file):
    rates = {"best": 0.9, "good": 0.75, "poor": 0.1}
    many = [batch(n, p, candidate=name) for n, (name, p) in enumerate(rates.items())]
    large, small = fitted(file, "a-large", *many), fitted(file, "b-small", batch(0))

    def limited(seen):
        kinds = ("rating", "vs_baseline", "board_warnings", "board_baseline")
        return [each for each in seen.all if each.name.removeprefix("evenhand_").startswith(kinds)]

    whole = reader(file)()
    assert whole.of("board_series_left_out", "board") == {"a-large": 0, "b-small": 0}
    limit = len(limited(whole)) - 1
    seen = (read := reader(file, max_score_series=limit))()
    assert limited(seen) == [each for each in limited(whole) if each.labels.get("model") != "poor"]
    assert seen.of("board_series_left_out", "board") == {"a-large": 8, "b-small": 0}
    small.delete()
    assert read().value("board_series_left_out", board=large.name) == 0
    assert "poor" in read().of("rating", "model")


@pytest.mark.parametrize(
    ("limit", "shares"), [(1, [1, 0, 0]), (18, [9, 8, 0]), (33, [17, 8, 0]), (34, [26, 8, 0])]
)
def test_boards_take_turns_within_the_limit(limit, shares):
    assert share_out(limit, [[1, 8, 8, 9], [0, 8], []]) == shares


def test_a_damaged_board_is_reported_once_and_stops_no_other(file, caplog):
    fitted(file, "sound", batch(0))
    fitted(file, "damaged", batch(0))
    which = sa.select(schema.boards.c.id).where(schema.boards.c.name == "damaged")
    damage = schema.results.update().where(schema.results.c.board_id.in_(which))
    write(file, damage.values(data=b"not a result"))
    pages = BoardPages(Boards(Database(file), Limits()))
    pages.refresh()
    pages.refresh()
    assert not pages.current().are_complete
    assert caplog.text.count("cannot be read for its metrics") == 1
    assert reader(file)().of("rating", "board").keys() == {"sound"}
