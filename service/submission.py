"""Taking a job in: its input is stored chunk by chunk, and workers see none of it until all is there."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import IntegrityError

from ..core.documents import Part
from ..core.documents.limits import PART_BYTES
from ..core.errors import WiremarkError
from ..core.scores import DEFAULT_ALPHA
from ..db import chunks, jobs, retention
from . import bundles, profiles
from .admission import Key, check_room
from .bundles import BUNDLE_BITS, Entry
from .operation import Caller, Role
from .specs import Detect, Marking, Spec
from .store import Store

# Chunks are kept to seconds of work, so that an interactive job never waits long behind one.
PROMPTS_PER_CHUNK = 4
EMBED_BYTES = 8 << 10
PARSED_SCAN_BYTES = 32 << 10
BATCH = 4


def new_job(store: Store, caller: str, spec: Spec) -> dict[str, Any]:
    """A job's row, once its profiles are known to exist and to open."""
    if isinstance(spec, Marking):
        chosen, alpha = [profiles.for_marking(store, spec.kind, spec.profile)], DEFAULT_ALPHA
    else:
        assert isinstance(spec, Detect)
        chosen, alpha = profiles.for_scanning(store, spec.profiles), spec.alpha
    for info in chosen:
        profiles.load(store, info.name, info.settings)
    return {
        "id": secrets.token_hex(8),
        "kind": spec.kind,
        "caller": caller,
        "alpha": alpha,
        "spec": spec.model_dump(mode="json"),
        "profiles": {info.name: info.settings for info in chosen},
    }


def submit(
    caller: Caller,
    spec: Spec,
    parts: Iterable[Part],
    *,
    local: bool = False,
    idempotency_key: str | None = None,
) -> str:
    """Returns the job's id. A `local` job is left for its submitter to run."""
    if isinstance(spec, Detect) and spec.alpha != DEFAULT_ALPHA:
        caller.require(Role.AUDITOR, "choosing alpha, which would reveal the score,")
    key = None if idempotency_key is None else Key(caller, idempotency_key, spec)
    if key and (earlier := key.holder(parts := key.hashing(parts))):
        return earlier
    try:
        return _receive(caller, spec, parts, local, key)
    except IntegrityError:
        if key and (earlier := key.holder()):
            return earlier
        raise


def _receive(caller: Caller, spec: Spec, parts: Iterable[Part], local: bool, key: Key | None) -> str:
    store = caller.store
    job = new_job(store, caller.name, spec)
    stream = bundles.bundled(map(Entry, parts))
    if not (head := list(islice(stream, 1))):
        raise WiremarkError(f"the input holds nothing to {spec.kind}")
    large = _is_large(head[0])
    head += [] if large else islice(stream, 1)
    writer = Writer(store, job["id"], spec, list(job["profiles"]))

    def start(connection: Connection, lane: str) -> None:
        if not jobs.start(connection, writer.job, "local" if local else lane):
            _check_receiving(connection, writer.job)
        if key:
            key.take(connection, writer.job)

    if len(head) == 1 and not large:
        write = writer.prepare(0, head.pop())
        with store.db.write() as connection:
            jobs.create(connection, **job)
            start(connection, "interactive" if write(connection) == 1 else "bulk")
            check_room(connection, caller, writer.job)
        return writer.job
    with store.db.write() as connection:
        jobs.create(connection, **job)
        check_room(connection, caller, writer.job)
    try:
        writer.write_all(chain(head, stream), lambda connection: _check_receiving(connection, writer.job))
        with store.db.write() as connection:
            start(connection, "bulk")
    except BaseException as error:
        with store.db.write() as connection:
            jobs.stop(connection, writer.job, "failed", BROKEN_OFF)
            if isinstance(error, IntegrityError):  # A duplicate got its key first.
                retention.delete_jobs(connection, [writer.job])
        raise
    return writer.job


BROKEN_OFF = "the submission broke off before all its input arrived; submit it again"


def _is_large(bundle: Sequence[Entry]) -> bool:
    """One file can have hundreds of megabytes, so it is stored and let go before more is read."""
    return len(bundle[0].part.data) > BATCH * PART_BYTES


def _check_receiving(connection: Connection, job: str) -> None:
    if jobs.state(connection, job) != "receiving":
        raise WiremarkError(f"job {job} was cancelled while its input arrived")


class Writer:
    """Stores bundles, each with its held chunks."""

    def __init__(self, store: Store, job: str, spec: Spec, profile_names: Sequence[str]) -> None:
        self.store, self.job, self.spec = store, job, spec
        self.parses = any(profiles.load(store, name, {}).scheme == "dependency" for name in profile_names)

    def _pieces(self, bundle: Sequence[Entry]) -> int:
        if self.spec.kind == "generate":
            return -(-sum(entry.part.count for entry in bundle) // PROMPTS_PER_CHUNK)
        size = sum(entry.part.size for entry in bundle)
        if self.spec.kind == "embed":
            return size // EMBED_BYTES + 1
        return size // PARSED_SCAN_BYTES + 1 if self.parses else 1

    def prepare(self, number: int, bundle: Sequence[Entry]) -> Callable[[Connection], int]:
        """Does the slow part now, and leaves the writing, which returns how many chunks it added."""
        sealed = bundles.seal(self.store, self.job, number, bundle)
        start, stop = number << BUNDLE_BITS, (number + 1) << BUNDLE_BITS
        cuts = bundles.cut(bundles.placed(number, bundle), start, stop, self._pieces(bundle))

        def write(connection: Connection) -> int:
            bundles.save(connection, self.job, number, sealed)
            chunks.add(connection, self.job, cuts, state="held", queue=self.spec.queue, lane="bulk")
            return len(cuts)

        return write

    def write_all(self, stream: Iterable[list[Entry]], guard: Callable[[Connection], None]) -> None:
        """A few bundles to a transaction, each of which `guard` may refuse."""
        batch: list[Callable[[Connection], int]] = []

        def save() -> None:
            with self.store.db.write() as connection:
                guard(connection)
                while batch:
                    batch.pop(0)(connection)

        for number, bundle in enumerate(stream):
            batch.append(self.prepare(number, bundle))
            if len(batch) == BATCH or _is_large(bundle):
                bundle.clear()
                save()
        if batch:
            save()
