"""Replacing the master secret.

One statement switches the store to the new secret, which from then on also opens what the old one sealed.
So a crash at any point, or a value that a running process sealed just before the switch, loses nothing.
"""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock
from pydantic import SecretStr
from sqlalchemy import Table, select, update

from ..core.errors import WiremarkError
from ..core.vault import Vault
from ..db import retention, schema
from . import journal
from .operation import Caller
from .store import CHECK, FIND_CHECK, NEXT_SECRET_FILE, SECRET_FILE, Store, create_secret, flush, read_secret


def rotate_secret(caller: Caller, new_secret: Path | None = None) -> Path | None:
    """Returns the file in which the old secret is kept. Only a secret in a setting needs `new_secret`."""
    store, home, kept = caller.store, caller.store.settings.home, None
    if bool(new_secret) != bool(store.settings.master_secret):
        raise WiremarkError(
            f"the master secret is in {home / SECRET_FILE}, so Wiremark draws the next one; give none"
            if new_secret
            else "the master secret comes from WIREMARK_MASTER_SECRET; give a file that holds the next one"
        )
    with FileLock(home / "rotation.lock"), journal.entry(store, caller.name, "rotate_secret", {}):
        if new_secret:
            secret = read_secret(new_secret)
            _switch(store, secret)
            store.settings = store.settings.model_copy(update={"master_secret": SecretStr(secret)})
        else:
            store.vault  # noqa: B018  A new store's first secret must not be taken for its next.
            create_secret(home / NEXT_SECRET_FILE)  # One that a crash left may be in use, and stays.
            _switch(store, read_secret(home / NEXT_SECRET_FILE))
            kept = home / f"{SECRET_FILE}.until-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
            os.link(home / SECRET_FILE, kept)
            os.replace(home / NEXT_SECRET_FILE, home / SECRET_FILE)
            flush(home)
        for table in schema.metadata.tables.values():
            _reseal(store, table)
        retention.empty_log(store.db)
    return kept


def _switch(store: Store, secret: str) -> None:
    new = Vault(secret)
    with retention.erasing(store.db) as connection:
        if (check := connection.scalar(FIND_CHECK.with_for_update())) is None:
            raise WiremarkError("this store has nothing sealed yet; just set the secret that you want")
        with suppress(WiremarkError):
            new.open(check, CHECK)
            return  # An earlier run got this far.
        switched = update(schema.secrets).where(schema.secrets.c.name == CHECK)
        connection.execute(switched.values(sealed=new.seal(store.unlock(check).keys, CHECK)))


def _reseal(store: Store, table: Table) -> None:
    """A row to a transaction, since one can hold a large document."""
    if not (sealed := [column for column in table.c if column.name.startswith("sealed")]):
        return
    rows = select(*table.primary_key)
    with store.db.read() as connection:
        keys = connection.execute(
            rows.where(table.c.name != CHECK) if table is schema.secrets else rows
        ).all()
    for key in keys:
        own = [column == value for column, value in zip(table.primary_key, key, strict=True)]
        vault = store.vault
        with retention.erasing(store.db) as connection:
            if row := connection.execute(select(*sealed).where(*own).with_for_update()).first():
                values = {name: value and vault.reseal(value) for name, value in row._asdict().items()}
                connection.execute(update(table).where(*own).values(values))
