"""Measures an answer: its length in characters, and its Markdown outside code fences."""

import re

from evenhand._core.votes.controls import STYLES

MEASURES = ("length", *STYLES)

_FENCED = re.compile(r"^[ \t]*(```|~~~)[^\n`]*\n.*?(?:^[ \t]*\1|\Z)", re.MULTILINE | re.DOTALL)
_STYLE_PATTERNS = (
    re.compile(r"^ {0,3}#{1,6}[ \t]", re.MULTILINE),
    re.compile(r"^[ \t]*(?:[-*+]|\d{1,9}[.)])[ \t]", re.MULTILINE),
    re.compile(r"\*\*[^*\n]+\*\*|__[^_\n]+__"),
)


def measure(answer: str, suffix: str = "") -> dict[str, int]:
    prose = _FENCED.sub("", answer)
    counts = (len(answer), *(len(mark.findall(prose)) for mark in _STYLE_PATTERNS))
    return {name + suffix: count for name, count in zip(MEASURES, counts, strict=True)}
