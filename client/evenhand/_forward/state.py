"""The file that says how far each destination has come.

    {"evenhand_forward": 1,                 the format's version
     "server": "HOST:PORT",                 whose cursors these are
     "destinations": {"slack-HASH": {"job": CURSOR, "board": CURSOR}}}

FILE.lock keeps a second forwarder out, and FILE.draft is the next version while it is written.
"""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from platformdirs import user_state_path

from evenhand._core.errors import EvenhandError, InputError
from evenhand._core.text import quoted

MARK, VERSION = "evenhand_forward", 1


class State:
    def __init__(self, path: Path, server: str) -> None:
        self.path, self._server = path, server
        self.cursors = _read(path, server) if path.exists() else {}

    def cursor(self, destination: str, origin: str) -> str:
        """Empty where none is saved, which to a gateway means the present."""
        return self.cursors.get(destination, {}).get(origin, "")

    def move(self, destination: str, origin: str, cursor: str) -> None:
        """The cursor is on the disk when this returns."""
        if cursor == self.cursor(destination, origin):
            return
        self.cursors.setdefault(destination, {})[origin] = cursor
        document = {MARK: VERSION, "server": self._server, "destinations": self.cursors}
        try:
            _write(self.path, json.dumps(document, indent=2) + "\n")
        except OSError as error:
            message = f"the state file {self.path} cannot be written: {error.strerror}"
            raise EvenhandError(message) from None


@contextmanager
def open_state(path: Path | None, server: str) -> Iterator[State]:
    """Holds the file's lock until the block ends, or the process does."""
    if path and path.parts and path.parts[0].lower() in ("http:", "https:"):
        raise InputError("--state takes a file, not a URL")
    path = (path or user_state_path("evenhand", appauthor=False) / "forward.json").resolve()
    with ExitStack() as stack:
        try:
            if path.exists() and not path.is_file():
                raise InputError(f"--state is {path}, which is not a file; name one")
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(f"{path}.lock", timeout=0))
            state = State(path, server)
        except Timeout:
            raise InputError(
                f"another forwarder is using {path}; stop it, or give this one its own --state"
            ) from None
        except OSError as error:
            raise InputError(
                f"the state file {path} cannot be opened: {error.strerror}; choose one with --state"
            ) from None
        yield state


def damaged(path: Path) -> InputError:
    return InputError(
        f"{path} is damaged, or is not a forwarder's state; restore it, or give another --state "
        "to start at the present"
    )


def _read(path: Path, server: str) -> dict[str, dict[str, str]]:
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        raise damaged(path) from None
    match document:
        case {"evenhand_forward": int(version)} if version > VERSION:
            raise InputError(f"{path} was written by a newer Evenhand; upgrade this one")
        case {"evenhand_forward": 1, "server": str(saved), "destinations": dict(cursors)} if all(
            map(_are_cursors, cursors.values())
        ):
            if saved != server:
                raise InputError(
                    f"{path} follows the service at {quoted(saved)}, not {quoted(server)}; give "
                    'another --state or, if the service has only moved, edit "server" in the file'
                )
            return cursors
    raise damaged(path)


def _are_cursors(entry: Any) -> bool:
    return (
        isinstance(entry, dict)
        and bool(entry)
        and entry.keys() <= {"job", "board"}
        and all(isinstance(each, str) and each and each.isascii() for each in entry.values())
    )


def _write(path: Path, text: str) -> None:
    draft = Path(f"{path}.draft")
    with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    if os.name == "posix":  # The rename is durable only once its folder is.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
