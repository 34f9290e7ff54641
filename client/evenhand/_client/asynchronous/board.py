"""A handle on a board, the same through a gateway and on a database."""

from collections.abc import AsyncIterator, Mapping
from os import PathLike
from typing import Never

from google.protobuf.message import Message

from evenhand._api.comparisons import Comparisons
from evenhand._api.decisions import Decision
from evenhand._api.results import FitResult
from evenhand._client.asynchronous.transport import AsyncTransport
from evenhand._client.board_messages import (
    KEEP,
    Labels,
    Names,
    Setting,
    added_batch,
    entry,
    exported_votes,
    gate_request,
    model_name,
    set_request,
)
from evenhand._client.rpcs import Response
from evenhand._core.deadline import Deadline
from evenhand._core.errors import InputError
from evenhand._core.gate.demands import demands_of
from evenhand._core.gate.options import Candidates, GateOptions, Waivers
from evenhand._core.tasks import options as declare
from evenhand._core.tasks.options import declared
from evenhand._core.text import as_list
from evenhand._core.votes.times import UNREAD_TIMES
from evenhand._core.wire.chunks import build, upload_messages
from evenhand._core.wire.protocol import check_board_name
from evenhand.v1 import board_service_pb2 as pb
from evenhand.v1 import boards_pb2
from evenhand.v1.boards_pb2 import Batch, BatchHeader, BoardEvent
from evenhand.v1.results_pb2 import FitSummary

_UNANSWERED = "the board had not answered after {}; it may still do what was asked"


async def list_boards(transport: AsyncTransport, timeout: float | None) -> list[boards_pb2.Board]:
    with (deadline := Deadline(timeout)).during(_UNANSWERED):
        answer = await transport.call(pb.ListBoardsRequest(), pb.ListBoardsResponse, deadline)
    return list(answer.boards)


def watch_boards(
    transport: AsyncTransport, after: str | None, kinds: Names
) -> AsyncIterator[BoardEvent]:
    request = build(pb.WatchBoardsRequest, after=after, kinds=as_list(kinds))
    return _events(transport.watch(request, pb.WatchBoardsResponse))


async def _events(
    responses: AsyncIterator[pb.WatchBoardResponse | pb.WatchBoardsResponse],
) -> AsyncIterator[BoardEvent]:
    async for response in responses:
        if response.HasField("event"):
            yield response.event


