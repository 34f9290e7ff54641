"""Messages as JSON, and back."""

import json
from typing import Any, TypeVar

from google.protobuf import json_format
from google.protobuf.message import Message

from evenhand._core.errors import InputError

M = TypeVar("M", bound=Message)


def to_json(message: Message, indent: int | None = 2) -> str:
    """The one writer of JSON: ProtoJSON with snake_case names and zeros kept."""
    return json_format.MessageToJson(
        message,
        preserving_proto_field_name=True,
        always_print_fields_with_no_presence=True,
        indent=indent,
    )


def json_object(text: str | bytes) -> dict[str, Any]:
    try:
        document = json.loads(text)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"this is not JSON ({error}); give the text of a saved result") from None
    if not isinstance(document, dict):
        raise InputError("this JSON is not an object; give the text of a saved result")
    return document


def from_json_object(document: dict[str, Any], kind: type[M]) -> M:
    """Parses a message. An unknown field is an error, since it could change what the rest means."""
    try:
        return json_format.ParseDict(document, kind())
    except (json_format.ParseError, TypeError) as error:
        raise InputError(
            f"this JSON is not the result that was expected ({str(error).splitlines()[0][:200]}); "
            "check its kind or, if a newer Evenhand wrote it, upgrade"
        ) from None
