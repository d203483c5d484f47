"""An open installation: its settings, its database, and the vault that its secrets open with."""

import logging
import os
import secrets
from functools import cached_property
from pathlib import Path

from sqlalchemy import URL, select

from ..core.errors import WiremarkError
from ..core.profile import Profile
from ..core.vault import Vault
from ..db import schema
from ..db.database import Database, upsert
from .settings import Settings

log = logging.getLogger(__name__)

CHECK = "this store"


class Store:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        try:
            settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.db = Database(settings.database_url or self._embedded_database())
        except OSError as error:
            raise WiremarkError(f"cannot use the home folder {settings.home}: {error.strerror}") from None
        self.db.migrate()
        self.identities: dict[str, Profile] = {}
        """Profiles as first loaded. All but their settings holds for ever."""

    def _embedded_database(self) -> str:
        path = self.settings.home / "wiremark.db"
        if not path.exists():
            path.touch(mode=0o600)
        return URL.create("sqlite", database=str(path)).render_as_string()

    @cached_property
    def vault(self) -> Vault:
        """The store keeps a sealed value, so that a wrong secret is refused before anything uses it."""
        find = select(schema.secrets.c.sealed).where(schema.secrets.c.name == CHECK)
        with self.db.read() as connection:
            check = connection.scalar(find)
        vault = Vault(self._master_secret(create=check is None))
        if check is None:
            with self.db.write() as connection:
                add = upsert(connection, schema.secrets).values(name=CHECK, sealed=vault.seal(b"", CHECK))
                connection.execute(add.on_conflict_do_nothing())
                check = connection.execute(find).scalar_one()
        vault.open(check, CHECK)
        return vault

    def _master_secret(self, create: bool) -> str:
        if self.settings.master_secret:
            return self.settings.master_secret.get_secret_value()
        path = self.settings.home / "master.key"
        if create and not path.exists():
            _create_secret(path)
        try:
            secret = path.read_text(errors="replace").strip()
        except OSError as error:
            raise WiremarkError(
                f"this store's master secret {path} cannot be read ({error.strerror}); "
                "restore that file or set WIREMARK_MASTER_SECRET"
            ) from None
        if len(secret) < 32:
            raise WiremarkError(f"{path} is too short to be the master secret; restore it from your backup")
        return secret


def _create_secret(path: Path) -> None:
    """Written whole under another name and then linked, so that racing processes agree on one secret."""
    draft = path.with_name(f".{secrets.token_hex(8)}.key")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(secrets.token_urlsafe(32) + "\n")
        file.flush()
        os.fsync(file.fileno())
    try:
        os.link(draft, path)
        log.warning(
            "Created the master secret %s. Back it up: without it, no mark can ever be detected.", path
        )
    except FileExistsError:
        pass
    finally:
        draft.unlink()