class AsyncBoard:
    """A leaderboard that lasts, from a client's `board` or from `open_board`.

    `add` and `set` create it. Until then, other methods raise `NotFoundError`. `labels` are free
    text that the history keeps, such as a commit. After `timeout` seconds a call raises
    `JobTimeoutError`, and one that needs a fit raises `JobFailedError` if that fails.
    """

    def __init__(self, name: str, transport: AsyncTransport) -> None:
        check_board_name(name)
        self.name, self._transport = name, transport

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    async def add(
        self,
        votes: Comparisons,
        *,
        request_id: str | None = None,
        labels: Labels = None,
        timeout: float | None = None,
    ) -> Batch:
        """Adds the votes as one batch, all or nothing, and returns that batch.

        The same `request_id` and votes return the same batch, for as long as the board lasts.
        Raises `InputError` if the votes do not suit the board, or the id was used for others.
        """
        if not isinstance(votes, Comparisons):
            raise InputError("votes must be a Comparisons; use evenhand.read for a file or table")
        given = votes._set
        # Votes whose dates were not read would take today's, and mislead every later window.
        for needed in ("length", UNREAD_TIMES):
            if needed in given.unusable:
                raise InputError(given.unusable[needed])
        header = BatchHeader(
            entry=entry(self.name, labels, request_id),
            catalog=given.catalog,
            judges_are_guessed=given.judges_are_guessed,
        )
        columns = given.wire_columns()
        with (deadline := Deadline(timeout)).during(_UNANSWERED):
            answer = await self._transport.upload(
                lambda: upload_messages(pb.AddBatchRequest, header, columns),
                pb.AddBatchResponse,
                deadline,
            )
        return added_batch(answer)

    async def result(
        self,
        *,
        baseline: str | int | None = None,
        revision: int | None = None,
        timeout: float | None = None,
    ) -> FitResult:
        """The fit of all that was acknowledged so far, or of an earlier `revision`.

        It waits for a refit if one is due, and has no per-vote arrays. `baseline` takes the place
        of the board's.
        """
        request = build(
            pb.ReadBoardResultRequest,
            board=self.name,
            baseline=model_name(baseline),
            revision=revision,
        )
        pieces = await self._download(request, pb.ReadBoardResultResponse, timeout)
        return FitResult(FitSummary.FromString(b"".join(each.summary_piece for each in pieces)), {})

    async def gate(
        self,
        candidate: Candidates,
        *,
        best: bool = False,
        baseline: str | int | None = None,
        at_least: float | None = None,
        require: Mapping[str, float] | None = None,
        allow: Waivers = (),
        anytime: bool | None = None,
        by_category: bool | None = None,
        category_at_least: float | None = None,
        labels: Labels = None,
        timeout: float | None = None,
    ) -> Decision:
        """As `evenhand.gate`, on all that was acknowledged so far. The history keeps the decision.

        What is left at None is as the board was `set`. Unless that says otherwise, it is anytime.
        """
        options = {name: value for name, value in locals().items() if name in declared(GateOptions)}
        request = gate_request(as_list(candidate), best, baseline, by_category, demands_of(options))
        return await self._gate(request, labels, timeout)

    async def _gate(
        self, request: pb.GateBoardRequest, labels: Labels, timeout: float | None
    ) -> Decision:
        request.entry.CopyFrom(entry(self.name, labels))
        return Decision((await self._call(request, pb.GateBoardResponse, timeout)).event.decision)

    async def history(
        self, *, kinds: Names = (), models: Names = (), timeout: float | None = None
    ) -> list[BoardEvent]:
        """Its events of these `kinds`, oldest first. With `models`, results hold only theirs."""
        request = build(
            pb.ReadBoardHistoryRequest,
            board=self.name,
            kinds=as_list(kinds),
            models=as_list(models),
        )
        responses = await self._download(request, pb.ReadBoardHistoryResponse, timeout)
        return [response.event for response in responses]

    async def set(
        self,
        *,
        controls: Setting[declare.Names] = KEEP,
        baseline: Setting[str | int] = KEEP,
        length_shape: Setting[declare.LengthShape] = KEEP,
        per_judge: Setting[bool] = KEEP,
        families: Setting[declare.Families] = KEEP,
        prompt_effects: Setting[bool] = KEEP,
        by_category: Setting[bool] = KEEP,
        order_unknown: Setting[bool] = KEEP,
        gold: Setting[str] = KEEP,
        pin: Setting[FitResult | str | PathLike[str]] = KEEP,
        exact: Setting[str | int] = KEEP,
        ridge: Setting[float] = KEEP,
        bootstrap: Setting[int] = KEEP,
        seed: Setting[int] = KEEP,
        steps: Setting[int] = KEEP,
        learning_rate: Setting[float] = KEEP,
        since: Setting[declare.Edge] = KEEP,
        until: Setting[declare.Edge] = KEEP,
        exclude_model: Setting[declare.Names | str] = KEEP,
        exclude_judge: Setting[declare.Names | str] = KEEP,
        exclude_voter: Setting[declare.Names | str] = KEEP,
        at_least: Setting[float] = KEEP,
        category_at_least: Setting[float] = KEEP,
        require: Setting[Mapping[str, float]] = KEEP,
        allow: Setting[Waivers] = KEEP,
        anytime: Setting[bool] = KEEP,
        labels: Labels = None,
        timeout: float | None = None,
        **misspelt: Never,
    ) -> BoardEvent:
        """Changes these options of `Fit` and of `gate`, and returns the change. None resets one."""
        request = set_request(locals(), misspelt)
        request.entry.CopyFrom(entry(self.name, labels))
        return (await self._call(request, pb.SetBoardResponse, timeout)).event

    async def pin(self, *, labels: Labels = None, timeout: float | None = None) -> BoardEvent:
        """Keeps every score as it is now. Later votes place only the models that are new."""
        request = pb.PinBoardRequest(entry=entry(self.name, labels))
        return (await self._call(request, pb.PinBoardResponse, timeout)).event

    async def unpin(self, *, labels: Labels = None, timeout: float | None = None) -> BoardEvent:
        """Goes back to fitting all the models from all the votes."""
        request = pb.UnpinBoardRequest(entry=entry(self.name, labels))
        return (await self._call(request, pb.UnpinBoardResponse, timeout)).event

    async def retract(
        self, batch: int | str, *, labels: Labels = None, timeout: float | None = None
    ) -> BoardEvent:
        """Takes out the batch with this number or request id. It stays in the history."""
        which = {"added_as" if isinstance(batch, str) else "number": batch}
        request = build(pb.RetractBatchRequest, entry=entry(self.name, labels), **which)
        return (await self._call(request, pb.RetractBatchResponse, timeout)).event

    async def export(
        self, *, revision: int | None = None, batch: int | None = None, timeout: float | None = None
    ) -> Comparisons:
        """The votes on the board now, or at a `revision`; or those of any one `batch`."""
        if revision is not None and batch is not None:
            raise InputError("revision and batch do not go together; give one")
        request = build(pb.ExportBoardRequest, board=self.name, revision=revision, batch=batch)
        return exported_votes(await self._download(request, pb.ExportBoardResponse, timeout))

    async def status(self, *, timeout: float | None = None) -> boards_pb2.Board:
        """Its size, revision and settings."""
        request = pb.GetBoardRequest(board=self.name)
        return (await self._call(request, pb.GetBoardResponse, timeout)).board

    async def delete(self, *, timeout: float | None = None) -> None:
        """Deletes it for good, with its votes and its history."""
        await self._call(pb.DeleteBoardRequest(board=self.name), pb.DeleteBoardResponse, timeout)

    def watch(self, *, after: str | None = None, kinds: Names = ()) -> AsyncIterator[BoardEvent]:
        """Events after a cursor, from `BEGINNING`, or from now on. It reconnects by itself.

        By default the `kinds` are the results, the failed refits and the decisions.
        """
        request = build(pb.WatchBoardRequest, board=self.name, after=after, kinds=as_list(kinds))
        return _events(self._transport.watch(request, pb.WatchBoardResponse))

    async def _call(
        self, request: Message, response: type[Response], timeout: float | None
    ) -> Response:
        with (deadline := Deadline(timeout)).during(_UNANSWERED):
            return await self._transport.call(request, response, deadline)

    async def _download(
        self, request: Message, response: type[Response], timeout: float | None
    ) -> list[Response]:
        with (deadline := Deadline(timeout)).during(_UNANSWERED):
            return await self._transport.download(request, response, deadline)
