"""`wiremark doctor`."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Literal

import click
import orjson

from ..core.documents import walk
from ..core.errors import WiremarkError
from ..db import monitoring, presence
from ..db.database import outage
from ..service import JobQuery, Role, connect, corpora, profiles
from ..service.operation import Caller
from ..service.scanning import detector
from ..service.settings import Settings
from ..service.store import FIND_CHECK, Store
from .options import as_json
from .output import table, write

LOW_DISK_BYTES = 1 << 30

Finding = tuple[Literal["ok", "warning", "problem"], str]


class Doctor:
    """Each check yields findings, or raises what it found wrong. None creates a secret or a profile."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @cached_property
    def store(self) -> Store:
        return Store(self.settings)

    def server(self) -> Iterator[Finding]:
        with connect() as client:
            yield "ok", f"it accepts the token, and has {len(client.list_profiles())} profiles"
            for job in client.list_jobs(JobQuery(state="queued", limit=1)):
                if waiting := client.job(job.id).waiting_for:
                    yield "problem", f"job {job.id} waits for {waiting}"

    def database(self) -> Iterator[Finding]:
        with self.store.db.write() as connection:
            presence.count_incidents(connection, "lease_expiries", 0)
        yield "ok", f"{self.store.db.name} can be written"

    def disk(self) -> Iterator[Finding]:
        for folder in (self.settings.home, tempfile.gettempdir()):
            free = shutil.disk_usage(folder).free
            yield "ok" if free > LOW_DISK_BYTES else "warning", f"{free / (1 << 30):,.1f} GB free in {folder}"

    def secret(self) -> Iterator[Finding]:
        with self.store.db.read() as connection:
            check = connection.scalar(FIND_CHECK)
        if check:
            self.store.unlock(check)
        yield "ok", "the master secret opens the store" if check else "the first use will create it"

    def profiles(self) -> Iterator[Finding]:
        try:
            enabled = profiles.for_scanning(self.store, [])
        except WiremarkError as error:
            yield "warning", str(error)
            return
        for info in enabled:
            detector([profiles.load(self.store, info.name)]).detect(["The doctor will see you now."])
            yield "ok", f"{info.name} can be scanned for"

    def broker(self) -> Iterator[Finding]:
        from kombu.exceptions import OperationalError

        from ..workers.broker import make_app

        with make_app(self.settings).connection_for_write() as connection:
            try:
                connection.ensure_connection(max_retries=0)
                yield "ok", "Redis answers" if self.settings.broker_url else "files in the home folder"
            except OperationalError as error:
                yield "problem", f"{error} Check WIREMARK_BROKER_URL; jobs are kept, and wait."
        if not (self.store.db.sqlite or self.settings.broker_url):
            yield "warning", "without WIREMARK_BROKER_URL, only workers that share this home folder get work"

    def workers(self) -> Iterator[Finding]:
        with self.store.db.read() as connection:
            slots = presence.slots(connection)
            backlog = [line for line in monitoring.backlog(connection) if line.lane != "local"]
        running = ", ".join(f"{number} {serves}" for serves, number in sorted(slots.items()))
        yield "ok", f"running: {running or 'none, so commands run their own jobs'}"
        for line in backlog:
            waiting = (
                f"{line.items:,} items in {line.queue}.{line.lane}, the oldest for {line.seconds:,.0f} s"
            )
            if not slots.get("dispatcher"):
                yield "problem", f"{waiting}, and no dispatcher runs; start `wiremark serve`"
            elif not slots.get(line.queue):
                yield (
                    "problem",
                    f"{waiting}, and no worker runs; start `wiremark worker --queue {line.queue}`",
                )
            else:
                yield "ok", waiting

    def corpora(self) -> Iterator[Finding]:
        for corpus in corpora.list_corpora(Caller(self.store, "doctor", Role.ADMIN)):
            try:
                found = next(walk(corpus.location, corpus.read), None)
                yield (
                    ("ok", f"{corpus.name} can be read")
                    if found
                    else ("warning", f"{corpus.name} has no files")
                )
            except WiremarkError as error:
                yield "warning", f"{corpus.name}: {error}"

    def webhooks(self) -> Iterator[Finding]:
        with self.store.db.read() as connection:
            if events := monitoring.failing_events(connection):
                yield "warning", f"{events:,} events were not delivered; see `wiremark webhook list`"


def _findings(check: Callable[[], Iterator[Finding]]) -> Iterator[Finding]:
    try:
        yield from check()
    except Exception as error:
        if not (reason := str(error) if isinstance(error, WiremarkError | OSError) else outage(error)):
            raise
        yield "problem", reason.partition("\n")[0]


@click.command()
@as_json
def doctor(as_json: bool) -> None:
    """Check this installation. Exit status 1 means that it has a problem."""
    own = Doctor(Settings.load())
    local = (
        own.database,
        own.disk,
        own.secret,
        own.profiles,
        own.broker,
        own.workers,
        own.corpora,
        own.webhooks,
    )
    rows = []
    for check in [own.server] if own.settings.url else local:
        rows += [(check.__name__, *finding) for finding in _findings(check)]
        if rows[-1][:2] == ("database", "problem"):
            break
    columns = ("check", "status", "detail")
    if as_json:
        write(orjson.dumps(dict(zip(columns, row, strict=True))).decode() + "\n" for row in rows)
    else:
        table(columns, rows, "")
    raise click.exceptions.Exit(1 if any(status == "problem" for _, status, _ in rows) else 0)
