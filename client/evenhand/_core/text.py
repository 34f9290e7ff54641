"""Puts users' text into messages and terminals as text."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

_BIDI_OVERRIDES = (*range(0x202A, 0x202F), *range(0x2066, 0x206A))
_ESCAPES = {
    code: ascii(chr(code))[1:-1] for code in (*range(0x20), *range(0x7F, 0xA0), *_BIDI_OVERRIDES)
}


def printable(text: str) -> str:
    """Control characters, which could drive a terminal or break a line, are spelled out."""
    return text.translate(_ESCAPES)


def gist(name: str) -> str:
    """What two spellings of one name share: no letter case, wide letters or closing full stop."""
    return unicodedata.normalize("NFKC", name).casefold().strip(" .\0")


def letters(name: object) -> str:
    """What two spellings of one column share: its letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", str(name).casefold())


def first_twins(names: Iterable[str]) -> tuple[str, str] | None:
    """The first two of these distinct names that have the same gist."""
    spellings: dict[str, str] = {}
    for name in names:
        if (earlier := spellings.setdefault(gist(name), name)) != name:
            return earlier, name
    return None


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 80 else text[:77] + "...")


def listed(names: Iterable[str], most: int = 6) -> str:
    shown: Sequence[str] = [quoted(name) for name in names]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def spreadsheet_safe(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula."""
    return "'" + text if re.match(r"'*[=+\-@\t\r]", text) else text


def from_spreadsheet_safe(text: str) -> str:
    return text[1:] if re.match(r"'+[=+\-@\t\r]", text) else text
