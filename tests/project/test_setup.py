"""The Makefile and its scripts, in a copy, with stand-ins for the system's programs."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import ROOT

PYTHON = os.path.realpath(sys._base_executable)


class Machine:
    """A checkout's set-up files, and a PATH that holds only what a test puts there."""

    def __init__(self, folder):
        self.folder, self.bin = folder, folder / "bin"
        self.bin.mkdir()
        shutil.copytree(ROOT / "scripts", folder / "scripts")
        for name in ("Makefile", "pyproject.toml", "constraints.txt"):
            shutil.copy(ROOT / name, folder)
        for name in ("bash", "cp", "env", "make", "touch"):
            (self.bin / name).symlink_to(shutil.which(name))
        self.program("id", "echo 0")

    def program(self, name, script):
        (self.bin / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / name).chmod(0o755)

    def server(self, name, version):
        self.program(name, f"echo 'Redis server v={version} sha=00000000:0 bits=64'")

    def apt(self, candidate, installs):
        self.server("packaged", installs)
        self.program("apt-cache", f"echo '  Installed: (none)'; echo '  Candidate: {candidate}'")
        self.program("apt-get", '[ "$1" = update ] || cp bin/packaged bin/redis-server')

    def python(self, name, version=(3, 12), **unusual):
        """One that runs scripts for real, but describes itself as told."""
        usual = {"program": name, "system": "linux", "machine": "x86_64", "musl": False}
        description = json.dumps(usual | {"version": version} | unusual)
        self.program(
            name, f"""if [ "$1" = -c ]; then echo '{description}'; else '{PYTHON}' "$@"; fi"""
        )

    def make(self, *arguments):
        options = {"cwd": self.folder, "env": {"PATH": str(self.bin)}}
        return subprocess.run(["make", *arguments], capture_output=True, text=True, **options)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.mark.parametrize(
    ("servers", "complaint"),
    [
        ({"redis-server": "7.0.15"}, None),
        ({"redis-server": "10.0.0"}, None),
        ({"valkey-server": "9.1.0"}, None),
        ({"redis-server": "6.0.16"}, "redis-server is version 6.0.16"),
        ({"redis-server": "6.2.7", "valkey-server": "9.1.0"}, "redis-server is version 6.2.7"),
        ({"redis-server": ""}, "does not tell its version"),
        ({}, "Neither redis-server nor valkey-server"),
    ],
)
def test_the_redis_that_would_be_used_must_be_7_or_later(machine, servers, complaint):
    for name, version in servers.items():
        machine.server(name, version)
    done = machine.make("redis")
    assert done.returncode == (2 if complaint else 0), done.stderr
    if complaint:
        assert complaint in done.stderr
        assert "put it first on PATH" in done.stderr


@pytest.mark.parametrize(
    ("candidate", "installs", "complaint", "installed"),
    [
        ("5:7.0.15-1build2", "7.0.15", "", True),
        ("5:6.0.16-1ubuntu1", "6.0.16", "apt has only Redis 6.0.16", False),
        ("(none)", "", "apt has no redis-server", False),
        ("5:7.0.15-1", "6.0.16", "is version 6.0.16", True),
    ],
)
def test_apt_installs_only_a_redis_that_will_do(machine, candidate, installs, complaint, installed):
    machine.apt(candidate, installs)
    done = machine.make("redis")
    assert done.returncode == (2 if complaint else 0), done.stderr
    assert complaint in done.stderr
    assert (machine.bin / "redis-server").exists() == installed


@pytest.mark.parametrize("target", ["demo", "test"])
@pytest.mark.parametrize(
    ("python", "remedy"),
    [
        ({"version": (3, 10)}, "PYTHON=python3.13"),
        ({"version": (3, 15)}, "PYTHON=python3.13"),
        ({"system": "darwin"}, "arm64 Python"),
        ({"musl": True}, "docker compose up"),
    ],
)
def test_where_torch_cannot_be_installed_make_says_so_first(machine, target, python, remedy):
    machine.python("python3", **python)
    done = machine.make(target)
    assert (done.returncode, remedy in done.stderr) == (2, True), done.stderr
    assert not list(machine.folder.glob(".venv*"))


@pytest.mark.slow
def test_the_stub_generator_takes_an_older_python_than_3_14_or_asks_for_one(machine):
    machine.python("python3", (3, 14))
    done = machine.make("stubs")
    assert (done.returncode, "Put python3.13 on PATH" in done.stderr) == (2, True), done.stderr
    machine.python("python3.13", (3, 13))
    assert machine.make(".venv-protos/pyvenv.cfg").returncode == 0
    assert (machine.folder / ".venv-protos" / "bin" / "pip").exists()


@pytest.mark.slow
def test_an_environment_is_made_again_only_for_another_python_or_when_broken(machine):
    stamp = machine.folder / ".venv" / ".demo"

    def is_kept(*arguments):
        stamp.touch()
        done = machine.make(".venv/pyvenv.cfg", *arguments)
        assert done.returncode == 0, done.stderr
        return stamp.exists()

    machine.python("python3", (3, 9))
    assert machine.make(".venv/pyvenv.cfg", f"PYTHON={PYTHON}").returncode == 0
    assert is_kept()
    assert is_kept(f"PYTHON={PYTHON}")
    assert is_kept("PYTHON=.venv/bin/python")
    done = machine.make(".venv/.demo")
    assert (done.returncode, "pip install" in done.stdout) == (0, False)
    assert machine.make("demo", "PYTHON=python3").returncode == 2
    assert stamp.exists()

    machine.python("another")
    assert not is_kept("PYTHON=another")
    shutil.rmtree(next(machine.folder.glob(".venv/lib/*/site-packages/pip")))
    assert not is_kept(f"PYTHON={PYTHON}")


def test_every_runtime_dependency_but_torch_is_pinned_at_its_bound(machine, monkeypatch, capsys):
    monkeypatch.chdir(machine.folder)
    project = """
        [project]
        dependencies = ["a.b>=1.2; python_version >= '3.12'", "c[d]>=8,<9"]
        optional-dependencies = {worker = ["evenhand[server]", "torch>=2", "e>=3"], dev = ["f"]}
    """
    Path("pyproject.toml").write_text(project)
    runpy.run_path("scripts/lowest.py")
    pins = capsys.readouterr().out.splitlines()
    assert pins == ["a.b==1.2; python_version >= '3.12'", "c==8", "e==3"]
    Path("pyproject.toml").write_text(project.replace("e>=3", "e"))
    with pytest.raises(SystemExit, match="e has no lower bound"):
        runpy.run_path("scripts/lowest.py")


def test_no_container_runs_evenhand_as_pid_1():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    assert {service.get("init") for service in services.values() if "build" in service} == {True}
