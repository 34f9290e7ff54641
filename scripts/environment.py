"""Makes one of the Makefile's virtual environments, unless it is there and its Python is right.

Usage: environment.py FOLDER [PYTHON]. Without PYTHON, an environment that works is kept.
This runs before anything checks the version, so it keeps to what Python 3.6 can read.
"""

import json
import os
import shutil
import subprocess
import sys

PROBE = """
import json, os, platform, sys, sysconfig
print(json.dumps({
    "version": sys.version_info[:2],
    "program": os.path.realpath(getattr(sys, "_base_executable", sys.executable)),
    "system": sys.platform,
    "machine": platform.machine(),
    "musl": "musl" in (sysconfig.get_config_var("HOST_GNU_TYPE") or ""),
}))
"""
ELSEWHERE = (
    "Use `docker compose up`, or `pip install '.[judge]'` for a client that fits with --server."
)


def describe(python, first=""):
    """What the interpreter says of itself, or None if it does not run."""
    try:
        printed = subprocess.check_output([python, "-c", first + PROBE], stderr=subprocess.DEVNULL)
        return json.loads(printed)
    except (OSError, ValueError, subprocess.CalledProcessError):
        return None


def maker(folder):
    # pip is missing when making it was cut short, or the system's Python has since been upgraded.
    return describe(os.path.join(folder, "bin", "python"), "import pip")


def obstacle(python):
    """Why Evenhand or the torch of constraints.txt cannot be installed for it, if so."""
    if not [3, 11] <= python["version"] <= [3, 14]:
        return (
            "{} is Python {}.{}, and this needs 3.11 to 3.14. ".format(
                python["program"], *python["version"]
            )
            + "Name another, as in `make demo PYTHON=python3.13`."
        )
    if (python["system"], python["machine"]) == ("darwin", "x86_64"):
        return (
            "torch has no wheel for Intel Macs. On Apple silicon, name an arm64 Python with "
            "PYTHON=. " + ELSEWHERE
        )
    if python["musl"]:
        return "torch has no wheel for musl systems such as Alpine. " + ELSEWHERE
    return None


def for_evenhand(folder, named):
    for python in () if named else (maker(folder), maker(".venv")):
        if python and not obstacle(python):
            return python
    python = describe(named or "python3")
    if python is None:
        sys.exit(f"{named or 'python3'} does not run. Name a Python 3.11 to 3.14 with PYTHON=.")
    if obstacle(python):
        sys.exit(obstacle(python))
    return python


def for_generator(folder, named):
    """The stubs come out the same from any Python that the pinned grpcio-tools has a wheel for."""

    def candidates():
        yield maker(folder)
        yield maker(".venv")
        yield from map(describe, (named, "python3", "python3.13", "python3.12", "python3.11"))

    for python in candidates():
        if python and [3, 11] <= python["version"] <= [3, 13]:
            return python
    sys.exit(
        "The stub generator needs Python 3.11, 3.12 or 3.13. Put python3.13 on PATH beside your "
        "own, as `uv python install 3.13` does. `make demo` and `make quick` work without it."
    )


def main(folder, named=""):
    python = (for_generator if folder == ".venv-protos" else for_evenhand)(folder, named)
    if python == maker(folder):
        return
    if os.path.exists(os.path.join(folder, "pyvenv.cfg")):
        print(f"Making {folder} again, with {python['program']}.", flush=True)
        shutil.rmtree(folder)
    sys.exit(subprocess.call([python["program"], "-m", "venv", folder]))


if __name__ == "__main__":
    main(*sys.argv[1:])
