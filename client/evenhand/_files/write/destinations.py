"""Writes a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from evenhand._core.errors import InputError


def check_destination(path: str | PathLike[str]) -> Path:
    destination = Path(path)
    if destination.is_dir():
        raise InputError(f"{destination} is a folder; name a file in it")
    if destination.is_socket() or destination.is_block_device():
        raise InputError(f"{destination} is a socket or a disk; name a file")
    if not (_is_stream(destination) or os.access(destination.parent, os.W_OK)):
        raise InputError(f"{destination} cannot be written; its folder is missing or read-only")
    return destination


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[Path]:
    """Yields a temporary path to write to, which then replaces the file and keeps its mode.

    If the destination is a pipe or a terminal, the bytes are written to it instead.
    """
    destination = check_destination(path)
    open_draft = _stream_draft if _is_stream(destination) else _file_draft
    try:
        with open_draft(destination) as draft:
            yield draft
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}") from None


def _is_stream(path: Path) -> bool:
    return path.is_fifo() or path.is_char_device()


@contextmanager
def _stream_draft(stream: Path) -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        draft = Path(folder) / "draft"
        yield draft
        stream.write_bytes(draft.read_bytes())


@contextmanager
def _file_draft(file: Path) -> Iterator[Path]:
    file = file.resolve()
    draft = file.with_name(f".{secrets.token_hex(6)}.draft")
    earlier = file.stat() if file.exists() else None
    try:
        # Until it has the earlier file's mode, nobody else may read it.
        draft.touch(0o600 if earlier else 0o666)
        yield draft
        if earlier:
            with suppress(PermissionError):
                os.chown(draft, earlier.st_uid, earlier.st_gid)
            shutil.copymode(file, draft)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
