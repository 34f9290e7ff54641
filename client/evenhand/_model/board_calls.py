"""The requests that a board's handles send, and what they make of the answers."""

import logging
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from evenhand._core.checks import check_choice
from evenhand._core.deadline import Deadline
from evenhand._core.errors import InputError
from evenhand._core.joining import join_sets
from evenhand._core.options import FitOptions, declared
from evenhand._core.payload import upload_messages
from evenhand._core.protocol import check_board_name
from evenhand._core.text import quoted
from evenhand._core.vote_set import VoteSet
from evenhand._core.wire import Columns, build, from_chunk, join
from evenhand._model.comparisons import Comparisons
from evenhand._model.decisions import Decision
from evenhand._model.results import FitResult
from evenhand._model.settings import plain_options, settings_message
from evenhand.v1 import board_service_pb2 as pb
from evenhand.v1 import boards_pb2
from evenhand.v1.boards_pb2 import BatchHeader, BoardEvent, Entry
from evenhand.v1.results_pb2 import FitSummary
from evenhand.v1.tasks_pb2 import FitTask

log = logging.getLogger("evenhand")
T = TypeVar("T")
Labels = Mapping[str, str] | None
Names = Iterable[str] | str


@dataclass(frozen=True)
class Call(Generic[T]):
    """An RPC, what gives its messages anew for each try, and what reads its responses."""

    method: str
    messages: Callable[[], Iterator[Any]]
    read: Callable[[list[Any]], T]
    deadline: Deadline = field(default_factory=Deadline)


def _call(request: Any, read: Callable[[list[Any]], T], timeout: float | None = None) -> Call[T]:
    method = request.DESCRIPTOR.name.removesuffix("Request")
    return Call(method, lambda: iter([request]), read, Deadline(timeout))


def _event(responses: list[Any]) -> BoardEvent:
    event: BoardEvent = responses[0].event
    return event


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))


def _name(model: str | int | None) -> str | None:
    if model == "":  # As from a variable that is not set, which must not mean the default.
        raise InputError("a model's name is empty; name it, or leave it out")
    return None if model is None else str(model)


def list_boards() -> Call[list[boards_pb2.Board]]:
    return _call(pb.ListBoardsRequest(), lambda responses: list(responses[0].boards))


