"""A policy in a board's gate. The board fits by its own settings, so those must agree."""

from copy import copy

from evenhand._api.settings import plain_options, settings_message
from evenhand._client.blocking.board import Board
from evenhand._client.board_messages import gate_request
from evenhand._core.errors import InputError
from evenhand._core.tasks.options import FitOptions
from evenhand._core.tasks.resolving import fill_defaults
from evenhand._policy.policy import Policy
from evenhand.v1.board_service_pb2 import GateBoardRequest
from evenhand.v1.tasks_pb2 import FitTask

# A request may override these two settings of the board.
_IN_THE_REQUEST = ("baseline", "by_category")


def board_gate_request(policy: Policy) -> GateBoardRequest:
    if "criterion" in policy.options:
        raise InputError(f"{policy.name} picks a criterion, but a board gates all that it has")
    baseline, by_category = map(policy.options.get, _IN_THE_REQUEST)
    best = bool(policy.options.get("best"))
    request = gate_request(policy._candidates(), best, baseline, by_category, policy._demands())
    request.policy, request.loosened[:] = policy.name, policy._loosened
    return request


def check_board_follows(policy: Policy, board: Board, timeout: float | None) -> None:
    """Refuses a board that is not fitted as the policy says."""
    options = {n: v for n, v in policy._fit_options().items() if n not in _IN_THE_REQUEST}
    if not options:
        return
    status = board.status(timeout=timeout)
    wanted, actual = (
        settings_message(FitTask, plain_options(FitOptions, options)),
        copy(status.settings),
    )
    fill_defaults(actual, FitOptions)
    if not actual.HasField("controls"):
        actual.controls.names.append("length")
    for task in (wanted, actual):
        task.controls.names.sort()
    for name in options:
        if not (status.pinned if name == "pin" else getattr(wanted, name) == getattr(actual, name)):
            raise InputError(
                f"the board is not fitted with the {name} of {policy.name}; apply the policy with "
                f"`evenhand board set NAME --config {policy.name}`, or gate with --no-config"
            )
