"""Connections and transactions, alike on SQLite and PostgreSQL."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Double, Row, Table, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, OperationalError
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from ..core.errors import WiremarkError

Record = Row[*tuple[Any, ...]]

# Checked on every start, which spares importing Alembic. A test holds it to the newest migration.
REVISION = "0001"
MIGRATION_LOCK = int.from_bytes(b"wiremark")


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
        self._engine = create_engine(
            self.url.set(drivername="sqlite" if self.sqlite else "postgresql+psycopg"),
            # A prepared statement's one plan can't suit both a common and a rare value.
            connect_args={"timeout": 120}
            if self.sqlite
            else {"connect_timeout": 10, "prepare_threshold": None},
            pool_pre_ping=not self.sqlite,
            hide_parameters=True,
        )
        if self.sqlite:
            event.listen(self._engine, "connect", _prepare_sqlite)

    def read(self) -> Connection:
        return self._engine.connect()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self._engine.begin() as connection:
            if self.sqlite:
                # Taking the lock later would fail, not wait, if another writer got in between.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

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
            raise WiremarkError(f"cannot open the database {self.url}: {error.orig}") from None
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
    with cursor.copy(f"COPY {target} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)