class BoardCalls:
    """One method for each of `Board`'s, with the same arguments."""

    def __init__(self, name: str) -> None:
        check_board_name(name)
        self._board = name

    def add(
        self, votes: Comparisons, request_id: str | None, labels: Labels, timeout: float | None
    ) -> Call[boards_pb2.Batch]:
        if not isinstance(votes, Comparisons):
            raise InputError("votes must be a Comparisons; use evenhand.read for a file or table")
        given = votes._set
        if "length" in given.unusable:
            raise InputError(given.unusable["length"])
        header = BatchHeader(
            entry=self._entry(labels, request_id),
            catalog=given.catalog,
            judges_are_guessed=given.judges_are_guessed,
        )
        columns = given.wire_columns()
        return Call(
            "AddBatch",
            lambda: upload_messages(pb.AddBatchRequest, header, columns),
            _acknowledged,
            Deadline(timeout),
        )

    def retract(self, batch: int | str, labels: Labels) -> Call[BoardEvent]:
        which = {"added_as" if isinstance(batch, str) else "number": batch}
        return _call(build(pb.RetractBatchRequest, entry=self._entry(labels), **which), _event)

    def set(self, options: Mapping[str, Any], labels: Labels) -> Call[BoardEvent]:
        for name in options:
            check_choice("the setting", name, list(declared(FitOptions)))
        settings = settings_message(FitTask, plain_options(FitOptions, options))
        reset = options.keys() - {field.name for field, _ in settings.ListFields()}
        entry = self._entry(labels)
        return _call(pb.SetBoardRequest(entry=entry, settings=settings, reset=reset), _event)

    def pin(self, labels: Labels, timeout: float | None) -> Call[BoardEvent]:
        return _call(pb.PinBoardRequest(entry=self._entry(labels)), _event, timeout)

    def unpin(self, labels: Labels) -> Call[BoardEvent]:
        return _call(pb.UnpinBoardRequest(entry=self._entry(labels)), _event)

    def delete(self) -> Call[None]:
        return _call(pb.DeleteBoardRequest(board=self._board), lambda _: None)

    def status(self) -> Call[boards_pb2.Board]:
        return _call(pb.GetBoardRequest(board=self._board), lambda responses: responses[0].board)

    def result(
        self, baseline: str | int | None, revision: int | None, timeout: float | None
    ) -> Call[FitResult]:
        def read(responses: list[pb.ReadBoardResultResponse]) -> FitResult:
            whole = b"".join(response.summary_piece for response in responses)
            return FitResult(FitSummary.FromString(whole), {})

        which = {"board": self._board, "baseline": _name(baseline), "revision": revision}
        return _call(build(pb.ReadBoardResultRequest, **which), read, timeout)

    def gate(
        self,
        candidate: str | int,
        baseline: str | int | None,
        allow: Names,
        labels: Labels,
        timeout: float | None,
        **rules: float | None,
    ) -> Call[Decision]:
        request = build(
            pb.GateBoardRequest,
            entry=self._entry(labels),
            candidate=_name(candidate),
            baseline=_name(baseline),
            allow=_listed(allow),
            **rules,
        )
        return _call(request, lambda responses: Decision(_event(responses).decision), timeout)

    def history(self, kinds: Names, models: Names) -> Call[list[BoardEvent]]:
        which = {"board": self._board, "kinds": _listed(kinds), "models": _listed(models)}
        request = build(pb.ReadBoardHistoryRequest, **which)
        return _call(request, lambda responses: [response.event for response in responses])

    def export(self, revision: int | None, batch: int | None) -> Call[Comparisons]:
        if revision is not None and batch is not None:
            raise InputError("revision and batch do not go together; give one")
        request = build(pb.ExportBoardRequest, board=self._board, revision=revision, batch=batch)
        return _call(request, _joined)

    def watch(self, after: str | None, kinds: Names) -> pb.WatchBoardRequest:
        return build(pb.WatchBoardRequest, board=self._board, after=after, kinds=_listed(kinds))

    def _entry(self, labels: Labels, request_id: str | None = None) -> Entry:
        """Always with a request id, so that sending it again does nothing twice."""
        if request_id == "":
            raise InputError("request_id is empty; give one, or leave it out")
        request_id = str(uuid.uuid4()) if request_id is None else request_id
        return build(Entry, board=self._board, request_id=request_id, labels=labels)


def _acknowledged(responses: list[pb.AddBatchResponse]) -> boards_pb2.Batch:
    (response,) = responses
    batch = response.event.batch
    if response.retracted:
        log.warning(
            "Batch %d was added as %s and then retracted, so it stays out; to put it back, use "
            "another request id",
            batch.number,
            quoted(batch.request_id),
        )
    elif response.repeated:
        log.info("Batch %d was already on the board, so nothing was added", batch.number)
    elif batch.same_as:
        log.warning(
            "Batch %d has the very same votes as batch %d; retract it if that is a mistake",
            batch.number,
            batch.same_as,
        )
    return batch


def _joined(responses: Sequence[pb.ExportBoardResponse]) -> Comparisons:
    batches: list[tuple[BatchHeader, list[Columns]]] = []
    for response in responses:
        if response.HasField("header"):
            batches.append((response.header, []))
        batches[-1][1].append(from_chunk(response.votes))
    sets = [
        VoteSet.from_wire(header.catalog, join(chunks), header.judges_are_guessed)
        for header, chunks in batches
    ]
    return Comparisons._of(join_sets(sets)) if sets else Comparisons([], [], [])
