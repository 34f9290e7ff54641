"""The tokens that a gateway accepts: those of its token file, and the one in EVENHAND_TOKEN."""

import asyncio
import hashlib
import hmac
import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evenhand._core.decoding import decode
from evenhand._core.errors import InputError
from evenhand._core.text import counted
from evenhand._core.wire.protocol import check_token

log = logging.getLogger(__name__)
SHORTEST_TOKEN = 16
POLL_SECONDS = 0.5

_ENTRY = re.compile(r"(?P<token>[^\s,]+)(?P<marks>(,name=[^\s,]{1,64}|,read-only)*)")
_READ_ONLY = re.compile(r"read[-_]?only", re.IGNORECASE)
# Another language's comment, a section's title or a ruled line is long enough to pass for a token.
_DECORATION = re.compile(r"(//|;|\[).*|[\W_]+")
_FORM = "write TOKEN, TOKEN,name=NAME or TOKEN,name=NAME,read-only, with no spaces"


@dataclass(frozen=True)
class Holder:
    name: str
    is_read_only: bool


class Tokens:
    """Who may call the gateway. No error and no log line of this class holds a token.

    `file` has one entry a line, as TOKEN[,name=NAME][,read-only], and `variable` is one more entry.
    With neither, `are_required` is false and anyone may call.
    """

    def __init__(self, file: Path | None = None, variable: str = "") -> None:
        self.file, self._variable = file, variable.strip()
        self.are_required = bool(file or self._variable)
        self._loaded: bytes | None = self._content()
        self._holders = self._read(self._loaded)
        if file and not self._holders:
            raise InputError(f"--token-file {file} has no token; put one in it")

    def holder(self, metadata: Any) -> Holder | None:
        """The holder of the token in a call's metadata, or None if the token is not accepted."""
        given = _digest(dict(metadata).get("authorization", ""))
        found = [each for known, each in self._holders.items() if hmac.compare_digest(given, known)]
        return found[0] if found else None

    def name(self, metadata: Any) -> str:
        """The name of the call's token, or "" if it has none."""
        holder = self.holder(metadata)
        return holder.name if holder else ""

    def read_again(self) -> None:
        """Reloads the file. If it is invalid, the old tokens stay."""
        self._loaded = None
        try:
            self._loaded = self._content()
            self._holders = self._read(self._loaded)
        except InputError as error:
            log.error("The tokens stay as they were: %s", error)
        else:
            count = counted(len(self._holders), "token")
            log.info("Read the tokens again, and now accept %s", count)

    async def follow_edits(self) -> None:
        """Reads the file again whenever it has changed, until cancelled."""
        last_seen = self._loaded
        while True:
            content = await asyncio.to_thread(self._content_or_none)
            # Waiting until two reads agree keeps a half-written file from locking anyone out.
            if content == last_seen and content != self._loaded:
                self.read_again()
            last_seen = content
            await asyncio.sleep(POLL_SECONDS)

    def _content_or_none(self) -> bytes | None:
        try:
            return self._content()
        except InputError:
            return None

    def _content(self) -> bytes:
        try:
            return self.file.read_bytes() if self.file else b""
        except OSError as error:
            raise InputError(f"--token-file {self.file} cannot be read: {error.strerror}") from None

    def _read(self, content: bytes) -> dict[bytes, Holder]:
        # Not `splitlines`, which would also end a comment at a form feed or the like.
        lines = re.split(r"\r\n|\r|\n", decode(str(self.file), content))
        entries = {
            f"{self.file}, line {number}": line.strip()
            for number, line in enumerate(lines, 1)
            if line.strip() and not line.lstrip().startswith("#")
        }
        if self._variable:
            entries["EVENHAND_TOKEN"] = self._variable
        holders: dict[bytes, Holder] = {}
        for place, entry in entries.items():
            try:
                token, holder = _parse(entry)
                if holders.setdefault(_digest(f"Bearer {token}"), holder) != holder:
                    message = "the token is given twice, with other names or rights; keep one"
                    raise InputError(message)
            except InputError as error:
                raise InputError(f"{place}: {error}") from None
        return holders


def _parse(entry: str) -> tuple[str, Holder]:
    found = _ENTRY.fullmatch(entry)
    if not found or _DECORATION.fullmatch(found["token"]):
        raise InputError(f"{_FORM}; a comment takes a line of its own, and starts with #")
    token, marks = found["token"], found["marks"].split(",")
    names = [mark.removeprefix("name=") for mark in marks if mark.startswith("name=")]
    is_read_only = "read-only" in marks
    # A typo such as name=wall;read-only must not give the right to write.
    if len(names) > 1 or (not is_read_only and _READ_ONLY.search("".join(names))):
        raise InputError(_FORM)
    check_token(token)
    if len(token) < SHORTEST_TOKEN:
        raise InputError(
            f"a token needs at least {SHORTEST_TOKEN} characters; `openssl rand -hex 16` makes one"
        )
    return token, Holder("".join(names), is_read_only)


def _digest(header: str | bytes) -> bytes:
    # Digests are all equally long, so comparing them does not reveal a token's length.
    return hashlib.sha256(header.encode() if isinstance(header, str) else header).digest()
