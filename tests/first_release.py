"""The first release's code, from git's history, for tests and benchmarks."""

import os
import subprocess
from pathlib import Path

COMMIT = "76fb07b"


def unpack_first_release(folder):
    """Returns the variables under which a new Python process runs it."""
    command = ["git", "-C", Path(__file__).parent.parent, "archive", COMMIT, "client", "server"]
    archive = subprocess.run(command, capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return {"PYTHONPATH": f"{folder / 'client'}{os.pathsep}{folder / 'server'}"}
