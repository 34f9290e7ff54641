"""Who sees scores on the metrics port, and what it says in an outage."""

import ssl
from wsgiref.util import setup_testing_defaults

import pytest
import trustme

import evenhand as eh
from evenhand_server.boards.database import Database
from evenhand_server.boards.service import Boards
from evenhand_server.gateway.scraping.board_pages import BoardPages
from evenhand_server.gateway.scraping.endpoint import Endpoint
from evenhand_server.gateway.scraping.series import OPEN, SCORES
from evenhand_server.gateway.tokens import Tokens
from evenhand_server.limits import Limits
from tests.support.boards import batch
from tests.support.cluster import evenhand, eventually, free_port
from tests.support.metrics import Samples, samples
from tests.support.postgres import Postgres

TOKEN, OTHER = "r" * 16, "w" * 16


def gated(database):
    board = eh.open_board("chat", database=database)
    board.set(baseline="old")
    board.add(batch(0))
    board.gate("new")
    return database


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return gated(tmp_path_factory.mktemp("boards") / "boards.sqlite")


@pytest.mark.parametrize(
    ("host", "token", "flag", "headers", "shown"),
    [
        ("127.0.0.1", "", False, {}, True),
        ("[::1]", TOKEN, False, {"HTTP_HOST": "localhost:9100"}, True),
        ("127.0.0.1", "", False, {"HTTP_HOST": "other.example"}, False),
        ("127.0.0.1", "", False, {"HTTP_X_FORWARDED_FOR": "192.0.2.1"}, False),
        ("0.0.0.0", "", False, {"REMOTE_ADDR": "127.0.0.1"}, False),
        ("0.0.0.0", "", False, {"HTTP_AUTHORIZATION": "Bearer "}, False),
        ("0.0.0.0", "", True, {}, True),
        ("0.0.0.0", TOKEN, False, {}, False),
        ("0.0.0.0", TOKEN, False, {"HTTP_AUTHORIZATION": f"Bearer {OTHER}"}, False),
        ("0.0.0.0", TOKEN, False, {"HTTP_AUTHORIZATION": f"Bearer {TOKEN}"}, True),
    ],
)
def test_scores_need_loopback_a_token_or_the_flag(file, host, token, flag, headers, shown):
    endpoint = Endpoint(f"{host}:9100", Tokens(variable=token), flag)
    endpoint.show(pages := BoardPages(Boards(Database(file), Limits())))
    pages.refresh()

    def names(query=""):
        setup_testing_defaults(request := headers | {"QUERY_STRING": query})
        statuses = []
        seen = Samples(b"".join(endpoint(request, lambda status, _: statuses.append(status))))
        assert statuses == ["200 OK"]
        assert seen.value("scores_shown") == shown
        return seen.names()

    assert names() >= {*OPEN, "watchers"}
    assert bool(names() & SCORES.keys()) == shown
    chosen = names("name[]=evenhand_rating&name[]=evenhand_scores_shown&name[]=evenhand_watchers")
    assert chosen == {"scores_shown", "watchers"} | ({"rating"} if shown else set())


@pytest.mark.slow
def test_a_token_works_over_tls_until_it_is_revoked_and_is_never_logged(cluster, file, tmp_path):
    authority, trust, port = trustme.CA(), ssl.create_default_context(), free_port()
    authority.configure_trust(trust)
    pem, tokens = tmp_path / "pem", tmp_path / "tokens"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    tokens.write_text(f"{OTHER}\n{TOKEN},read-only\n")
    flags = ["--token-file", tokens, "--tls-cert", pem, "--tls-key", pem, "--database", file]
    gateway = cluster.gateway(*flags, "--metrics", f"127.0.0.1:{port}")
    remote = {"Host": "evals.example", "Accept-Encoding": "gzip"}

    def with_token():
        headers = remote | {"Authorization": f"Bearer {TOKEN}"}
        return samples(port, headers, f"/metrics?token={TOKEN}", tls=trust).names()

    eventually(lambda: "rating" in with_token())
    without = samples(port, remote).names()
    assert "board_votes" in without
    assert "rating" not in without
    tokens.write_text(f"{OTHER}\n")
    eventually(lambda: "rating" not in with_token())
    assert TOKEN not in gateway.log
    assert "Traceback" not in gateway.log


@pytest.mark.slow
def test_the_flag_shows_scores_and_needs_a_port(cluster, file):
    port = free_port()
    cluster.gateway("--database", file, "--metrics", f"127.0.0.1:{port}", "--metrics-scores")
    eventually(lambda: "rating" in samples(port, {"Host": "evals.example"}).names())
    assert "add --metrics HOST:PORT" in evenhand("serve", "--metrics-scores").stderr


@pytest.mark.slow
def test_an_outage_withdraws_figures_and_leaves_the_port_answering(cluster):
    port = free_port()
    with Postgres("-c", "fsync=off") as postgres:
        database = gated(postgres.new_database())
        cluster.gateway("--database", database, "--metrics", f"127.0.0.1:{port}")
        eventually(lambda: samples(port).names() >= {"rating", "live_workers"})
        with postgres.frozen():
            eventually(lambda: samples(port).value("board_metrics_up") == 0)
            assert not samples(port).names() & {*OPEN, *SCORES}
        eventually(lambda: "rating" in samples(port).names())
        postgres.kill()
        cluster.redis.stop()
        eventually(lambda: not samples(port).names() & {"rating", "live_workers"})
