"""Compares users' names, and shows their text safely in messages, terminals and spreadsheets."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

_BIDI_OVERRIDES = (*range(0x202A, 0x202F), *range(0x2066, 0x206A))
_ESCAPES = {
    code: ascii(chr(code))[1:-1] for code in (*range(0x20), *range(0x7F, 0xA0), *_BIDI_OVERRIDES)
}


def printable(text: str) -> str:
    """Escapes control characters, which could drive a terminal or break a line."""
    return text.translate(_ESCAPES)


def name_key(name: str) -> str:
    """A key to compare names by. It ignores case, Unicode form, and outer spaces and full stops."""
    return unicodedata.normalize("NFKC", name).casefold().strip(" .\0")


def letters(name: object) -> str:
    """A key to compare columns' names by: only the letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", str(name).casefold())


def first_twins(names: Iterable[str]) -> tuple[str, str] | None:
    """The first two of these names that differ only in letter case or form, if any."""
    spellings: dict[str, str] = {}
    for name in names:
        if (earlier := spellings.setdefault(name_key(name), name)) != name:
            return earlier, name
    return None


def quoted(value: object) -> str:
    """Only text too long to be a name is cut, and it keeps both ends, where variants differ."""
    text = str(value)
    return repr(text if len(text) <= 200 else f"{text[:50]}...{text[-27:]}")


def listed(names: Iterable[str], most: int = 6) -> str:
    shown: Sequence[str] = [quoted(name) for name in names]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def joined(words: Sequence[str]) -> str:
    """As "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def spreadsheet_safe(text: str) -> str:
    """Adds a leading apostrophe to text that a spreadsheet would run as a formula."""
    return "'" + text if re.match(r"'*[=+\-@\t\r]", text) else text


def from_spreadsheet_safe(text: str) -> str:
    return text[1:] if re.match(r"'+[=+\-@\t\r]", text) else text


def as_list(names: Iterable[str | int] | str | int) -> list[str]:
    """One name or several, as a list. A string is one name, and never a list of its letters."""
    return (
        list(map(str, names))
        if isinstance(names, Iterable) and not isinstance(names, str)
        else [str(names)]
    )
