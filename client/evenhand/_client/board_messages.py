"""Builds parts of the requests about boards, and reads their responses."""

import logging
import uuid
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import Any, TypeAlias, TypeVar

from evenhand._api.comparisons import Comparisons
from evenhand._api.settings import plain_options, settings_message
from evenhand._core.checks import check_choice
from evenhand._core.errors import InputError
from evenhand._core.gate.demands import demands_of
from evenhand._core.gate.options import GateOptions
from evenhand._core.tasks.options import FitOptions, declared
from evenhand._core.text import quoted
from evenhand._core.votes.joining import join_sets
from evenhand._core.votes.vote_set import VoteSet
from evenhand._core.wire.chunks import Columns, build, from_chunk, join
from evenhand._core.wire.versions import PROTOCOL
from evenhand.v1 import board_service_pb2 as pb
from evenhand.v1 import boards_pb2
from evenhand.v1.boards_pb2 import BatchHeader, Entry
from evenhand.v1.results_pb2 import GateRules
from evenhand.v1.tasks_pb2 import FitTask

log = logging.getLogger("evenhand")
Labels = Mapping[str, str] | None
Names = Iterable[str] | str


class Keep(Enum):
    """The default of each setting in `Board.set`, since None resets one."""

    KEEP = "as it is"


KEEP = Keep.KEEP
T = TypeVar("T")
Setting: TypeAlias = T | Keep | None


def entry(board: str, labels: Labels, request_id: str | None = None) -> Entry:
    """What a write says of itself. It always has a request id, so sending it again does no harm."""
    if request_id == "":
        raise InputError("request_id is empty; give one, or leave it out")
    request_id = str(uuid.uuid4()) if request_id is None else request_id
    return build(Entry, board=board, request_id=request_id, labels=labels, protocol=PROTOCOL)


def model_name(model: str | int | None) -> str | None:
    if model == "":  # As from a variable that is not set, which must not mean the default.
        raise InputError("a model's name is empty; name it, or leave it out")
    return None if model is None else str(model)


def gate_request(
    candidates: Sequence[str],
    best: bool,
    baseline: str | int | None,
    by_category: bool | None,
    demands: GateRules,
) -> pb.GateBoardRequest:
    """The request without its entry."""
    return build(
        pb.GateBoardRequest,
        candidate=model_name(candidates[0] if candidates else ""),
        more_candidates=candidates[1:],
        best=best,
        baseline=model_name(baseline),
        by_category=by_category,
        **{field.name: value for field, value in demands.ListFields()},
    )


def set_request(arguments: Mapping[str, Any], misspelt: Iterable[str]) -> pb.SetBoardRequest:
    """The request for the arguments of `Board.set`, without its entry."""
    known = [*declared(FitOptions), *declared(GateOptions)]
    for name in misspelt:
        check_choice("the setting", name, known)
    given = {name: arguments[name] for name in known if arguments[name] is not KEEP}
    settings = settings_message(FitTask, plain_options(FitOptions, given))
    rules = demands_of({name: given[name] for name in declared(GateOptions) if name in given})
    filled = {field.name for each in (settings, rules) for field, _ in each.ListFields()}
    return pb.SetBoardRequest(settings=settings, rules=rules, reset=sorted(given.keys() - filled))


def added_batch(response: pb.AddBatchResponse) -> boards_pb2.Batch:
    """The batch, with a line in the log if it added nothing or looks like a mistake."""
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


def exported_votes(responses: Sequence[pb.ExportBoardResponse]) -> Comparisons:
    batches: list[tuple[BatchHeader, list[Columns]]] = []
    for response in responses:
        if response.HasField("header"):
            batches.append((response.header, []))
        batches[-1][1].append(from_chunk(response.votes))
    sets = [
        VoteSet.from_wire(header.catalog, join(chunks), header.judges_are_guessed)
        for header, chunks in batches
    ]
    return Comparisons._of(join_sets(sets, allow_twins=True)) if sets else Comparisons([], [], [])
