"""Saves every reply in SQLite as soon as it arrives."""

import json
import sqlite3
import threading
from dataclasses import asdict
from pathlib import Path

from evenhand._core.errors import InputError
from evenhand._judges.prompt.verdicts import Reply

FORMAT_VERSION = 1


class ReplyCache:
    """Safe across threads and processes. It stores no prompts and no API keys."""

    def __init__(self, folder: Path) -> None:
        self._path, self._lock = folder / "replies.sqlite", threading.Lock()
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._db = sqlite3.connect(
                self._path, 60, isolation_level=None, check_same_thread=False
            )
            if self._db.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                raise InputError(f"a newer Evenhand wrote {self._path}; upgrade to use it")
            self._db.executescript(
                f"PRAGMA journal_mode = WAL; PRAGMA user_version = {FORMAT_VERSION};"
                "CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL);"
                "CREATE TABLE IF NOT EXISTS refusals (key TEXT PRIMARY KEY, why TEXT NOT NULL)"
            )
        except (OSError, sqlite3.Error) as error:
            raise self._unusable(error) from None

    def get(self, key: str) -> Reply | None:
        rows = self._execute("SELECT reply FROM replies WHERE key = ?", key)
        return Reply(**json.loads(rows[0][0])) if rows else None

    def put(self, key: str, reply: Reply) -> None:
        self._execute(
            "INSERT OR REPLACE INTO replies VALUES (?, ?)", key, json.dumps(asdict(reply))
        )

    def has_replies(self, fingerprint: str) -> bool:
        """Whether the judge with this fingerprint has ever answered."""
        statement = "SELECT key FROM replies WHERE key GLOB ? LIMIT 1"
        return bool(self._execute(statement, f"{fingerprint}:*"))

    def refusal(self, key: str) -> str | None:
        """The error with which the endpoint last refused this call, or None."""
        rows = self._execute("SELECT why FROM refusals WHERE key = ?", key)
        return rows[0][0] if rows else None

    def put_refusal(self, key: str, why: str) -> None:
        self._execute("INSERT OR REPLACE INTO refusals VALUES (?, ?)", key, why)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _execute(self, statement: str, *values: str) -> list[tuple[str]]:
        try:
            with self._lock:
                return self._db.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self._unusable(error) from None

    def _unusable(self, error: Exception) -> InputError:
        return InputError(
            f"the cache {self._path} cannot be used ({error}); choose another --cache-dir"
        )
