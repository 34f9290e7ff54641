"""Wraps a result's rows so that an unknown figure reads as None, where protobuf would say 0."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from evenhand._api.notebooks import ShownAsTable
from evenhand.v1.results_pb2 import Estimate, Standing
from evenhand.v1.shares_pb2 import Share

M = TypeVar("M", bound=Message)
# For these, unset is not unknown: no prompts or labels would help, or categories have no bar.
_ZERO_WHEN_UNSET = ("prompts_needed", "labels_needed", "category_at_least")


class MessageView(ShownAsTable, Generic[M]):
    """Has the fields and methods of `message`, but an unknown figure is None.

    It is not itself a message, so give `message` to whatever needs one, as `CopyFrom` does.
    `is_set` is false for the empty message that protobuf hands out in place of a missing one.
    """

    message: M
    _is_set: bool

    def __init__(self, message: M, is_set: bool = True) -> None:
        vars(self).update(message=message, _is_set=is_set)

    def _read(self, name: str) -> Any:
        if name.startswith("__"):  # Or a deep copy would be of the bare message.
            raise AttributeError(name)
        value = getattr(self.message, name)
        field = self.message.DESCRIPTOR.fields_by_name.get(name)
        if field is None or name in _ZERO_WHEN_UNSET:
            return value
        if isinstance(value, Estimate | Share):
            return row(value) if self.message.HasField(name) else PartialRow(value, is_set=False)
        if isinstance(value, int | float) and field.type != FieldDescriptor.TYPE_BOOL:
            is_known = self.message.HasField(name) if field.has_presence else self._is_set
            return value if is_known else None
        return rows(value) if _is_list_of_messages(field) else value

    if not TYPE_CHECKING:  # Hidden, or a type checker would accept any misspelt name.
        __getattr__ = _read

        def __setattr__(self, name: str, value: Any) -> None:
            setattr(self.message, name, value)

    def __contains__(self, name: str) -> bool:
        return name in self.message

    def __eq__(self, other: object) -> bool:
        return self.message == (other.message if isinstance(other, MessageView) else other)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return type(self), (self.message, self._is_set)

    def __dir__(self) -> Iterable[str]:
        return {*super().__dir__(), *self.message.DESCRIPTOR.fields_by_name, *dir(self.message)}

    def __repr__(self) -> str:
        return repr(self.message)


class PartialRow(MessageView[M]):
    """Stands in for a row in which some figure is unknown."""

    if TYPE_CHECKING:  # It is always typed as part of a `Row`, whose message checks the names.

        def __getattr__(self, name: str) -> Any: ...


Row: TypeAlias = M | PartialRow[M]


def row(message: M) -> Row[M]:
    """The message itself if all its figures are known, and otherwise a `PartialRow` around it."""
    return PartialRow(message) if _has_unknown(message) else message


def rows(messages: Iterable[M]) -> list[Row[M]]:
    return [row(message) for message in messages]


def standings(board: Iterable[Standing], some_have: bool) -> list[Row[Standing]]:
    """As `rows`. Where `some_have` a both-bad rate, that of the others is an unknown figure."""
    return [
        PartialRow(each) if some_have and not each.HasField("both_bad_rate") else row(each)
        for each in board
    ]


def _is_list_of_messages(field: Any) -> bool:
    kind = field.message_type
    return bool(kind and not (field.has_presence or kind.GetOptions().map_entry))


def _has_unknown(message: Message) -> bool:
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if not field.has_presence:
            if _is_list_of_messages(field) and any(map(_has_unknown, value)):
                return True
        elif not message.HasField(field.name):
            # Most fits lack a `Share`. It reads as NaN, so their rows can stay plain messages.
            if field.name not in _ZERO_WHEN_UNSET and not isinstance(value, Share):
                return True
        elif isinstance(value, Message) and _has_unknown(value):
            return True
    return False
