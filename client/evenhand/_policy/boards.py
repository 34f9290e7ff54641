"""A policy in a board's gate. The board fits by its own settings, so those must agree."""

from collections.abc import Iterator
from copy import copy

from evenhand._api.settings import plain_options, settings_message
from evenhand._client.board_messages import gate_request
from evenhand._core.errors import InputError
from evenhand._core.gate.demands import loosenings, overridden
from evenhand._core.tasks.options import FitOptions, declared
from evenhand._core.tasks.resolving import fill_defaults
from evenhand._core.text import listed
from evenhand._policy.policy import FREE_TO_GIVE, Policy
from evenhand.v1.board_service_pb2 import GateBoardRequest
from evenhand.v1.boards_pb2 import Board
from evenhand.v1.tasks_pb2 import FitTask

# A request may override these two settings of the board.
_IN_THE_REQUEST = ("baseline", "by_category")


def board_gate_request(policy: Policy) -> GateBoardRequest:
    if "criterion" in policy._options:
        raise InputError(f"{policy._name} picks a criterion, but a board gates all that it has")
    baseline, by_category = map(policy._options.get, _IN_THE_REQUEST)
    best = bool(policy._options.get("best"))
    request = gate_request(policy._candidates(), best, baseline, by_category, policy._demands())
    request.policy, request.loosened[:] = policy._name, policy._loosened
    return request


def check_board_follows(policy: Policy, board: Board) -> None:
    """Refuses a board that is not fitted as the policy says, or that waives what it forbids."""
    remedy = (
        f"apply the policy with `evenhand board set NAME --config {policy._name}`, or gate with "
        "--no-config"
    )
    options = {n: v for n, v in policy._fit_options().items() if n not in _IN_THE_REQUEST}
    wanted = _in_full(settings_message(FitTask, plain_options(FitOptions, options)))
    actual = _in_full(board.settings)
    for name in options:
        if not (board.pinned if name == "pin" else getattr(wanted, name) == getattr(actual, name)):
            raise InputError(f"the board is not fitted with the {name} of {policy._name}; {remedy}")
    # A request cannot tell an empty list from none, so the board's waivers would stand.
    if policy._options.get("allow") == [] and board.rules.allow:
        waived = listed(board.rules.allow)
        raise InputError(f"the board allows {waived}, and {policy._name} allows nothing; {remedy}")


def board_departures(policy: Policy, board: Board) -> Iterator[str]:
    """Where the policy is silent, the board's settings hold. Yields those to record."""
    demands = policy._demands()
    yield from loosenings(demands, overridden(board.rules, demands), "the policy's")
    if policy._options.get("pin"):  # A board does not show its pin, so the two cannot be compared.
        yield "the board's own pin is used, which may differ from the policy's"
    actual, usual = _in_full(board.settings), _in_full(FitTask())
    for name in declared(FitOptions):
        is_open = name not in policy._options and name not in FREE_TO_GIVE
        if is_open and getattr(actual, name) != getattr(usual, name):
            yield f"the board sets {name}, which the policy does not set"


def _in_full(settings: FitTask) -> FitTask:
    """A copy with the defaults filled in, so that two can be compared."""
    full = copy(settings)
    fill_defaults(full, FitOptions)
    if not full.HasField("controls"):
        full.controls.names.append("length")
    full.controls.names.sort()
    return full
