"""Connections and transactions, alike on SQLite and PostgreSQL."""

import errno
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Double, Row, Table, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from ..core.errors import WiremarkError

Record = Row[*tuple[Any, ...]]

# Checked on every start, which spares importing Alembic. A test holds it to the newest migration.
REVISION = "0001"
MIGRATION_LOCK = int.from_bytes(b"wiremark")

POSTGRESQL_OPTIONS = {
    "application_name": "wiremark",
    "prepare_threshold": None,  # A prepared statement's one plan can't suit both a common and a rare value.
    "connect_timeout": 10,
    # A server that vanishes without closing its connections would otherwise be waited on for hours.
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
# idle_in_transaction_session_timeout would miss a client that freezes in the middle of a COPY or a batch.
EVICT_FROZEN = text("""
    SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
    WHERE application_name = 'wiremark' AND usename = current_user AND datname = current_database()
      AND backend_xid IS NOT NULL AND wait_event_type = 'Client'
      AND state_change < now() - make_interval(secs => :seconds)
""")
# Connection, read-only standby, timed-out session, deadlock, resources, lock, shutdown, input and output.
POSTGRESQL_OUTAGES = ("08", "25006", "25P03", "40", "53", "55P03", "57", "58")
SQLITE_OUTAGES = {
    getattr(sqlite3, f"SQLITE_{name}")
    for name in ("BUSY", "CANTOPEN", "FULL", "IOERR", "PROTOCOL", "READONLY")
}


def outage(error: BaseException) -> str | None:
    """What is wrong, if the database is away, busy or out of room: the same call may well work later."""
    if isinstance(error, PoolTimeout):
        return "every connection to the database is in use"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "the disk is full"
    if not isinstance(error, DBAPIError):
        return None
    if isinstance(error.orig, sqlite3.Error):
        passing = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF in SQLITE_OUTAGES
    elif state := getattr(error.orig, "sqlstate", None):
        passing = state.startswith(POSTGRESQL_OUTAGES)
    else:
        passing = isinstance(error, OperationalError)
    return str(error.orig).partition("\n")[0] if passing or error.connection_invalidated else None


class Now(FunctionElement[float]):
    """The database's clock: the only one that all machines share."""

    type = Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(Now, "postgresql")
def _postgresql_now(*_: Any, **__: Any) -> str:
    return "date_part('epoch', statement_timestamp())"


def _prepare_sqlite(connection: Any, _: Any) -> None:
    connection.isolation_level = None  # Database.write begins transactions itself.
    for pragma in ("foreign_keys=ON", "cache_size=-32000", "wal_autocheckpoint=8000", "secure_delete=FAST"):
        connection.execute(f"PRAGMA {pragma}")


class Database:
    def __init__(self, url: str) -> None:
        try:
            self.url = make_url(url)
        except (ArgumentError, ValueError):
            raise WiremarkError(
                "WIREMARK_DATABASE_URL is not a URL such as postgresql://user:password@host/name"
            ) from None
        backend = self.url.get_backend_name()
        if backend not in ("sqlite", "postgresql", "postgres"):
            raise WiremarkError(f"WIREMARK_DATABASE_URL names {backend!r}; use sqlite or postgresql")
        self.sqlite = backend == "sqlite"
        self.name = str(self.url.set(query={}))
        """For messages: without the password, which may also be among the URL's options."""
        self._engine = create_engine(
            self.url.set(drivername="sqlite" if self.sqlite else "postgresql+psycopg"),
            connect_args={"timeout": 120} if self.sqlite else POSTGRESQL_OPTIONS,
            pool_pre_ping=not self.sqlite,
            hide_parameters=True,
        )
        if self.sqlite:
            event.listen(self._engine, "connect", _prepare_sqlite)
        # SQLite's writers sleep and try again, each holding a connection, so ours wait in line here instead.
        self._turn = threading.Lock() if self.sqlite else nullcontext()

    def read(self) -> Connection:
        return self._engine.connect()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self._turn, self._engine.begin() as connection:
            if self.sqlite:
                # Taking the lock later would fail, not wait, if another writer got in between.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def evict_frozen(self, seconds: float) -> int:
        """End the PostgreSQL sessions that have held locks for so long without a word from the client."""
        if self.sqlite:
            return 0
        with self.read() as connection:
            return int(connection.execute(EVICT_FROZEN, {"seconds": seconds}).scalar_one())

    def close(self) -> None:
        self._engine.dispose()

    def migrate(self) -> None:
        try:
            with self.read() as connection:
                if inspect(connection).has_table("alembic_version") and (
                    connection.scalar(text("SELECT version_num FROM alembic_version")) == REVISION
                ):
                    return
        except OperationalError as error:
            raise WiremarkError(f"cannot open the database {self.name}: {error.orig}") from None
        self._upgrade()

    def _upgrade(self) -> None:
        from alembic import command, config, util
        from filelock import FileLock

        from .. import migrations

        if self.sqlite:
            # Two processes that switch a new file to WAL at once fail without waiting.
            with FileLock(f"{self.url.database}.lock"), self.read() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        with self.write() as connection:
            if not self.sqlite:
                connection.execute(text("SELECT pg_advisory_xact_lock(:lock)"), {"lock": MIGRATION_LOCK})
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option(
                "script_location", str(Path(migrations.__file__).parent).replace("%", "%%")
            )
            try:
                command.upgrade(settings, "head")
            except util.CommandError as error:
                raise WiremarkError(
                    f"a newer Wiremark wrote this database ({error}); upgrade Wiremark"
                ) from None


def upsert(connection: Connection, table: Table) -> Any:
    """An INSERT that has the `on_conflict_…` methods, which both databases spell alike."""
    if connection.dialect.name == "sqlite":
        from sqlalchemy.dialects import sqlite

        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)


def bulk_insert(
    connection: Connection, table: Table, columns: Sequence[str], rows: list[tuple[Any, ...]]
) -> None:
    """Straight through the driver, which is several times faster than a compiled INSERT."""
    target = f"{table.name} ({', '.join(columns)})"
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(f"INSERT INTO {target} VALUES ({', '.join('?' * len(columns))})", rows)
        return
    cursor: Any = connection.connection.cursor()
    driver_error = connection.dialect.loaded_dbapi.Error
    try:
        with cursor.copy(f"COPY {target} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
    except driver_error as error:
        raise DBAPIError.instance(None, None, error, driver_error) from None
