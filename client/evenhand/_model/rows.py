"""Shows a result's rows so that an unknown figure reads as None, where protobuf would say 0."""

from collections.abc import Iterable
from typing import Any, TypeVar, cast

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from evenhand.v1.results_pb2 import Estimate

M = TypeVar("M", bound=Message)
# These are no measurements: unset, no prompts or labels would help, and no category has a bar.
_ZERO_WHEN_UNSET = ("prompts_needed", "labels_needed", "category_at_least")


class _Row:
    """Stands in for a message, with all its fields and methods. `is_set` is false for the empty
    message that protobuf hands out in place of a missing one."""

    def __init__(self, message: Any, is_set: bool = True) -> None:
        vars(self).update(_message=message, _is_set=is_set)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._message, name)
        field = self._message.DESCRIPTOR.fields_by_name.get(name)
        if field is None or name in _ZERO_WHEN_UNSET:
            return value
        if isinstance(value, Estimate):
            return row(value) if self._message.HasField(name) else _Row(value, is_set=False)
        if isinstance(value, int | float) and field.type != FieldDescriptor.TYPE_BOOL:
            is_known = self._message.HasField(name) if field.has_presence else self._is_set
            return value if is_known else None
        if field.message_type and not (
            field.has_presence or field.message_type.GetOptions().map_entry
        ):
            return rows(value)
        return value

    def __contains__(self, name: str) -> bool:
        return name in self._message

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._message, name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """So that `isinstance` takes it for the message."""
        return type(self._message)

    def __eq__(self, other: object) -> bool:
        return bool(self._message == getattr(other, "_message", other))

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return _Row, (self._message, self._is_set)

    def __dir__(self) -> Iterable[str]:
        return [*self._message.DESCRIPTOR.fields_by_name, *dir(self._message)]

    def __repr__(self) -> str:
        return repr(self._message)


def row(message: M) -> M:
    """The message itself where all its figures are known, since only that suits `CopyFrom`."""
    return cast(M, _Row(message)) if _has_unknown(message) else message


def message_of(shown: M) -> M:
    """The message behind a row."""
    return cast(M, getattr(shown, "_message", shown))


def _has_unknown(message: Message) -> bool:
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if not field.has_presence:
            is_list = field.message_type and not field.message_type.GetOptions().map_entry
            if is_list and any(map(_has_unknown, value)):
                return True
        elif not message.HasField(field.name):
            if field.name not in _ZERO_WHEN_UNSET:
                return True
        elif isinstance(value, Message) and _has_unknown(value):
            return True
    return False


def rows(messages: Iterable[M]) -> list[M]:
    return [row(message) for message in messages]
