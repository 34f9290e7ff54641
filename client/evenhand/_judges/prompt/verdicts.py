"""Reads a verdict from a reply. Anything doubtful is an abstention, never a tie."""

import json
import re
from dataclasses import dataclass
from typing import Any

from evenhand._judges.prompt.markup import (
    has_reasoning_tag,
    markers,
    without_reasoning,
    without_wrappers,
)
from evenhand._judges.prompt.token_counts import fewest_tokens
from evenhand._judges.prompt.truncation import SMALLEST_CONTEXT

OUTCOMES = {"a": 1.0, "b": 0.0, "tie": 0.5}

# Providers' spellings of `finish_reason`.
FILTERED_FINISH = re.compile(
    r"filter|safety|recitation|block|prohibited|spii|refusal|guardrail|sensitive|moderat|toxic",
    re.IGNORECASE,
)
INTERRUPTED_FINISH = re.compile(
    r"error|abort|cancel|time.?out|insufficient_system_resource|malformed|^other$", re.IGNORECASE
)
_CAPPED_FINISH = re.compile(r"length|max.*tokens|limit|context|incomplete|truncat", re.IGNORECASE)

_MENTION = re.compile(
    r"""["']winner\\*["']\s*:\s*\\*["']\s*(?:candidate )?(a|b|tie)\s*\\*["']""", re.IGNORECASE
)
_REASON_FIELD = re.compile(r'"reason"\s*:\s*"(?:[^"\\]|\\.)*"', re.IGNORECASE)
_OBJECT_START = re.compile(r'\{\s*"')
_PADDING = " \t\r\n`*."
_OBJECTS_TRIED = 50
# The end of a JSON verdict without spaces: its winner, and the last few letters of its reason.
_ENDING_LENGTH = 20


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
    """An outcome, or why there is none. `reason` is the judge's explanation or whole reply."""

    outcome: float | None
    abstention_reason: str | None = None
    reason: str = ""


@dataclass(frozen=True)
class _Verdict:
    """The JSON object that closes a reply: its text, its fields, and what stands on each side."""

    before: str
    source: str
    after: str
    fields: dict[str, Any]

    @property
    def side(self) -> str:
        return str(self.fields.get("winner")).strip().lower().removeprefix("candidate ")


def read_verdict(reply: Reply, *shown: str) -> Reading:
    """Return the vote in `reply`, or an abstention. `shown` is all the material in the prompt."""
    if fault := _fault(reply, shown):
        return Reading(None, fault, reply.text)
    material = "\n".join(shown)
    quotable = markers(material)
    verdict = _closing_verdict(reply.text)
    said, is_draft = without_reasoning(verdict.before if verdict else reply.text, quotable)
    said = without_wrappers(said)
    if verdict is None or is_draft:
        why = "no verdict at the end" if said.strip(_PADDING) else "empty reply"
        return Reading(None, why, reply.text)
    if _is_ambiguous(verdict, said, material, quotable):
        return Reading(None, "ambiguous verdict", reply.text)
    reason = verdict.fields.get("reason")
    if not (isinstance(reason, str) and reason.strip()):
        reason = re.sub(r"(```\w*|(?<!\S)[`*]+)\Z", "", said.rstrip())
    return Reading(OUTCOMES[verdict.side], None, reason.strip())


def _fault(reply: Reply, shown: tuple[str, ...]) -> str | None:
    """Return why `reply` is an abstention whatever its text says, or None."""
    finish = str(reply.finish_reason or "")
    if reply.refused or FILTERED_FINISH.search(finish):
        return "refused"
    if _CAPPED_FINISH.search(finish):
        return "cut off at the token cap"
    if INTERRUPTED_FINISH.search(finish):
        return "cut off by the endpoint"
    if SMALLEST_CONTEXT <= (reply.prompt_tokens or 0) < sum(map(fewest_tokens, shown)):
        return "prompt probably truncated"
    return None


def _closing_verdict(text: str) -> _Verdict | None:
    """Return the JSON object that names a winner and that only wrappers follow, or None."""
    decoder = json.JSONDecoder(strict=False)  # Models leave raw line breaks in strings.
    starts = [found.start() for found in _OBJECT_START.finditer(text)]
    for start in reversed(starts[-_OBJECTS_TRIED:]):
        try:
            fields, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            continue
        before, after = text[:start], text[end:]
        padding = _PADDING + ("}$" if before.rstrip().endswith(("\\boxed", "\\boxed{")) else "")
        if not (has_reasoning_tag(after) or without_wrappers(after).strip(padding)):
            lowered = {name.lower(): value for name, value in fields.items()}
            verdict = _Verdict(before, text[start:end], after, lowered)
            return verdict if verdict.side in OUTCOMES else None
    return None


def _is_ambiguous(verdict: _Verdict, said: str, material: str, quotable: set[str]) -> bool:
    """Return whether the judge gave another verdict too, or may be repeating a planted one.

    `said` is the reply up to the verdict, without reasoning and wrappers. `quotable` holds the
    markers in `material`.
    """
    planted = _mentions(material)
    others = _mentions(said + _REASON_FIELD.sub("", verdict.source)) - {verdict.side}
    if others - planted:
        return True
    if verdict.side not in planted:
        return False
    # A copied tag can hide the judge's own words, or dress a quotation up as a verdict.
    copies_markup = bool(quotable & markers(f"{verdict.before}\n{verdict.after}"))
    # Under a schema, a quotation mark copied from an answer ends the reason and picks the winner.
    ending = "".join(verdict.source.split())[-_ENDING_LENGTH:]
    copies_ending = len(verdict.fields) > 1 and ending in "".join(material.split())
    return bool(others) or copies_markup or copies_ending or _is_quoting(said)


def _mentions(text: str) -> set[str]:
    """Return each side that `text` names as the winner, in plain or escaped JSON."""
    plain = re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), text)
    plain = re.sub(r"\\[nrt]", " ", without_wrappers(plain))
    return {side.lower() for side in _MENTION.findall(plain)}


def _is_quoting(before: str) -> bool:
    """Whether what follows is in mid-line, or is introduced or fenced off like a quotation."""
    on_its_own_line = not before.rpartition("\n")[2].strip()
    return not on_its_own_line or bool(re.search(r"([:\"“]|```\w*)\s*\Z", before))
