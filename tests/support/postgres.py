"""A real PostgreSQL and a real PgBouncer on loopback, for tests and benchmarks."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from tests.support.cluster import Process, eventually, free_port
from tests.support.tools import tool

PASSWORD = "s3cret-postgres-password"


def program(name):
    """Debian keeps the server's programs off PATH."""
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return str(found[-1]) if found else tool(name)


def unprivileged_folder():
    """A new folder, and the words that run a program as its owner. Neither server runs as root."""
    folder = Path(tempfile.mkdtemp(prefix="evenhand-postgres-"))
    if os.geteuid() != 0:
        return folder, []
    shutil.chown(folder, "nobody")
    # Popen's own `user` would fork, which gRPC's threads can crash.
    return folder, ["setpriv", "--reuid=nobody"]


class Postgres(Process):
    def __init__(self, *flags):
        initdb, self.port = program("initdb"), free_port()
        self.folder, as_user = unprivileged_folder()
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

    def new_database(self, encoding="UTF8"):
        """The URL of an empty database."""
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}'")
        return self.url(name)

    @contextmanager
    def frozen(self):
        """All of its processes, so that the connections that are open go silent too."""
        with super().frozen():
            children = self._children_once_stopped()
            try:
                _signal(children, signal.SIGSTOP)
                yield
            finally:
                _signal(children, signal.SIGCONT)

    def kill(self):
        """All of its processes at once, as a power cut would."""
        self.process.send_signal(signal.SIGSTOP)
        children = self._children_once_stopped()
        _signal(children, signal.SIGKILL)
        self.stop()
        psutil.wait_procs(children, timeout=2)

    def _children_once_stopped(self):
        """A signal takes a moment to land, and a backend started in that moment would be missed."""
        server = psutil.Process(self.process.pid)
        eventually(lambda: server.status() == psutil.STATUS_STOPPED)
        return server.children()


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


class PgBouncer(Process):
    """In transaction mode. It wipes a session after each transaction, so no state lasts by luck."""

    def __init__(self, postgres):
        bouncer = shutil.which("pgbouncer", path="/usr/sbin") or tool("pgbouncer")
        self._postgres, self.port = postgres, free_port()
        self.folder, as_user = unprivileged_folder()
        (users := self.folder / "users").write_text(f'"evenhand" "{PASSWORD}"\n')
        lines = [
            "[databases]",
            f"* = host=127.0.0.1 port={postgres.port}",
            "[pgbouncer]",
            "listen_addr = 127.0.0.1",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            "auth_type = scram-sha-256",
            f"auth_file = {users}",
            "pool_mode = transaction",
            "default_pool_size = 2",
            "server_reset_query_always = 1",
        ]
        (settings := self.folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        super().__init__([*as_user, bouncer, settings], self.folder / "log", "process up")
        self.ready()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def new_database(self, encoding="UTF8"):
        direct = self._postgres.new_database(encoding)
        return direct.replace(f":{self._postgres.port}/", f":{self.port}/")
