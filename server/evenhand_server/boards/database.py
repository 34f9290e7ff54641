"""One SQLite or PostgreSQL database, with its faults turned into Evenhand's errors."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from platformdirs import user_data_path
from sqlalchemy import URL, Connection, exc

from evenhand._core.errors import InputError, ServiceError, UnavailableError
from evenhand._core.text import listed
from evenhand._core.wire.versions import UPGRADE_NEEDED
from evenhand_server.boards.background import within
from evenhand_server.boards.schema import VERSION

FILE_NAME = "boards.sqlite"
# The longest wait for a lock, and the longest that an idle writer may hold one.
WAIT_SECONDS = 30
CONNECTIONS = 8
# The id of the PostgreSQL advisory lock that lets one process migrate at a time.
MIGRATION_LOCK = 0x6576656E
_POSTGRES_OPTIONS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 1000 * WAIT_SECONDS,
}
# A pooler such as PgBouncer lends a session for one transaction, so nothing may outlast one: no
# prepared statement, and only SET LOCAL and transaction-level locks. In an SQL_ASCII database,
# text would be read as bytes unless the client names an encoding.
_POSTGRES_SESSION = {"prepare_threshold": None, "client_encoding": "utf8"}
_VERSIONS = sa.table("alembic_version", sa.column("version_num"))


def default_folder() -> Path:
    return Path(os.getenv("EVENHAND_DATA_DIR") or user_data_path("evenhand"))


class Database:
    """`location` is a URL or the path of an SQLite file. Opening it runs any migrations.

    Unless it is `pooled`, it holds no connection between calls, and need not be closed.
    """

    def __init__(self, location: str | os.PathLike[str], pooled: bool = False) -> None:
        url = _url(os.fspath(location))
        self._is_sqlite = url.get_backend_name() == "sqlite"
        # The URL's query can hold a password too.
        self.name = url.set(query={}).render_as_string(hide_password=True)
        options: dict[str, Any] = {"timeout": WAIT_SECONDS}
        if not self._is_sqlite:
            options = {name: n for name, n in _POSTGRES_OPTIONS.items() if name not in url.query}
            options |= _POSTGRES_SESSION
        pool: dict[str, Any] = {"poolclass": sa.NullPool}
        if pooled:
            pool = {"pool_size": CONNECTIONS, "pool_pre_ping": True}
        self._engine = sa.create_engine(url, connect_args=options, hide_parameters=True, **pool)
        # A pooler accepts a connection at once, even if the database behind it is frozen.
        if not within(WAIT_SECONDS, self._is_current):
            self._migrate()

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as sql:
                yield sql
        except (exc.DBAPIError, exc.TimeoutError) as error:
            raise self._fault(error) from None

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction that is on disk once it ends."""
        with self._transaction() as sql:
            # Another gateway may have been upgraded since this one started.
            if (found := list(sql.scalars(_VERSIONS.select()))) != [VERSION]:
                raise self._too_new(found)
            yield sql

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        with self.reading() as sql:
            if self._is_sqlite:
                # SQLite has no row locks, so the whole file is locked before anything is read.
                sql.exec_driver_sql("PRAGMA foreign_keys = ON")
                sql.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                sql.exec_driver_sql(
                    f"SET LOCAL lock_timeout = '{WAIT_SECONDS}s'; "
                    f"SET LOCAL idle_in_transaction_session_timeout = '{WAIT_SECONDS}s'"
                )
            yield sql
            sql.commit()

    def _is_current(self) -> bool:
        with self.reading() as sql:
            return self._versions(sql) == [VERSION]

    def _versions(self, sql: Connection) -> list[str]:
        has_table = sa.inspect(sql).has_table(_VERSIONS.name)
        return list(sql.scalars(_VERSIONS.select())) if has_table else []

    def _migrate(self) -> None:
        from alembic import command, config, script  # Slow to import, and seldom needed.

        setup = config.Config()
        folder = Path(__file__).with_name("migrations")
        setup.set_main_option("script_location", str(folder).replace("%", "%%"))
        known = {step.revision for step in script.ScriptDirectory(str(folder)).walk_revisions()}
        with self._transaction() as sql:
            if not self._is_sqlite:
                sql.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK)))
            if not known.issuperset(found := self._versions(sql)):
                raise self._too_new(found)
            if found and not self._is_sqlite:
                # Every writer reads this table first. So this waits for an older Evenhand's
                # writers to finish, and those that come later see the new version and stop.
                sql.exec_driver_sql(f"LOCK TABLE {_VERSIONS.name}")
            setup.attributes["connection"] = sql
            command.upgrade(setup, "head")

    def _too_new(self, found: list[str]) -> ServiceError:
        return ServiceError(
            f"the database {self.name} is at version {listed(found)}, so a later Evenhand or "
            "another program made it; upgrade, or name another database. It was left as it is",
            UPGRADE_NEEDED,
        )

    def _fault(self, error: exc.DBAPIError | exc.TimeoutError) -> ServiceError:
        cause = " ".join(str(getattr(error, "orig", error)).split())[:300]
        is_outage = isinstance(error, exc.OperationalError | exc.InterfaceError | exc.TimeoutError)
        if is_outage or getattr(error, "connection_invalidated", False):
            return UnavailableError(f"the database is not available: {cause}", "STORE_UNAVAILABLE")
        return ServiceError(f"the database {self.name} cannot be used: {cause}")


def _url(location: str) -> URL:
    try:
        is_url = "://" in location
        url = sa.make_url(location) if is_url else URL.create("sqlite", database=location)
    except (exc.ArgumentError, ValueError):  # Its message can quote the password.
        url = URL.create("unreadable")
    # An @ that is not encoded puts the rest of the password in the host, name or query.
    is_split = "@" in location.partition("@")[2]
    if url.get_backend_name() in ("postgres", "postgresql") and not is_split:
        return url.set(drivername="postgresql+psycopg")
    # A DSN or a mistyped URL must not become a file that is named after its password.
    path = url.database or ""
    if url.drivername != "sqlite" or path in ("", ":memory:") or re.search(r"password=|:.*@", path):
        raise InputError(
            "the database must be a file, sqlite:///FILE, or postgresql://USER:PASSWORD@HOST/NAME "
            "with any special character in the password percent-encoded"
        )
    file = Path(path).expanduser().absolute()
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"the database {file} cannot be made: {error.strerror}") from None
    if file.is_dir():
        raise InputError(f"the database {file} is a folder; name a file in it")
    return url.set(database=str(file))
