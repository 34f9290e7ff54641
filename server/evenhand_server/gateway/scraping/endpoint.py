"""Answers scrapes of a gateway, and decides which of them may see scores."""

import logging
from urllib.parse import parse_qs
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import generate_latest
from prometheus_client.exposition import gzip_accepted

from evenhand._core.addresses import is_loopback, names_loopback
from evenhand_server.gateway.metrics import REGISTRY
from evenhand_server.gateway.scraping.board_pages import NO_PAGES, BoardPages
from evenhand_server.gateway.scraping.text import PREFIX, Page, render
from evenhand_server.gateway.tokens import Tokens
from evenhand_server.runtime import split_address

log = logging.getLogger(__name__)
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
OF_THE_SCRAPE = {
    "scores_shown": "Whether this scrape may see scores and decisions.",
    "board_metrics_up": "Whether every board could be read from the database just now.",
}


class Endpoint:
    """A WSGI application. It refuses no scrape: one that may not see scores gets all the rest."""

    def __init__(self, address: str, tokens: Tokens, scores_for_all: bool) -> None:
        # The address that it listens on counts, and not the caller's, which may be a sidecar's.
        self._is_on_loopback = is_loopback(split_address("--metrics", address)[0])
        self._tokens, self._scores_for_all = tokens, scores_for_all
        self._boards: BoardPages | None = None

    def show(self, boards: BoardPages) -> None:
        self._boards = boards
        if not (self._is_on_loopback or self._scores_for_all):
            log.info("Metrics include scores only with a gateway's token, or --metrics-scores")

    def __call__(self, request: WSGIEnvironment, respond: StartResponse) -> list[bytes]:
        if (method := request["REQUEST_METHOD"]) != "GET":
            status = "200 OK" if method == "OPTIONS" else "405 Method Not Allowed"
            respond(status, [("Allow", "OPTIONS,GET")])
            return []
        pages = self._boards.current() if self._boards else NO_PAGES
        may_see = self._may_see_scores(request)
        page = pages.with_scores if may_see else pages.without_scores
        flags = {"scores_shown": may_see, "board_metrics_up": pages.are_complete}
        own = {PREFIX + name: render(name, OF_THE_SCRAPE[name], flags[name]) for name in flags}
        own = own if self._boards else {}
        if names := parse_qs(request.get("QUERY_STRING", "")).get("name[]"):
            chosen = [text for name, text in (page.metrics | own).items() if name in names]
            page, rest = Page({}, []), generate_latest(REGISTRY.restricted_registry(names))
        else:
            chosen, rest = list(own.values()), generate_latest(REGISTRY)
        compressed = gzip_accepted(request.get("HTTP_ACCEPT_ENCODING", ""))
        pieces = page.followed_by(b"".join([*chosen, rest]), compressed)
        headers = {
            "Content-Type": CONTENT_TYPE,
            "Content-Length": str(sum(map(len, pieces))),
            "Cache-Control": "no-store",
        }
        respond("200 OK", [*headers.items(), *[("Content-Encoding", "gzip")] * compressed])
        return pieces

    def _may_see_scores(self, request: WSGIEnvironment) -> bool:
        # A proxy can open a loopback port to others, and so can a site that rebinds its own name.
        is_relayed = "HTTP_FORWARDED" in request or "HTTP_X_FORWARDED_FOR" in request
        is_local = names_loopback(request.get("HTTP_HOST", "")) and not is_relayed
        credentials = [("authorization", request.get("HTTP_AUTHORIZATION", ""))]
        return (
            self._scores_for_all
            or (self._is_on_loopback and is_local)
            or self._tokens.holder(credentials) is not None
        )
