"""A real PostgreSQL on loopback, for tests and benchmarks."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

from tests.support.cluster import Process, free_port
from tests.support.tools import tool

PASSWORD = "s3cret-postgres-password"


def program(name):
    """Debian keeps the server's programs off PATH."""
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return str(found[-1]) if found else tool(name)


class Postgres(Process):
    def __init__(self, *flags):
        initdb, self.port = program("initdb"), free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="evenhand-postgres-"))
        # It refuses to run as root. Popen's own `user` would fork, which gRPC's threads can crash.
        as_user = ["setpriv", "--reuid=nobody"] if os.geteuid() == 0 else []
        if as_user:
            shutil.chown(self.folder, "nobody")
        (secret := self.folder / "password").write_text(PASSWORD)
        data = self.folder / "data"
        setup = f"-U evenhand -A scram-sha-256 -E UTF8 --no-locale --no-sync --pwfile {secret}"
        subprocess.run(
            [*as_user, initdb, *setup.split(), data],
            check=True,
            capture_output=True,
            cwd=self.folder,
        )
        command = [program("postgres"), "-D", data, "-h", "127.0.0.1", "-p", self.port, "-k", ""]
        ready = "ready to accept connections"
        super().__init__([*as_user, *command, *flags], self.folder / "log", ready, cwd=self.folder)
        self.ready()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder, ignore_errors=True)

    def url(self, database):
        return f"postgresql://evenhand:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty database."""
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def kill(self):
        """All of its processes at once, as a power cut would."""
        self.process.send_signal(signal.SIGSTOP)
        children = psutil.Process(self.process.pid).children()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        self.stop()
        psutil.wait_procs(children, timeout=2)
