"""Evenhand as users install it, away from the checkout."""

import os
import re
import signal
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.support import ROOT
from tests.support.cluster import free_port

pytestmark = pytest.mark.slow

VOTES = ROOT / "examples" / "votes.csv"
PIP = [sys.executable, "-m", "pip"]


def run(*command, cwd="/", **options):
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, **options)


def succeed(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, *requirements):
    """A new environment's bin folder."""
    venv.create(folder, symlinks=True)
    succeed(*PIP, "--python", folder / "bin" / "python", "install", "--no-compile", *requirements)
    return folder / "bin"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    succeed(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_without_extras_there_is_no_torch_or_redis_and_a_job_still_runs(wheel, service, tmp_path):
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


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_fits_locally_and_through_serve(source, wheel, cluster, tmp_path):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    programs = install(
        tmp_path / "env", "--no-deps", wheel if source == "wheel" else f"git+{ROOT.as_uri()}"
    )
    # It borrows this environment's dependencies, as torch is too large to fetch again.
    packages = next((tmp_path / "env").glob("lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert str(packages) in succeed(programs / "python", "-c", "import evenhand; print(evenhand)")
    assert (packages / "evenhand" / "py.typed").exists()

    address = f"127.0.0.1:{free_port()}"
    command = [programs / "evenhand", "serve", "--listen", address, "--data-dir", tmp_path / "data"]
    serve = cluster.spawn(command, "Gateway listening").ready()
    local = succeed(programs / "evenhand", "fit", VOTES)
    assert succeed(programs / "evenhand", "fit", VOTES, "--server", address) == local
    assert serve.stop(signal.SIGINT) == 0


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
