"""Turns the bytes of a user's file into text."""

import logging

from charset_normalizer import from_bytes

from evenhand._core.errors import InputError

log = logging.getLogger("evenhand")


def decode(name: str, data: bytes) -> str:
    """The text in `data`, without any byte-order mark. `name` is the file's, for messages."""
    # With a sample of one character and no threshold, the first encoding that fits is taken. Left
    # to judge how natural the text looks, the library would misread valid UTF-8 with odd symbols.
    decoded = from_bytes(
        data,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=1e9,
        preemptive_behaviour=False,
    ).best()
    if decoded is None:
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    if decoded.encoding == "cp1252":
        log.warning("%s is not Unicode, so it was read as windows-1252; check its names", name)
    return str(decoded)
