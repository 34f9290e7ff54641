"""Reads a chat, in the forms that OpenAI's and Anthropic's APIs and most data sets give it."""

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
NOT_TEXT = "[an attachment that cannot be shown]"


class Turn(NamedTuple):
    role: str
    text: str


def unpacked(cell: Any) -> Any:
    """The list in a cell that spells one, as JSON or as pandas writes it; else the cell itself."""
    if not (isinstance(cell, str) and re.match(r"\s*\[\s*[{'\"]", cell)):
        return cell.tolist() if hasattr(cell, "tolist") else cell
    for parse in (json.loads, ast.literal_eval):
        try:
            # NumPy prints an array of dicts with line breaks in place of commas.
            return parse(cell.strip().replace("}\n {", "}, {"))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return cell


def is_chat(cell: Any) -> bool:
    is_list = isinstance(cell, list | tuple) and len(cell) > 0
    return is_list and all(isinstance(m, dict) and ("role" in m or "from" in m) for m in cell)


def turns_of(messages: Any) -> list[Turn]:
    """Each text, tool call and tool result in order. Ids are left out, as they name a vendor.

    Raises `ValueError` for what is not a chat.
    """
    if not is_chat(messages):
        raise ValueError("a chat must be a list of messages with role and content")
    return [turn for message in messages for turn in _turns(message)]


def _turns(message: dict[str, Any]) -> Iterator[Turn]:
    given = str(message.get("role") or message.get("from")).lower()
    if given not in _ROLES:
        raise ValueError(f"a message's role is {given!r}, not system, user, assistant or tool")
    content = message.get("content", message.get("value"))
    calls = [call.get("function", call) for call in _listed(message.get("tool_calls"))]
    calls += _listed(message.get("function_call"))
    texts, tools = [], []
    for part in _listed(content):
        kind = part.get("type") if isinstance(part, dict) else None
        if kind == "tool_use":
            calls.append(part)
        elif kind == "tool_result":
            tools.append(Turn(TOOL_RESULT, message_text(part.get("content"))))
        elif kind in (None, "text", "input_text", "output_text"):
            texts.append(message_text(part))
        elif kind not in _HIDDEN_PARTS:
            texts.append(message_text(part.get("refusal")) or NOT_TEXT)
    if _ROLES[given] == TOOL_RESULT and not isinstance(content, str) and not any(texts):
        texts = [as_text(content)]  # A tool's own structure is its result.
    yield from tools
    if any(texts) or not (calls or tools):
        yield Turn(_ROLES[given], "".join(texts) or message_text(message.get("refusal")))
    for call in calls:
        arguments = call.get("arguments") or call.get("input") or call.get("args") or ""
        yield Turn(TOOL_CALL, f"{call['name']}({as_text(arguments)})")


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return [value] if isinstance(value, str | dict | int | float) else list(value)


def as_text(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def message_text(content: Any) -> str:
    """A chat message's text, which tools store plain, wrapped, or in parts."""
    if isinstance(content, dict):
        return message_text(content.get("answer") or content.get("content") or content.get("text"))
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, int | float):
        return str(content)
    return "".join(message_text(part) for part in content)
