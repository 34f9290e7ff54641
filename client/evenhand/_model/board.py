"""A handle on a board, the same through a gateway and on a database."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

from evenhand._core.deadline import Deadline
from evenhand._model.board_calls import BoardCalls, Call, Labels, Names, T
from evenhand._model.comparisons import Comparisons
from evenhand._model.decisions import Decision
from evenhand._model.results import FitResult
from evenhand.v1 import boards_pb2
from evenhand.v1.board_service_pb2 import WatchBoardRequest, WatchBoardResponse
from evenhand.v1.boards_pb2 import Batch, BoardEvent


class Keeper(Protocol):
    """Whoever answers the RPCs of board_service.proto."""

    def call(
        self, method: str, messages: Callable[[], Iterator[Any]], deadline: Deadline
    ) -> list[Any]: ...

    def follow(self, request: WatchBoardRequest) -> Iterator[WatchBoardResponse]: ...


def send(keeper: Keeper, call: Call[T]) -> T:
    return call.read(keeper.call(call.method, call.messages, call.deadline))


class Board:
    """A leaderboard that lasts, from `Client.board` or `open_board`. It need not exist yet.

    `labels` are free text that the history keeps, such as a commit. After `timeout` seconds a call
    raises `JobTimeoutError`.
    """

    def __init__(self, name: str, keeper: Keeper) -> None:
        self.name, self._keeper, self._calls = name, keeper, BoardCalls(name)

    def __repr__(self) -> str:
        return f"<Board {self.name}>"

    def add(
        self,
        votes: Comparisons,
        *,
        request_id: str | None = None,
        labels: Labels = None,
        timeout: float | None = None,
    ) -> Batch:
        """Add a batch, all or nothing, and create the board if need be.

        The same `request_id` and votes return the same batch, for as long as the board lasts.
        """
        return self._send(self._calls.add(votes, request_id, labels, timeout))

    def result(
        self,
        *,
        baseline: str | int | None = None,
        revision: int | None = None,
        timeout: float | None = None,
    ) -> FitResult:
        """The fit of all that was acknowledged so far, or of an earlier `revision`.

        It waits for a refit if one is owed, and has no per-vote arrays.
        """
        return self._send(self._calls.result(baseline, revision, timeout))

    def gate(
        self,
        candidate: str | int,
        *,
        baseline: str | int | None = None,
        at_least: float = 0.5,
        allow: Names = (),
        anytime: bool = True,
        by_category: bool | None = None,
        category_at_least: float | None = None,
        labels: Labels = None,
        timeout: float | None = None,
    ) -> Decision:
        """As `evenhand.gate`, on all that was acknowledged so far. The history keeps the decision.

        `baseline` and `by_category` default to the board's settings.
        """
        return self._send(
            self._calls.gate(
                candidate,
                baseline,
                allow,
                labels,
                timeout,
                at_least=at_least,
                anytime=anytime,
                by_category=by_category,
                category_at_least=category_at_least,
            )
        )

    def history(self, *, kinds: Names = (), models: Names = ()) -> list[BoardEvent]:
        """Its events, oldest first. With `models`, results hold only their places."""
        return self._send(self._calls.history(kinds, models))

    def set(self, *, labels: Labels = None, **options: Any) -> BoardEvent:
        """Change these options of `Fit`, and create the board if need be. None resets one."""
        return self._send(self._calls.set(options, labels))

    def pin(self, *, labels: Labels = None, timeout: float | None = None) -> BoardEvent:
        """Keep every score as it is now. Later votes place only the models that are new."""
        return self._send(self._calls.pin(labels, timeout))

    def unpin(self, *, labels: Labels = None) -> BoardEvent:
        """Fit all the models from all the votes again."""
        return self._send(self._calls.unpin(labels))

    def retract(self, batch: int | str, *, labels: Labels = None) -> BoardEvent:
        """Take out the batch with this number or request id. It stays in the history."""
        return self._send(self._calls.retract(batch, labels))

    def export(self, *, revision: int | None = None, batch: int | None = None) -> Comparisons:
        """The votes on the board now, or at a `revision`; or those of any one `batch`."""
        return self._send(self._calls.export(revision, batch))

    def status(self) -> boards_pb2.Board:
        """Its size, revision and settings."""
        return self._send(self._calls.status())

    def delete(self) -> None:
        """Delete it for good, with its votes and its history."""
        return self._send(self._calls.delete())

    def watch(self, *, after: str | None = None, kinds: Names = ()) -> Iterator[BoardEvent]:
        """Events after a cursor, from `BEGINNING`, or from now on. It reconnects by itself.

        By default they are the results, the failed refits and the decisions.
        """
        responses = self._keeper.follow(self._calls.watch(after, kinds))
        next(responses)  # The opening heartbeat, which fixes what "now" means.
        return (response.event for response in responses if response.HasField("event"))

    def _send(self, call: Call[T]) -> T:
        return send(self._keeper, call)
