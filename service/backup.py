"""Backups. One is always a SQLite file, so it also moves a store from either database to the other."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, delete, func, insert, select
from sqlalchemy.exc import DatabaseError

from ..core.errors import WiremarkError
from ..db import schema
from ..db.database import Database
from . import journal
from .operation import Caller
from .store import FIND_CHECK, flush

TABLES = [table for table in schema.metadata.sorted_tables if table is not schema.processes]
ROWS = 2000


@contextmanager
def _opened(path: Path) -> Iterator[Database]:
    with closing(Database(URL.create("sqlite", database=str(path)).render_as_string())) as db:
        db.migrate()
        yield db


def _copy(source: Connection, target: Connection) -> None:
    for table in TABLES:
        large = table is schema.inputs
        found = source.execution_options(yield_per=1 if large else ROWS).execute(select(table))
        for rows in found.mappings().partitions():
            target.execute(insert(table), [dict(row) for row in rows])


def back_up(caller: Caller, path: Path) -> None:
    """The store as it was at one moment, without its master secret. Jobs go on meanwhile."""
    store = caller.store
    with store.db.read() as connection:
        if connection.scalar(FIND_CHECK) is None:
            raise WiremarkError("this store holds no key; check WIREMARK_HOME and WIREMARK_DATABASE_URL")
    store.vault  # noqa: B018  A backup is worth nothing if the secret at hand is not the one that opens it.
    if path.exists():
        raise WiremarkError(f"{path} exists; choose another name")
    with (
        journal.entry(store, caller.name, "back_up", {"file": str(path)}),
        tempfile.TemporaryDirectory(dir=path.parent, prefix=".wiremark-") as folder,
        store.db.read() as source,
    ):
        draft = Path(folder, "backup")
        if store.db.sqlite:
            source.exec_driver_sql("VACUUM INTO ?", (str(draft),))
        else:
            source.execution_options(isolation_level="REPEATABLE READ")
            with _opened(draft) as backup, backup.write() as target:
                _copy(source, target)
        draft.chmod(0o600)
        flush(draft)
        os.rename(draft, path)


def restore(caller: Caller, path: Path) -> None:
    """Fill an empty store from a backup, wholly or not at all. Its master secret must be in place."""
    store = caller.store
    with tempfile.TemporaryDirectory(dir=store.settings.home) as folder:
        copy = Path(
            shutil.copyfile(path, Path(folder, "backup"))
        )  # An older backup is upgraded in this copy.
        try:
            with _opened(copy) as backup, backup.read() as source:
                check = source.scalar(FIND_CHECK)
                sound = source.exec_driver_sql("PRAGMA quick_check").scalar() == "ok"
        except DatabaseError:
            check, sound = None, False
        if not (check and sound):
            raise WiremarkError(f"{path} is damaged, or was not written by `wiremark backup`")
        store.unlock(check)
        with _opened(copy) as backup, backup.read() as source, store.db.write() as target:
            _check_empty(target)
            _copy(source, target)
            if not store.db.sqlite:
                _continue_numbering(target)
    with journal.entry(store, caller.name, "restore", {"file": str(path)}):
        pass  # Only now is there a log to write to.


def _check_empty(target: Connection) -> None:
    target.execute(delete(schema.secrets))  # A server that was merely started has made these, and used none.
    for table in TABLES:
        if target.execute(select(1).select_from(table).limit(1)).first():
            raise WiremarkError(
                f"this store is in use (it has {table.name}); restore into a new home or an empty database"
            )


def _continue_numbering(target: Connection) -> None:
    for table in TABLES:
        if (column := table.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(table.name, column.name)
            target.execute(select(func.setval(sequence, func.max(column))))
