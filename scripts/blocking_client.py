"""Makes the blocking client from the asynchronous one. With --check, fails on drift instead."""

import subprocess
import sys
import tempfile
from pathlib import Path

import unasync

ROOT = Path(__file__).resolve().parent.parent
SOURCE, TARGET = (ROOT / "client/evenhand/_client" / name for name in ("asynchronous", "blocking"))
WRITTEN_BY_HAND = ("__init__.py", "channel.py")
CLASSES = ("Board", "Channel", "Client", "Gateway", "Job", "Retrying", "Transport")
NAMES = {f"Async{name}": name for name in CLASSES} | {
    "asynchronous": "blocking",
    "aclosing": "closing",
    "anext": "next",
    "Awaitable": "Ready",
}


def ruff(*arguments, text, path):
    command = [sys.executable, "-m", "ruff", *arguments, "--quiet", "--stdin-filename", path]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def blocking_form(source):
    with tempfile.TemporaryDirectory() as folder:
        unasync.unasync_files([str(source)], [unasync.Rule(str(SOURCE), folder, NAMES)])
        text = Path(folder, source.name).read_text()
    # What an awaitable would give is simply the value.
    text = text.replace("Ready[T]", "T").replace(" Ready,", "")
    text = f"# Generated from asynchronous/{source.name} by `make stubs`. Do not edit.\n{text}"
    path = TARGET / source.name
    return ruff(
        "format",
        text=ruff("check", "--fix-only", "--unsafe-fixes", text=text, path=path),
        path=path,
    )


for source in sorted(SOURCE.glob("*.py")):
    if source.name in WRITTEN_BY_HAND:
        continue
    target, text = TARGET / source.name, blocking_form(source)
    if "--check" not in sys.argv:
        target.write_text(text)
    elif not target.exists() or target.read_text() != text:
        sys.exit(f"{target} differs from what its source gives: run 'make stubs'.")
