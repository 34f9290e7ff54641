"""Votes that are kept between refits, or stored in pieces, equal those joined in the plain way."""

import shutil

import numpy as np
import pytest
import sqlalchemy as sa

import evenhand as eh
from evenhand._core.votes.joining import join_sets
from evenhand._core.wire import chunks
from evenhand_server.boards import batches, packed_columns, prompt_table, schema, stored_votes
from evenhand_server.boards.database import Database
from evenhand_server.boards.joined_votes import JoinedVotes
from evenhand_server.fingerprint import Fingerprint
from tests.support.boards import assert_same, batch, fit_of, undated


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 700)
    monkeypatch.setattr(packed_columns, "PIECE_BYTES", 1000)
    monkeypatch.setattr(prompt_table, "NAMES_AT_ONCE", 16)
    monkeypatch.setattr(stored_votes, "NAMES_AT_ONCE", 16)


@pytest.fixture
def reads(monkeypatch):
    """The numbers of the batches that were read from SQL."""
    numbers, read = [], stored_votes.read

    def recording(database, board_id, wanted):
        numbers.extend(each.number for each in wanted)
        return read(database, board_id, wanted)

    monkeypatch.setattr(stored_votes, "read", recording)
    return numbers


def varied(seed, prompts, count=150):
    """Votes whose models, names and optional columns depend on the seed."""
    random = np.random.default_rng(seed)
    first, ids = random.integers(4, size=count) + seed % 3, random.integers(300, size=count)
    lengths = random.integers(1, 99, (2, count))
    optional = {
        "judge": random.choice(["j1", f"j{seed}"], count),
        "weight": random.random(count),
        "length_difference": lengths[0] - lengths[1],
        "features": {"tone": random.normal(size=count)},
    }
    columns = {name: column for name, column in optional.items() if random.random() < 0.7}
    if "length_difference" not in columns or random.random() < 0.5:
        columns |= {"length_a": lengths[0], "length_b": lengths[1]}
    if prompts != "none":
        texts = [f"{n:016x}" if prompts == "digests" else f"{'é1z'[n % 3]}{n // 3}" for n in ids]
        columns["prompt_id"] = ids if prompts == "numbers" else texts
    sides = ([f"m{n}" for n in side] for side in (first, first + 1))
    return eh.Comparisons(*sides, random.choice([0, 0.5, 1], count), **columns)


def listed(database, name):
    with database.reading() as sql:
        board = sql.execute(schema.boards.select().where(schema.boards.c.name == name)).one()
    live = batches.live_at(board.id, board.revision)
    return board.id, stored_votes.listing(database, live, board.batch_count)


@pytest.mark.parametrize("seed", range(5))
def test_merged_names_are_those_of_a_plain_sort(small_pieces, seed):
    random, table = np.random.default_rng(seed), np.empty(0, object)
    for count in (1, 200, 3, 500, 40):
        texts = ["".join(random.choice([*"abZé😀"], random.integers(5))) for _ in range(count)]
        names = np.array([text + "\0" * random.integers(2) for text in texts], object)
        merged = prompt_table.merge_names(table, names)
        assert merged.table.tolist() == sorted({*table, *names})
        assert merged.table[merged.old_places].tolist() == table.tolist()
        assert merged.table[merged.places].tolist() == names.tolist()
        table = merged.table


@pytest.mark.parametrize(
    "prompts",
    [
        "texts texts numbers texts",
        "numbers numbers texts numbers",
        "none none digests none",
        "none none none none",
    ],
)
@pytest.mark.parametrize("looks", [(1, 2, 3, 4), (2, 4), (4,)])
def test_kept_votes_are_those_joined_at_once(tmp_path, small_pieces, reads, prompts, looks):
    board, database = eh.open_board("b", tmp_path / "b"), Database(tmp_path / "b")
    joined, parts = JoinedVotes(database, 10**9), []
    for number, kind in enumerate(prompts.split(), 1):
        parts.append(varied(10 * len(prompts) + len(looks) + number, kind))
        board.add(parts[-1])
        if number in looks:
            votes = joined.get(*listed(database, "b"), False)
            plain = join_sets([part._set for part in parts], quietly=True)
            assert (votes.catalog, votes.unusable.keys()) == (plain.catalog, plain.unusable.keys())
            with database.reading() as sql:
                added = stored_votes._times_added(sql, listed(database, "b")[0], range(1, 5))
            times = np.repeat([added[n] for n in sorted(added)], list(map(len, parts)))
            np.testing.assert_equal(votes.columns, plain.columns | {"time": times})
    assert reads == [1, 2, 3, 4]


def test_two_keepers_follow_a_retraction_and_a_board_made_again(database, reads):
    one, other = (eh.open_board("b", database) for _ in range(2))
    one.add(batch(0))
    one.add(batch(1, rate=0.2))
    one.result()
    other.retract(2)
    other.add(batch(2))
    assert_same(one.result(), fit_of(batch(0), batch(2)))
    assert_same(one.result(revision=1), fit_of(batch(0)))
    other.add(batch(3))
    reads.clear()
    assert_same(one.result(), fit_of(batch(0), batch(2), batch(3)))
    assert reads == [4]
    other.delete()
    other.add(batch(4, rate=0.3))
    assert_same(one.result(), fit_of(batch(4, rate=0.3)))


def test_a_restored_database_may_give_a_number_to_other_votes(tmp_path):
    board = eh.open_board("b", tmp_path / "b")
    board.add(batch(0))
    shutil.copy(tmp_path / "b", tmp_path / "backup")
    board.add(batch(1))
    board.result()
    shutil.copy(tmp_path / "backup", tmp_path / "b")
    board.add(batch(2, rate=0.2))
    assert_same(board.result(), fit_of(batch(0), batch(2, rate=0.2)))


def test_only_what_fits_is_kept_and_the_least_used_goes_first(tmp_path, reads):
    database = Database(tmp_path / "b")
    votes = batch(0, prompts=500)
    for name in "abc":
        eh.open_board(name, tmp_path / "b").add(votes)
    size = sum(column.nbytes for column in votes._set.columns.values())

    def read_again(joined, names):
        for name in names:
            reads.clear()
            joined.get(*listed(database, name), False)
            yield name if reads else "-"

    joined = JoinedVotes(database, int(2.5 * size))
    assert "".join(read_again(joined, "abacab")) == "ab-c-b"
    joined.keep_only([listed(database, "a")[0]])
    assert "".join(read_again(joined, "ab")) == "-b"
    assert "".join(read_again(JoinedVotes(database, size // 2), "aa")) == "aa"


@pytest.mark.parametrize("prompts", ["texts", "none"])
def test_a_batch_in_pieces_is_whole_and_has_the_plain_digest(database, small_pieces, prompts):
    board, votes, opened = eh.open_board("b", database), varied(1, prompts), Database(database)
    board.add(votes)
    assert undated(board.export()) == votes
    columns, fingerprint = votes._set.wire_columns(), Fingerprint()
    if prompts == "none":
        order = np.lexsort([columns[name] for name in sorted(columns)])
        columns = {name: column[order] for name, column in columns.items()}
    fingerprint.add(columns)
    assert listed(opened, "b")[1][0].digest == fingerprint.digest(votes._set.catalog)

    with opened.writing() as sql:
        sql.execute(schema.vote_pieces.delete().where(schema.vote_pieces.c.number == 0))
    with pytest.raises(eh.ServiceError, match="lacks part of batch 1"):
        board.result()
    board.delete()
    with opened.reading() as sql:
        assert sql.scalar(sa.select(sa.func.count()).select_from(schema.vote_pieces)) == 0
