"""Commands for a reader to copy into a shell."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evenhand._core.text import printable


class Command(NamedTuple):
    """What it is for, as a phrase that a colon can follow, and its words."""

    purpose: str
    words: Sequence[str]

    @property
    def line(self) -> str:
        return " ".join(map(_shell_word, self.words))


@dataclass(frozen=True)
class Commands:
    """A page's block of commands."""

    commands: Sequence[Command]
    note: str = ""
    title: str = "What to run next"


def _shell_word(word: str) -> str:
    """Control characters cannot be shown, so they are written as bytes, which bash and zsh read."""
    if printable(word) == word:
        return shlex.quote(word)
    plain = range(0x20, 0x7F)
    escaped = (
        chr(byte) if byte in plain and chr(byte) not in "'\\!" else f"\\x{byte:02x}"
        for byte in word.encode(errors="surrogateescape")
    )
    return f"$'{''.join(escaped)}'"
