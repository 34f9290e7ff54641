"""Makes notebooks show the SDK's objects, and lists of them, as tables.

The tables are in `_render/notebook.py`, which is loaded only when one is shown.
"""

import sys
from collections.abc import Sequence
from typing import Any

from google.protobuf.message import Message

from evenhand.v1 import boards_pb2, jobs_pb2, results_pb2

_KINDS = {
    getattr(module, name)
    for module in (boards_pb2, jobs_pb2, results_pb2)
    for name in module.DESCRIPTOR.message_types_by_name
}


class ShownAsTable:
    """A view that a notebook shows as it would show the view's `message`."""

    def _repr_html_(self) -> str | None:
        return message_html(_message_of(self))


def _message_of(shown: Any) -> Any:
    return vars(shown)["message"] if isinstance(shown, ShownAsTable) else shown


def message_html(message: Message) -> str:
    from evenhand._render.notebook import of_message

    return of_message(message)


def _list_html(items: Sequence[object]) -> str | None:
    """None, which leaves the list to the notebook, unless it holds our messages of one kind."""
    if not items or (kind := type(_message_of(items[0]))) not in _KINDS:
        return None
    messages = [_message_of(item) for item in items]
    if any(type(message) is not kind for message in messages):
        return None
    from evenhand._render.notebook import of_messages

    return of_messages(messages)


def show_as_tables() -> None:
    """Gives our generated messages the method that notebooks look for, and tells IPython of lists.

    A list needs a formatter because users make their own, as in `list(client.jobs())`.
    """
    rows: list[Any] = [boards_pb2.Board, boards_pb2.BoardEvent, boards_pb2.Batch, jobs_pb2.Worker]
    rows += [results_pb2.GateDecision, results_pb2.Standing, results_pb2.Effect]
    rows += [results_pb2.JudgeAudit, results_pb2.CheckOutcome, results_pb2.Warning]
    for kind in rows:
        kind._repr_html_ = message_html
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is not None:
        html = shell.display_formatter.formatters["text/html"]
        for kind in (list, type(results_pb2.FitSummary().warnings)):
            _add_formatter(html, kind)


def _add_formatter(html: Any, kind: type) -> None:
    """Any formatter that the user has for such lists still gets those that are not ours."""
    earlier = html.for_type(kind)

    def formatter(items: Any) -> Any:
        # IPython prefers a formatter to a subclass's own method.
        if own := getattr(items, "_repr_html_", None):
            return earlier(items) if earlier else own()
        return _list_html(items) or (earlier(items) if earlier else None)

    html.for_type(kind, formatter)
