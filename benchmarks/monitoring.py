"""What a scrape costs with 1,000 boards beside 100, and what one watcher of them all costs."""

import http.client
import time
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice

import numpy as np
import psutil

import evenhand as eh
from benchmarks.common import Scorecard, interleaved
from evenhand_server.boards.database import Database
from evenhand_server.boards.fits import FitRequest
from evenhand_server.boards.service import Boards
from evenhand_server.limits import Limits
from tests.support.cluster import Cluster, eventually, free_port
from tests.support.metrics import ask, fetch, samples, start_prometheus
from tests.support.simulation import arrays

FEW, MANY, MODELS, ROUNDS = 100, 1000, 5, 200


def fill(file, count):
    """Every board gets the same votes, so one fit does for them all."""
    a, b, y, _ = arrays(0, 1000, MODELS, 1)
    names = np.char.add("model-", np.arange(MODELS).astype(str))
    votes = eh.Comparisons(names[a], names[b], y)
    summary = eh.run_local(eh.Fit(votes, baseline="model-0")).summary
    for number in range(count):
        board = eh.open_board(f"board-{number}", database=file)
        board.set(baseline="model-0")
        board.add(votes)
    boards = Boards(Database(file), Limits())
    for row in boards.list_rows():
        boards.fits.save(boards.fits.look_up(FitRequest(row.name, row.id, row.revision)), summary)


def download(port, encoding):
    """The time ends with the last byte. Unpacking and parsing them are the scraper's own work."""
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/metrics", headers={"Accept-Encoding": encoding})
        return len(connection.getresponse().read())


def start(card, cluster, count):
    file, port = cluster.folder / "boards.sqlite", free_port()
    fill(file, count)
    gateway = cluster.gateway("--database", file, "--metrics", f"127.0.0.1:{port}")
    with gateway.client() as client:
        client.workers()
        began, waits = time.perf_counter(), []

        def is_rendered():
            asked = time.perf_counter()
            client.workers()
            waits.append(time.perf_counter() - asked)
            return b"evenhand_board_metrics_up 1" in fetch(port)

        eventually(is_rendered)
    figure = f"{time.perf_counter() - began:.1f} s"
    figure += f"; another call's longest wait meanwhile {1e3 * max(waits):.0f} ms"
    card.add(f"Reading {count:,} boards at the start", figure)
    assert len(samples(port).of("rating", "board")) == count
    assert not any(samples(port).of("board_series_left_out", "board").values())
    return gateway, port


def seconds_in_prometheus(cluster, ports):
    """The median of a real Prometheus's `scrape_duration_seconds`, which includes its parsing."""
    targets, web = [f"127.0.0.1:{port}" for port in ports], free_port()
    job = {"job_name": "all", "scrape_interval": "1s", "static_configs": [{"targets": targets}]}
    prometheus = start_prometheus(cluster, {"scrape_configs": [job]}, web)

    def query(text):
        found = ask(web, "query", query=text)["result"]
        return {each["metric"]["instance"]: float(each["value"][1]) for each in found}

    eventually(lambda: len(query("sum_over_time(up[1m]) >= 15")) == len(ports))
    medians = query("quantile_over_time(0.5, scrape_duration_seconds[1m])")
    prometheus.stop()
    return [medians[target] for target in targets]


def watch_all(card, gateway, port):
    process = psutil.Process(gateway.process.pid)
    with gateway.client() as client:
        began, events = time.perf_counter(), client.watch_boards(after="beginning")
        heard = {event.board for event in islice(events, MANY)}
        seconds, streams = time.perf_counter() - began, samples(port).value("watchers")
        connections = sum(
            each.laddr.port == gateway.port and each.status == psutil.CONN_ESTABLISHED
            for each in process.net_connections()
        )
    figure = f"{len(heard):,} boards heard in {seconds:.2f} s"
    figure += f"; open streams {streams:g}, connections {connections}"
    met = (len(heard), streams, connections) == (MANY, 1, 1)
    card.add("One watcher of all boards", figure, "1 stream", met)


def main():
    with Scorecard() as card, ExitStack() as stack:
        few, many = (start(card, stack.enter_context(Cluster()), n) for n in (FEW, MANY))
        for encoding in ("gzip", "identity"):
            scrapes = (partial(download, port, encoding) for _, port in (few, many))
            (small, large), (_, size) = interleaved(ROUNDS, *scrapes)
            figure = f"{1e3 * large:.1f} ms for {size / 1e6:.2f} MB, against {1e3 * small:.1f} ms"
            what = f"A scrape of {MANY:,} boards against {FEW}, {encoding}"
            card.add(what, f"{figure}, {large / small:.1f}x", "5x", large <= 5 * small)
        small, large = seconds_in_prometheus(stack.enter_context(Cluster()), [few[1], many[1]])
        figure = f"{1e3 * large:.1f} ms against {1e3 * small:.1f} ms, {large / small:.1f}x"
        card.add("The same in Prometheus, with its parsing and storing", figure)
        watch_all(card, *many)


if __name__ == "__main__":
    main()
