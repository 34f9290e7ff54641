"""Where a board command finds its board: on a gateway, or else in a database."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

from evenhand._cli.console import say
from evenhand._cli.options import GatewayFlags
from evenhand._core.errors import InputError
from evenhand._core.text import quoted

if TYPE_CHECKING:
    from evenhand._client.blocking.board import Board
    from evenhand.v1 import boards_pb2


@dataclass
class BoardLocation(GatewayFlags):
    database: Annotated[
        str | None,
        Option(
            metavar="URL",
            help="Open the boards in this database directly, without a gateway. Give a "
            "PostgreSQL URL or an SQLite file.  [default: EVENHAND_DATABASE, or else an "
            "SQLite file in your user data folder]",
        ),
    ] = None

    @contextmanager
    def board(self, name: str, needs_fit: bool = False) -> Iterator["Board"]:
        if not self._is_remote():
            from evenhand._embedded import open_board

            yield open_board(name, self.database)
            return
        from evenhand._cli.running import has_workers

        with self.connect() as client:
            if needs_fit and not has_workers(client):
                say("No worker is running, so a pending fit will wait for one")
            yield client.board(name)

    def boards(self, timeout: float | None = None) -> list["boards_pb2.Board"]:
        from evenhand._client.blocking.board import list_boards
        from evenhand._embedded import LocalTransport

        if not self._is_remote():
            return list_boards(LocalTransport(self.database), timeout)
        with self.connect() as client:
            return client.boards(timeout)

    def watch_all(self, after: str | None, kinds: list[str]) -> Iterator["boards_pb2.BoardEvent"]:
        from evenhand._client.blocking.board import watch_boards
        from evenhand._embedded import LocalTransport

        if not self._is_remote():
            yield from watch_boards(LocalTransport(self.database), after, kinds)
            return
        with self.connect() as client:
            yield from client.watch_boards(after=after, kinds=kinds)

    def watch(
        self, name: str, after: str | None, kinds: list[str]
    ) -> Iterator["boards_pb2.BoardEvent"]:
        if name not in [board.name for board in self.boards()]:
            say(f"There is no board {quoted(name)} yet; waiting for it")
        with self.board(name) as board:
            yield from board.watch(after=after, kinds=kinds)

    def _is_remote(self) -> bool:
        """Whether to use a gateway. --database overrides EVENHAND_SERVER, but not --server."""
        if self.database == "":
            raise InputError("--database is empty; name one, or leave it out")
        if self.database and self.server not in (None, os.getenv("EVENHAND_SERVER")):
            raise InputError("--server and --database do not go together; give one")
        return bool(self.server and not self.database)
