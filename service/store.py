"""An open installation: its settings, its database, and the vault that its secrets open with."""

import logging
import os
import secrets
from contextlib import suppress
from pathlib import Path

from sqlalchemy import URL, select

from ..core.errors import WiremarkError
from ..core.profile import Profile
from ..core.vault import Vault, WrongSecret
from ..db import schema
from ..db.database import Database, upsert
from .settings import Settings

log = logging.getLogger(__name__)

SECRET_FILE, NEXT_SECRET_FILE = "master.key", "master.key.next"
SECRET_CHARACTERS = 32

CHECK = "this store"
"""Names the value by which a wrong secret is refused. It holds the keys of the store's earlier secrets."""
FIND_CHECK = select(schema.secrets.c.sealed).where(schema.secrets.c.name == CHECK)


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
        self._unlocked: tuple[bytes, Vault] | None = None

    def _embedded_database(self) -> str:
        path = self.settings.home / "wiremark.db"
        if not path.exists():
            path.touch(mode=0o600)
        return URL.create("sqlite", database=str(path)).render_as_string()

    @property
    def vault(self) -> Vault:
        """Checked against the store on each use, so that nothing goes on sealing under a replaced secret."""
        with self.db.read() as connection:
            check = connection.scalar(FIND_CHECK) or b""
        if self._unlocked is None or self._unlocked[0] != check:
            check = check or self._first_check()
            self._unlocked = check, self.unlock(check)
        return self._unlocked[1]

    def _first_check(self) -> bytes:
        path = self.settings.home / SECRET_FILE
        if not self.settings.master_secret and not path.exists() and create_secret(path):
            log.warning(
                "Created the master secret %s. Back it up: without it, no mark can ever be detected.", path
            )
        sealed = Vault(self._secrets()[-1]).seal(b"", CHECK)
        with self.db.write() as connection:
            add = upsert(connection, schema.secrets).values(name=CHECK, sealed=sealed)
            connection.execute(add.on_conflict_do_nothing())
            return bytes(connection.execute(FIND_CHECK).scalar_one())

    def unlock(self, check: bytes) -> Vault:
        for secret in self._secrets():
            with suppress(WiremarkError):
                return Vault(secret, Vault(secret).open(check, CHECK))
        raise WrongSecret(
            f"the master secret does not open {CHECK}; use the one that it was created with or last rotated "
            f"to ({SECRET_FILE} in the home folder, or WIREMARK_MASTER_SECRET)"
        )

    def _secrets(self) -> list[str]:
        """The configured secret, after the one that an unfinished rotation may have switched to."""
        if self.settings.master_secret:
            return [self.settings.master_secret.get_secret_value()]
        found = []
        with suppress(WrongSecret):
            found.append(read_secret(self.settings.home / NEXT_SECRET_FILE))
        return [*found, read_secret(self.settings.home / SECRET_FILE)]


def read_secret(path: Path) -> str:
    try:
        secret = path.read_text(errors="replace").strip()
    except OSError as error:
        raise WrongSecret(
            f"this store's master secret {path} cannot be read ({error.strerror}); "
            "restore that file or set WIREMARK_MASTER_SECRET"
        ) from None
    if len(secret) < SECRET_CHARACTERS:
        raise WrongSecret(f"{path} is too short to be the master secret; restore it from your backup")
    return secret


def create_secret(path: Path) -> bool:
    """Written whole under another name and then linked, so that racing processes agree on one secret."""
    draft = path.with_name(f".{secrets.token_hex(8)}.key")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(secrets.token_urlsafe(32) + "\n")
    try:
        flush(draft)
        os.link(draft, path)
    except FileExistsError:
        return False
    finally:
        draft.unlink()
    flush(path.parent)
    return True


def flush(path: Path) -> None:
    """Have a file, or a folder's names, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
