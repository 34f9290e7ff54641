"""Keeps a request away from any gateway or worker that would ignore a part of it.

Protobuf skips the fields that it does not know, so an older service would answer another question
than the one asked. A client therefore states its protocol's version, and a receiver refuses a later
version, and any field that it does not know.
"""

from collections.abc import Iterator
from contextlib import suppress

from google.protobuf.any_pb2 import Any
from google.protobuf.message import DecodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

from evenhand._core.errors import ServiceError
from evenhand.v1.boards_pb2 import Entry
from evenhand.v1.results_pb2 import FitSummary
from evenhand.v1.tasks_pb2 import Task, VersionedTask

# Raise this when a request changes its meaning, as it does when a default changes. A new field
# needs no new version.
PROTOCOL = 2
UPGRADE_NEEDED = "UPGRADE_NEEDED"


def versioned(task: Task) -> Task:
    """The task as it travels and is stored."""
    return Task(versioned=VersionedTask(task=task, protocol=PROTOCOL))


def unversioned(task: Task) -> Task:
    """The task itself, whether or not it came with a version."""
    return task.versioned.task if task.HasField("versioned") else task


def check_understood(message: Message, receiver: str) -> None:
    """Refuses a message with a later version or an unknown field, at any depth.

    `receiver` is "gateway" or "worker", for the error.
    """
    if isinstance(message, VersionedTask | Entry) and message.protocol > PROTOCOL:
        raise upgrade_needed(receiver, f"version {message.protocol} of the protocol")
    if unknown := list(UnknownFieldSet(message)):  # type: ignore[call-overload]
        number = unknown[0].field_number
        raise upgrade_needed(receiver, f"field {number} of {message.DESCRIPTOR.name}")
    for inner in _messages_in(message):
        check_understood(inner, receiver)


def upgrade_needed(receiver: str, what: str = "a newer protocol") -> ServiceError:
    message = f"the request uses {what}, which the {receiver} lacks; upgrade the service"
    return ServiceError(f"{message}, every gateway and worker of it", UPGRADE_NEEDED)


def _messages_in(message: Message) -> Iterator[Message]:
    """The messages directly inside this one: in its fields, lists and maps, or packed as a pin."""
    if isinstance(message, Any) and message.Is(FitSummary.DESCRIPTOR):
        with suppress(DecodeError):  # The pin's own check says what is wrong with it.
            yield FitSummary.FromString(message.value)
    for field, value in message.ListFields():
        if isinstance(value, Message):
            yield value
        elif field.message_type and field.message_type.GetOptions().map_entry:
            yield from (each for each in value.values() if isinstance(each, Message))
        elif field.message_type:
            yield from value
