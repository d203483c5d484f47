"""Running a chunk. Celery workers and commands without a server both come through here."""

import logging
import time
from contextlib import suppress

from ..core.documents import Unread, read
from ..core.errors import WiremarkError
from ..core.scores import Verdict
from ..core.vault import WrongSecret
from ..db import chunks, jobs, presence
from ..db.chunks import LeaseLost
from ..db.database import outage
from . import bundles, logs, outbox
from .leases import Leases
from .marking import NextInLine, embed, generate
from .planning import plan_audit
from .scanning import scan
from .store import Store
from .work import Work

log = logging.getLogger(__name__)

# Splitting costs little, so it comes early. An error needs two sure crashes (see children.BLAME_FOR_CRASH),
# or five or six deaths that may have had another cause.
SPLIT_AFTER = 2
ATTEMPTS = 6
PIECES = 16


def run_chunk(
    store: Store,
    chunk: int,
    device: str = "auto",
    next_in_line: NextInLine = lambda: None,
    holder: str | None = None,
    patient: bool = False,
) -> bool:
    """False after an internal error. It raises only what is no fault of the chunk, such as an outage."""
    store.vault  # noqa: B018  A process whose master secret was replaced leaves the chunk to others.
    with Leases(store, holder, patient) as leases:
        if (lease := leases.claim(chunk)) is None:
            return True
        about, start = {"job": lease.job, "chunk": chunk}, time.monotonic()
        try:
            _run(Work(leases, lease), device, next_in_line)
            log.info("ran %d items in %.2f s", lease.items, time.monotonic() - start, extra=about)
        except LeaseLost:
            log.info("dropped a chunk that was cancelled or given to another worker", extra=about)
        except WrongSecret:
            raise  # This process is at fault, and one with the right secret can run the chunk.
        except WiremarkError as error:
            for job in {held.job for held in leases.held.copy()}:
                fail(store, job, str(error))
        except Exception as error:
            if outage(error):
                raise
            log.error(logs.where(error), extra=about)
            _isolate(leases, f"an internal error ({type(error).__name__})")
            return False
    return True


def _run(work: Work, device: str, next_in_line: NextInLine) -> None:
    lease = work.lease
    if lease.attempts > (SPLIT_AFTER if lease.items > 1 else ATTEMPTS):
        _give_up(work, "a crash or hang of its worker")
    elif lease.start == chunks.PLANNING.start:
        plan_audit(work)
    elif work.job.kind == "generate":
        generate(work, device, next_in_line)
    elif work.job.kind == "embed":
        embed(work)
    else:
        scan(work)


def fail(store: Store, job: str, reason: str) -> None:
    """End a job for a cause that all its items share, such as a missing model."""
    log.info("the job failed: %s", reason, extra={"job": job})
    with store.db.write() as connection:
        row = jobs.get(connection, job)
        if jobs.stop(connection, job, "failed", reason) and row:
            if row.corpus:
                outbox.announce(connection, "audit.failed", job=job, corpus=row.corpus)
            presence.count_incidents(connection, "failed_jobs")


def _isolate(leases: Leases, cause: str) -> None:
    held = list(leases.held)
    if len(held) != 1:
        for lease in held:  # Having used an attempt, each now runs by itself.
            leases.release(lease)
        return
    try:
        with suppress(LeaseLost):
            _give_up(Work(leases, held[0]), cause)
    except Exception as error:
        if outage(error):
            raise
        fail(leases.store, held[0].job, f"{cause} that could not be pinned on one item")


def _give_up(work: Work, cause: str) -> None:
    """Split a chunk that keeps failing, until the guilty item stands alone and is recorded as an error."""
    lease = work.lease
    if lease.start == chunks.PLANNING.start:
        fail(work.store, lease.job, f"listing the corpus ended in {cause}")
        return
    pieces = bundles.cut(work.entries, lease.start, lease.stop, PIECES)
    if len(pieces) > 1:
        with work.store.db.write() as connection:
            chunks.split(connection, lease, pieces, attempts=SPLIT_AFTER - 1)
        work.leases.held.discard(lease)
        return
    first, (part, file) = work.entries[0]
    position = max(first, lease.start)
    if position not in work.settled:
        names: tuple[str, str, int | None] = part.source, part.source, None
        # Rows are read again for their ids, unless even that crashes. A file's parser may be the cause.
        if part.form != "file" and lease.attempts <= 2 * ATTEMPTS:
            for found in read(part, work.spec.reading)[position - first :][:1]:
                names = found.id, found.source, found.line
        work.unread(position, file, Unread(*names, Verdict.ERROR, f"processing it ended in {cause}", "error"))
    work.record()
