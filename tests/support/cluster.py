"""Real Redis, gateway and worker processes on loopback, for tests and benchmarks."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import evenhand as eh
from tests.support.forks import Fork
from tests.support.proxy import Proxy

EVENHAND = [sys.executable, "-m", "evenhand"]
PASSWORD = "s3cret-redis-password"


def evenhand(*arguments, **options):
    """Run the command to its end."""
    command = [*EVENHAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def url_of(port):
    return f"redis://:{PASSWORD}@127.0.0.1:{port}/0"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.03)
    return value


class Process:
    def __init__(self, command, log, ready, variables=None, forked=False, **options):
        self._command, self._log, self._ready = list(map(str, command)), log, ready
        self._forked, self._options = forked, options
        self._environment = {**os.environ, **(variables or {})}
        self.start()

    def start(self):
        self._log.touch()
        self._log_start = self._log.stat().st_size
        if self._forked:
            self.process = Fork(self._command[len(EVENHAND) :], self._log, self._environment)
            return self
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command,
                stdout=log,
                stderr=log,
                stdin=subprocess.DEVNULL,
                env=self._environment,
                **self._options,
            )
        return self

    def ready(self):
        def is_ready():
            assert self.process.poll() is None, self.log
            return self._ready.encode() in self._log.read_bytes()[self._log_start :]

        eventually(is_ready)
        return self

    @property
    def log(self):
        return self._log.read_text()

    @property
    def records(self):
        return [json.loads(line) for line in self.log.splitlines()]

    @contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def stop(self, number=signal.SIGKILL):
        self.process.send_signal(number)
        return self.process.wait(60)


class Gateway(Process):
    address: str

    @property
    def port(self):
        return int(self.address.rpartition(":")[2])

    def client(self, **options):
        return eh.Client(self.address, **options)


def scrape(port):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=10) as response:
        return response.read().decode()


class Cluster:
    """In the tests, but not in benchmarks, gateways and workers are forks, which start at once.

    A test of what a process imports, or of how it exits, asks for a `fresh` interpreter.
    """

    def __init__(self, *redis_flags, program=None):
        self._program = program or shutil.which("redis-server") or shutil.which("valkey-server")
        assert self._program, "the tests need redis-server; `make test` installs it"
        self._forks = os.getenv("EVENHAND_TEST_FORKS") == "1"
        self.folder, self._processes = Path(tempfile.mkdtemp(prefix="evenhand-test-")), []
        self._redis_flags, self._proxy = redis_flags, None
        self.redis, self.port = self._start_redis()
        self.url = url_of(self.port)

    def _start_redis(self):
        port = free_port()
        (folder := self.folder / f"redis-{port}").mkdir()
        flags = f"--bind 127.0.0.1 --port {port} --appendonly yes --appendfsync always"
        flags += f" --requirepass {PASSWORD} --masterauth {PASSWORD} --repl-diskless-sync-delay 0"
        command = [self._program, *flags.split(), "--dir", folder, "--save", "", *self._redis_flags]
        return self.spawn(command, "Ready to accept").ready(), port

    def behind_proxy(self):
        """Gateways and workers that start from now on reach Redis through the proxy returned."""
        self._proxy = Proxy(self.port)
        self.url = url_of(self._proxy.port)
        return self._proxy

    def fail_over(self):
        """A new primary takes over behind the proxy. Returns the old one, now its replica."""
        old, primary = self.redis, self.connect()
        self.redis, self.port = self._start_redis()
        replica = self.connect()
        replica.replicaof("127.0.0.1", self._proxy.target)
        eventually(lambda: primary.info().get("slave0", {}).get("state") == "online")
        eventually(lambda: replica.info()["master_link_status"] == "up")
        eventually(
            lambda: (
                not any(replica.info()[f"aof_rewrite_{s}"] for s in ("in_progress", "scheduled"))
            )
        )
        primary.execute_command("FAILOVER")
        eventually(lambda: replica.info()["role"] == "master")
        self._proxy.target = self.port
        return old

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self._processes):
            with suppress(ProcessLookupError):
                process.stop()
        if self._proxy:
            self._proxy.__exit__()
        shutil.rmtree(self.folder, ignore_errors=True)

    def spawn(self, command, ready, variables=None, kind=Process, forked=False):
        log = self.folder / f"{len(self._processes)}.log"
        self._processes.append(kind(command, log, ready, variables, forked))
        return self._processes[-1]

    def gateway(self, *flags, variables=None, fresh=False, **limits):
        address = f"127.0.0.1:{free_port()}"
        command = [*EVENHAND, "serve", "--workers", "0", "--listen", address, *flags]
        command += [f"--limit={name}={value}" for name, value in limits.items()]
        variables = {"EVENHAND_REDIS": self.url, **(variables or {})}
        gateway = self.spawn(
            command, "Gateway listening", variables, Gateway, self._forks and not fresh
        )
        gateway.address = address
        return gateway.ready()

    def worker(self, *flags, lease=20, variables=None, fresh=False):
        """Starts it; `ready` waits for it."""
        command = [*EVENHAND, "worker", "--lease", lease, *flags]
        variables = {"EVENHAND_REDIS": self.url, **(variables or {})}
        return self.spawn(command, "ready on", variables, forked=self._forks and not fresh)

    def forwarder(self, gateway, *flags, variables=None, ready="Forwarding from"):
        command = [*EVENHAND, "forward", "--server", gateway.address, *flags]
        variables = {"EVENHAND_FORWARD_STATE": str(self.folder / "state.json"), **(variables or {})}
        return self.spawn(command, ready, variables, forked=self._forks).ready()

    def connect(self):
        import redis

        return redis.Redis.from_url(url_of(self.port))
