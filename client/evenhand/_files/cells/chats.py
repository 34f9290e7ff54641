"""Reads a chat, in the forms of OpenAI's, Anthropic's and Gemini's APIs and of most data sets."""

import ast
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

SYSTEM, USER, ASSISTANT = "system", "user", "assistant"
TOOL_CALL, TOOL_RESULT = "tool_call", "tool_result"
_ROLES = {
    **dict.fromkeys(["system", "developer"], SYSTEM),
    **dict.fromkeys(["user", "human"], USER),
    **dict.fromkeys(["assistant", "ai", "model", "gpt", "bot"], ASSISTANT),
    **dict.fromkeys(["tool", "function", "ipython"], TOOL_RESULT),
}
# Parts that the person in the chat never saw.
_HIDDEN_PARTS = ("thinking", "redacted_thinking", "reasoning")
_ATTACHMENT = re.compile(r"^(input_)?(image|audio|video|file|document|inline_?[dD]ata)")
# The key of a message's content: in most chats, in ShareGPT's and in Gemini's.
_CONTENT_KEYS = ("content", "value", "parts")
NOT_TEXT = "[an attachment that cannot be shown]"


class Turn(NamedTuple):
    role: str
    text: str


def parse_cell(cell: Any) -> Any:
    """Parses a cell that holds a list or dict as JSON or as a Python literal. Others are kept."""
    if not (isinstance(cell, str) and re.match(r"\s*[\[{]\s*(?:[{'\"]|null)", cell)):
        return cell.tolist() if hasattr(cell, "tolist") else cell
    for parse in (json.loads, ast.literal_eval):
        try:
            # NumPy prints an array of dicts with line breaks in place of commas.
            return parse(cell.strip().replace("}\n {", "}, {"))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return cell


def is_chat(cell: Any) -> bool:
    """Whether this is a list of messages, rather than some other list of objects."""
    return isinstance(cell, list | tuple) and len(cell) > 0 and all(map(_is_message, cell))


def _is_message(entry: Any) -> bool:
    content_keys = {*_CONTENT_KEYS, "tool_calls", "function_call"}
    if not isinstance(entry, dict) or not entry.keys() & content_keys:
        return False
    return "role" in entry or str(entry.get("from")).lower() in _ROLES


def turns_of(messages: Any) -> list[Turn]:
    """A chat's texts, tool calls and tool results in order, without ids, which reveal a vendor.

    Raises `ValueError` if `messages` is not a chat.
    """
    if not is_chat(messages):
        raise ValueError("a chat must be a list of messages with role and content")
    return [turn for message in messages for turn in _message_turns(message)]


def last_reply(messages: Any) -> str:
    """The text of the assistant's last turn in a chat, or "" if it has none."""
    return next((turn.text for turn in reversed(turns_of(messages)) if turn.role == ASSISTANT), "")


def _message_turns(message: dict[str, Any]) -> Iterator[Turn]:
    given = str(message.get("role") or message.get("from")).lower()
    if given not in _ROLES:
        raise ValueError(f"a message's role is {given!r}, not system, user, assistant or tool")
    content = next((message[key] for key in _CONTENT_KEYS if message.get(key) is not None), None)
    if _ROLES[given] == TOOL_RESULT:
        yield Turn(TOOL_RESULT, _result_text(content))
        return
    calls = [call.get("function", call) for call in _as_list(message.get("tool_calls"))]
    calls += _as_list(message.get("function_call"))
    texts, tools = [], []
    for part in _as_list(content):
        fields = part if isinstance(part, dict) else {}
        if fields.get("type") == "tool_use" or fields.get("functionCall"):
            calls.append(fields.get("functionCall") or fields)
        elif fields.get("type") == "tool_result" or fields.get("functionResponse"):
            result = fields.get("content") or fields.get("functionResponse", {}).get("response")
            tools.append(Turn(TOOL_RESULT, _result_text(result)))
        elif fields.get("type") not in _HIDDEN_PARTS and fields.get("thought") is not True:
            texts.append(_part_text(part))
    yield from tools
    if any(texts) or not (calls or tools):
        yield Turn(_ROLES[given], "".join(texts) or message_text(message.get("refusal")))
    for call in calls:
        arguments = call.get("arguments") or call.get("input") or call.get("args") or ""
        yield Turn(TOOL_CALL, f"{call['name']}({_unescape_newlines(as_text(arguments))})")


def _part_text(part: Any) -> str:
    """A message part's text, `NOT_TEXT` for an attachment, or else the whole part as JSON."""
    if not isinstance(part, dict):
        return as_text(part)
    fields = {name: value for name, value in part.items() if value is not None}
    if _ATTACHMENT.search(str(fields.get("type") or " ".join(fields))):
        return NOT_TEXT
    if fields.keys() & {"answer", "content", "text", "refusal"}:
        return message_text(fields) or message_text(fields.get("refusal"))
    return as_text(part)


def _result_text(content: Any) -> str:
    """A tool result as text: its parts joined if all are text or attachments, or else JSON."""
    parts = _as_list(content)
    kinds = [str(part.get("type")) if isinstance(part, dict) else "" for part in parts]
    if all(kind == "text" or _ATTACHMENT.search(kind) for kind in kinds):
        return "".join(map(_part_text, parts))
    return as_text(content)


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return [value] if isinstance(value, str | dict | int | float) else list(value)


def as_text(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    if isinstance(value, str):
        return value
    return _unescape_newlines(json.dumps(value, ensure_ascii=False, default=str))


def _unescape_newlines(json_text: str) -> str:
    """An escaped newline would join the next word, so blinding would miss a model's name there."""
    return json_text.replace("\\n", "\n")


def message_text(content: Any) -> str:
    """A chat message's text, which tools store plain, wrapped, or in parts."""
    if isinstance(content, dict):
        return message_text(content.get("answer") or content.get("content") or content.get("text"))
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, int | float):
        return str(content)
    return "".join(message_text(part) for part in content)
