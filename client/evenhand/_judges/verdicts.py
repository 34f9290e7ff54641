"""Reads a verdict from a reply, strictly: whatever is in doubt is an abstention, never a tie."""

import json
import re
from dataclasses import dataclass

OUTCOMES = {"a": 1.0, "b": 0.0, "tie": 0.5}
# No context window is smaller, so a lower count is a cache's or a stub's, not a cut prompt.
SMALLEST_CONTEXT = 256

_TAGS = "think|thinking|thought|reasoning"
_THOUGHTS = re.compile(rf"<({_TAGS})>.*?(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE)
_THOUGHTS_END = re.compile(rf"</(?:{_TAGS})>", re.IGNORECASE)
_MENTION = re.compile(r"""["']winner["']\s*:\s*["'](?:candidate )?(a|b|tie)["']""", re.IGNORECASE)


@dataclass(frozen=True)
class Reply:
    """What a judge said. Its fields are the judge cache's format."""

    text: str
    finish_reason: str | None = None
    refused: bool = False
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


@dataclass(frozen=True)
class Reading:
    outcome: float | None
    abstention_reason: str | None = None


def read_verdict(reply: Reply, *shown: str) -> Reading:
    """`shown` holds the question and the two answers."""
    if reply.refused or reply.finish_reason == "content_filter":
        return Reading(None, "refused")
    if reply.finish_reason == "length":
        return Reading(None, "cut off at the token cap")
    if SMALLEST_CONTEXT <= (reply.prompt_tokens or 0) < sum(map(_fewest_tokens, shown)):
        return Reading(None, "prompt probably truncated")
    # Some chat templates open the reasoning block themselves, so only its end is in the reply.
    text = _THOUGHTS_END.split(_THOUGHTS.sub("", reply.text))[-1].rstrip(" \t\r\n`*.")
    if not text:
        return Reading(None, "empty reply")
    before, verdict = _closing_verdict(text)
    if verdict is None:
        return Reading(None, "no verdict at the end")
    planted = {side.lower() for material in shown for side in _MENTION.findall(material)}
    others = {side.lower() for side in _MENTION.findall(text)} - {verdict}
    if others - planted or (verdict in planted and (others or _is_quoting(before))):
        return Reading(None, "ambiguous verdict")
    return Reading(OUTCOMES[verdict])


def _closing_verdict(text: str) -> tuple[str, str | None]:
    """The winner in the JSON object that ends the text, and what comes before that object."""
    for opening in reversed([found.start() for found in re.finditer("{", text)][-50:]):
        try:
            winner = {key.lower(): v for key, v in json.loads(text[opening:]).items()}.get("winner")
        except (ValueError, RecursionError):
            continue
        side = str(winner).strip().lower().removeprefix("candidate ")
        return text[:opening], side if side in OUTCOMES else None
    return text, None


def _is_quoting(before: str) -> bool:
    """Whether what follows is in mid-line, or is introduced or fenced off like a quotation."""
    on_its_own_line = not before.rpartition("\n")[2].strip()
    return not on_its_own_line or bool(re.search(r"([:\"“]|```\w*)\s*\Z", before))


def _fewest_tokens(text: str) -> float:
    """Below what any tokenizer needs, in any script."""
    return max(0.7 * len(text.split()), len(re.findall(r"[^\W_]", text)) / 8)


def estimate_tokens(text: str) -> int:
    return len(text.encode(errors="replace")) // 4 + 1
