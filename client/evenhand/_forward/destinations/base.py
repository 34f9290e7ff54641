"""What all destinations share. A URL can be a secret, so no message here repeats one."""

import hashlib
import re
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import httpx2

from evenhand._core.errors import InputError
from evenhand._forward.notices import Notice


class Post(NamedTuple):
    headers: dict[str, str]
    body: bytes


class NotDeliveredError(Exception):
    """One try failed. `retry_after` is the wait that the destination asked for, in seconds."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Destination(ABC):
    # Its flag without the dashes, and its name in the log.
    name: ClassVar[str]

    def __init__(self, url: str) -> None:
        url = url.strip()
        try:
            self.url = httpx2.URL(url)
            is_valid = self.url.scheme in ("http", "https")
            is_valid &= bool(re.fullmatch(rb"[\w.:-]+", self.url.raw_host))
            is_valid &= 0 <= (self.url.port or 0) < 1 << 16 and len(url.split()) == 1
        except (httpx2.InvalidURL, ValueError):
            is_valid = False
        if not is_valid:
            raise InputError(f"--{self.name} must be one URL that starts with https:// or http://")

    @property
    def key(self) -> str:
        """Identifies it in the state file."""
        return f"{self.name}-{hashlib.sha256(str(self.url).encode()).hexdigest()[:32]}"

    @abstractmethod
    def post(self, notice: Notice) -> Post:
        """The request for one try."""

    def check_answer(self, content_type: str, body: bytes) -> str | None:
        """Reads a 2xx answer. Returns any warning in it, or raises `NotDeliveredError`."""
        return None
