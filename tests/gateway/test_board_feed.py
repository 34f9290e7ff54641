"""One stream of all boards' events, through gateways and from the command line."""

import asyncio
import json
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import grpc
import pytest

import evenhand as eh
from evenhand.v1.board_service_pb2 import WatchBoardsRequest
from evenhand.v1.board_service_pb2_grpc import BoardServiceStub
from tests.support.cluster import EVENHAND
from tests.support.command import command

pytestmark = pytest.mark.slow


def test_one_watch_has_every_writers_events_through_a_gateways_death(cluster, database):
    gateway, other = (cluster.gateway("--database", database) for _ in range(2))

    def change(board):
        return [board.set(ridge=ridge).id for ridge in range(1, 11)]

    with gateway.client() as client, other.client() as second, ThreadPoolExecutor() as threads:
        events = client.watch_boards(kinds="settings")
        boards = [client.board("a"), second.board("b"), eh.open_board("c", database)]
        writers = [threads.submit(change, board) for board in boards]
        seen = list(islice(events, 5))
        gateway.stop(signal.SIGKILL)
        gateway.start().ready()
        seen += islice(events, 25)
        for board, writer in zip(boards, writers, strict=True):
            assert [event.id for event in seen if event.board == board.name] == writer.result()
        assert (
            list(islice(second.watch_boards(after=seen[9].cursor, kinds="settings"), 20))
            == (seen[10:])
        )
        later = second.board("later").set(ridge=1)
        assert next(events).id == later.id


def test_heartbeats_give_the_cursor_and_a_gap_says_where_to_resume(cluster, tmp_path):
    gateway = cluster.gateway("--data-dir", tmp_path)

    async def resume(after):
        async with eh.AsyncClient(gateway.address) as client:
            with pytest.raises(eh.NotFoundError, match="1 event") as gap:
                await anext(client.watch_boards(after=after, kinds="settings"))
            assert gap.value.reason == "CURSOR_EXPIRED"
            return await anext(client.watch_boards(after=gap.value.resume_after, kinds="settings"))

    with gateway.client() as client, grpc.insecure_channel(gateway.address) as channel:
        responses = BoardServiceStub(channel).WatchBoards(WatchBoardsRequest(), timeout=60)
        opening = next(responses)
        client.board("gone").set(ridge=1)
        moved = next(each for each in responses if each.cursor != opening.cursor)
        assert [each.HasField("event") for each in (opening, moved)] == [False, False]
        client.board("kept").set(ridge=1)
        client.board("gone").delete()
        assert next(client.watch_boards(after=moved.cursor, kinds="settings")).board == "kept"
    assert asyncio.run(resume(opening.cursor)).board == "kept"


def test_the_command_names_each_events_board(cluster, tmp_path):
    database = tmp_path / "boards.sqlite"
    first, second = (eh.open_board(name, database).set(ridge=1) for name in ("chat", "code"))
    words = [*EVENHAND, "board", "watch", "--all", "--kind", "settings", "--after", "beginning"]
    address = cluster.gateway("--database", database).address
    text = cluster.spawn([*words, "--server", address], "code  settings")
    as_json = cluster.spawn([*words, "--database", database, "--format", "json"], second.id)
    events = [json.loads(line) for line in as_json.ready().log.splitlines()]
    assert [(e["board"], e["id"]) for e in events] == [("chat", first.id), ("code", second.id)]
    assert [line.split()[:3] for line in text.ready().log.splitlines()] == [
        [event["cursor"], event["board"], "settings"] for event in events
    ]
    for wrong in ([], ["chat", "--all"]):
        refused = command("board", "watch", *wrong, "--database", database)
        assert (refused.returncode, "--all" in refused.stderr) == (2, True)
