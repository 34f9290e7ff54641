"""Evenhand as users install it, away from the checkout."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.cluster import free_port
from tests.support.manual import blocks_of

pytestmark = pytest.mark.slow

VOTES = ROOT / "examples" / "votes.csv"
PIP = [sys.executable, "-m", "pip"]


@pytest.fixture(autouse=True)
def _away_from_the_checkout(monkeypatch):
    for name in ("PYTHONPATH", "PYTHON", "MAKEFLAGS", "PYTEST_ADDOPTS"):
        monkeypatch.delenv(name, raising=False)


def run(*command, cwd="/", **options):
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, **options)


def succeed(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def lend_dependencies(environment):
    """Lets it use this environment's packages but Evenhand, as torch is too large to fetch again.

    They stay outside it, where its pip cannot change them.
    """
    lent = environment.with_name("lent")
    lent.mkdir()
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if "evenhand" not in package.name:
            (lent / package.name).symlink_to(package)
    packages = next(environment.glob("lib/*/site-packages"))
    (packages / "lent.pth").write_text(str(lent))
    return packages


def install(folder, *requirements):
    """Installs them in that environment, from the checkout's root, and returns its bin folder."""
    python = folder / "bin" / "python"
    succeed(*PIP, "--python", python, "install", "--no-compile", *requirements, cwd=ROOT)
    return folder / "bin"


def readme_blocks_run_by(test):
    mark = f"run by tests/project/test_installs.py::{test.__name__}"
    return [block.code for block in blocks_of(ROOT / "README.md") if block.mark == mark]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    succeed(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_without_extras_there_is_no_torch_or_redis_and_a_job_still_runs(wheel, service, tmp_path):
    venv.create(tmp_path, symlinks=True)
    programs = install(tmp_path, wheel)
    for module in ("torch", "redis"):
        assert "ModuleNotFoundError" in run(programs / "python", "-c", f"import {module}").stderr
    report = tmp_path / "report.html"
    assert "sharp" in succeed(
        programs / "evenhand", "fit", VOTES, "--server", service.address, "--report", report
    )
    assert "wordy" in report.read_text()
    for arguments, extra in (
        (["fit", VOTES], "worker"),
        (["serve", "--workers", "0"], "server"),
        (["forward"], "forward"),
    ):
        done = run(programs / "evenhand", *arguments)
        assert (done.returncode, f"pip install '.[{extra}]'" in done.stderr) == (2, True)


@pytest.mark.parametrize("source", ["folder", "wheel", "git"])
def test_installed_it_fits_and_gates(source, wheel, cluster, tmp_path):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    (line,) = readme_blocks_run_by(test_installed_it_fits_and_gates)
    *words, requirement = shlex.split(line)
    assert words == ["pip", "install"]
    extras = requirement.removeprefix(".")
    git_url = f"git+file://localhost{ROOT}"  # Older versions of pip refuse a URL with no host.
    elsewhere = {"wheel": f"{wheel}{extras}", "git": f"evenhand{extras} @ {git_url}"}
    venv.create(tmp_path / "env", symlinks=True)
    packages = lend_dependencies(tmp_path / "env")
    programs = install(tmp_path / "env", elsewhere.get(source, requirement))
    assert str(packages) in succeed(programs / "python", "-c", "import evenhand; print(evenhand)")
    assert (packages / "evenhand" / "py.typed").exists()

    local = succeed(programs / "evenhand", "fit", VOTES)
    assert "'sharp' is clearly the best" in local
    gate = ["gate", VOTES, "--candidate", "sharp", "--baseline", "steady"]
    assert succeed(programs / "evenhand", *gate).startswith("PASS")
    if source == "folder":  # pip builds the same wheel from it.
        return

    address = f"127.0.0.1:{free_port()}"
    command = [programs / "evenhand", "serve", "--listen", address, "--data-dir", tmp_path / "data"]
    serve = cluster.spawn(command, "Gateway listening").ready()
    assert succeed(programs / "evenhand", "fit", VOTES, "--server", address) == local
    assert serve.stop(signal.SIGINT) == 0


def test_make_demo_and_make_test_work_in_a_fresh_copy(tmp_path):
    commands, shown = readme_blocks_run_by(test_make_demo_and_make_test_work_in_a_fresh_copy)
    demo, test = (shlex.split(line, comments=True) for line in commands.splitlines())
    copy = tmp_path / "copy"
    for name in ("client", "server", "examples", "scripts"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("Makefile", "pyproject.toml", "constraints.txt", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    succeed("make", ".venv/pyvenv.cfg", f"PYTHON={sys.executable}", cwd=copy)
    lend_dependencies(copy / ".venv")

    printed = " ".join(succeed(*demo, cwd=copy).split())
    for part in shown.split("..."):
        assert " ".join(part.split()) in printed

    # The suite cannot hold itself, so one test stands in for it. Lint is only planned, since the
    # `make test` that runs this has just done it.
    (copy / "tests").mkdir()
    (copy / "tests" / "test_one.py").write_text(
        f"import evenhand\ndef test_one(): assert evenhand.__file__.startswith({str(copy)!r})"
    )
    launcher = copy / ".venv" / "bin" / "pytest"  # A lent package brings no program.
    launcher.write_text('#!/bin/sh\nexec .venv/bin/python -m pytest "$@"')
    launcher.chmod(0o755)
    planned = succeed(*test, "--dry-run", cwd=copy)
    assert re.search(r"\.\[dev\].*ruff check.*mypy.*pytest", planned, re.S)
    without_lint = ["--old-file=lint", "--old-file=.venv-protos/pyvenv.cfg"]
    assert "1 passed" in succeed(*test, *without_lint, cwd=copy)


def test_the_clients_tests_pass_on_the_oldest_grpcio_and_protobuf(tmp_path):
    oldest = dict(
        re.findall(r'"(grpcio[\w-]*|protobuf)>=([\d.]+)"', (ROOT / "pyproject.toml").read_text())
    )
    succeed(
        *PIP, "install", "--target", tmp_path, *(f"{name}=={at}" for name, at in oldest.items())
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    versions = "import grpc, google.protobuf as p; print(grpc.__version__, p.__version__)"
    assert succeed(sys.executable, "-c", versions, env=environment).split() == [
        oldest["grpcio"],
        oldest["protobuf"],
    ]
    tests = [
        "tests/gateway/test_contract.py",
        "tests/api/test_inputs.py",
        "tests/cli/test_command_line.py::test_audit_and_arbitrate",
    ]
    succeed(
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-k",
        "not alpacaeval",
        *tests,
        cwd=ROOT,
        env=environment,
    )
