"""Reads the manual's pages, and follows one as a reader would.

A page's `bash` and `python` blocks run in order, in one folder that starts with a copy of
`examples/` and `monitoring/`. Exported variables and `cd` carry over. A comment on the line before
a block changes what is done with it:

    <!-- test: exits 3 -->                   It ends with this code, at its last line.
    <!-- test: runs until "Some text" -->    It keeps running. The page goes on once it prints that.
    <!-- test: saved as FILE -->             It is written to that file.
    <!-- test: output -->                    It is what the block before printed; ... is any text.
    <!-- test: run by FILE::TEST -->         That test runs it, as it installs or builds something.

Each port of 127.0.0.1 becomes a free one. On a page that starts no `evenhand serve`, 50051 is the
tests' shared service.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support import ROOT
from tests.support.cluster import Process, free_port
from tests.support.forks import forked_command
from tests.support.tools import tool

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
GATEWAY_PORT = "50051"
RUNNABLE = ("bash", "python")
_BLOCK = re.compile(
    r"^(?: *<!-- test: (?P<mark>[^\n]*?) -->\n)?"
    r" *```(?P<language>\w*)\n(?P<code>.*?)^ *```$",
    re.S | re.M,
)
_SAVE_STATE = (
    "import json, os, sys; json.dump([os.getcwd(), dict(os.environ)], open(sys.argv[1], 'w'))"
)


@dataclass
class Block:
    language: str
    code: str
    mark: str

    def marked(self, words):
        """What follows these words in its comment, or None if the comment says something else."""
        return self.mark.removeprefix(words).strip(' "') if self.mark.startswith(words) else None


def blocks_of(page):
    return [
        Block(found["language"], textwrap.dedent(found["code"]), found["mark"] or "")
        for found in _BLOCK.finditer(page.read_text())
    ]


def prose_of(page):
    return _BLOCK.sub("", page.read_text())


def anchors_of(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w\- ]", "", each).strip().lower().replace(" ", "-") for each in headings}


class Reader(ExitStack):
    """Someone at a terminal in an empty folder, who types each block."""

    def __init__(self, folder, gateway_port=None):
        super().__init__()
        self._notes, self._folder, self._printed = folder / "notes", folder / "work", ""
        self._notes.mkdir()
        self._ports = defaultdict(free_port, {GATEWAY_PORT: gateway_port or free_port()})
        for name in ("examples", "monitoring"):
            shutil.copytree(ROOT / name, self._folder / name)
        for path in [*self._folder.rglob("*.toml"), *self._folder.rglob("*.yml")]:
            path.write_text(self._on_free_ports(path.read_text()))
        self._forked = self.enter_context(forked_command())
        if not shutil.which("redis-server"):  # The pages say that Valkey will do as well.
            (self._notes / "redis-server").symlink_to(tool("valkey-server"))
        self._variables = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}:{self._notes}",
            "EVENHAND_LISTEN": f"127.0.0.1:{self._ports[GATEWAY_PORT]}",
            "COLUMNS": "100",
        }

    def follow(self, block):
        code = self._on_free_ports(block.code)
        if name := block.marked("saved as"):
            (self._folder / name).write_text(code)
        elif block.mark == "output":
            parts = (" ".join(part.split()) for part in code.split("..."))
            pattern = ".*".join(map(re.escape, parts))
            assert re.search(pattern, " ".join(self._printed.split())), self._printed
        elif ready := block.marked("runs until"):
            self._start(_command(block.language, code), self._on_free_ports(ready))
        elif block.language in RUNNABLE and not block.marked("run by"):
            self._run(block.language, code, int(block.marked("exits") or 0))

    def _on_free_ports(self, text):
        address = r"(127\.0\.0\.1:|localhost:)(\d+)"
        return re.sub(address, lambda found: f"{found[1]}{self._ports[found[2]]}", text)

    def _run(self, language, code, exit_code):
        state = self._notes / "state.json"
        if language == "bash":
            # Only the last line may end with another code than 0.
            *first, last = code.replace("\\\n", " ").splitlines()
            lines = [*first, "set +e", last] if exit_code else [code]
            save = f'python -S -c "{_SAVE_STATE}" {state}'
            header = f'evenhand() {{ {self._forked} "$@"; }}'
            code = "\n".join([header, *lines, "_code=$?", save, "exit $_code"])
        state.unlink(missing_ok=True)
        done = subprocess.run(
            _command(language, code),
            cwd=self._folder,
            env=self._variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=200,
        )
        self._printed = done.stdout
        assert done.returncode == exit_code, f"{code}\n{done.stdout}"
        if language == "bash":
            assert state.exists(), f"it stopped before its last line:\n{code}\n{done.stdout}"
            folder, self._variables = json.loads(state.read_text())
            self._folder = Path(folder)

    def _start(self, command, ready):
        log = self._notes / f"{len(list(self._notes.iterdir()))}.log"
        started = Process(
            command, log, ready, self._variables, cwd=self._folder, start_new_session=True
        )
        self.callback(_end_with_its_children, started.process)
        self._printed = started.ready().log


def _command(language, code):
    is_python = language == "python"
    return [sys.executable, "-c", code] if is_python else ["bash", "-eo", "pipefail", "-c", code]


def _end_with_its_children(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
