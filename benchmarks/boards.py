"""What it costs to add 1,000 votes to a board of a million, on SQLite and on PostgreSQL."""

import statistics
import time

import numpy as np
import psycopg

import evenhand as eh
from benchmarks.common import Scorecard
from tests.support.cluster import Cluster
from tests.support.postgres import Postgres
from tests.support.simulation import arrays

MILLION, BATCH, MODELS, ROUNDS = 1_000_000, 1000, 200, 9


def votes(seed, count):
    """With lengths, three judges, and ten votes on each prompt."""
    a, b, y, _ = arrays(seed, count, MODELS, 1)
    random, names = (
        np.random.default_rng(seed),
        np.char.add("model-", np.arange(MODELS).astype(str)),
    )
    length_a, length_b = np.round(random.lognormal(7, 0.5, (2, count)))
    return eh.Comparisons(
        names[a],
        names[b],
        y,
        length_a=length_a,
        length_b=length_b,
        prompt_id=random.integers(MILLION // 10, size=count),
        judge=random.choice(["j0", "j1", "j2"], count),
    )


def timed(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def measure(card, title, cluster, database, batches, bytes_on_disk):
    with cluster.gateway("--database", database).client() as client:
        board, before = client.board("large"), bytes_on_disk()
        for seed in range(batches):
            board.add(votes(seed, MILLION // batches))
        board.result()
        whole, times = eh.Fit(board.export()), []
        for turn in range(ROUNDS):
            more, empty = votes(MILLION + turn, BATCH), client.board(f"empty-{turn}")
            to_empty = timed(empty.add, more)
            empty.delete()
            times.append(
                [to_empty, timed(board.add, more), timed(board.result), timed(client.run, whole)]
            )
        size = (bytes_on_disk() - before) / board.status().votes
    to_empty, to_large, fresh, plain = map(statistics.median, zip(*times, strict=True))
    card.add(title, f"a million votes in {batches:,} batches")
    for what, ours, theirs in (
        ("Acknowledged, against an empty board", to_large, to_empty),
        ("The fresh result, against a plain remote fit", fresh, plain),
    ):
        figure = f"{1e3 * ours:.0f} ms against {1e3 * theirs:.0f} ms, {ours / theirs:.2f}x"
        card.add(f"  {what}", figure, "2x", ours <= 2 * theirs)
    card.add("  Bytes on disk for each vote, history included", f"{size:.1f}", "30", size < 30)


def main():
    with Scorecard() as card, Postgres() as postgres:
        for batches in (1, 1000):
            with Cluster() as cluster:
                cluster.worker()
                file = cluster.folder / "boards.sqlite"
                measure(card, "SQLite", cluster, file, batches, lambda f=file: f.stat().st_size)
            url, query = postgres.new_database(), "SELECT pg_database_size(current_database())"
            with Cluster() as cluster, psycopg.connect(url, autocommit=True) as sql:
                cluster.worker()
                measure(
                    card,
                    "PostgreSQL",
                    cluster,
                    url,
                    batches,
                    lambda q=query: sql.execute(q).fetchone()[0],
                )


if __name__ == "__main__":
    main()
