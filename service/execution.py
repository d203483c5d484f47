"""Running a chunk. Celery workers and commands without a server both come through here."""

import logging
import traceback
from contextlib import suppress

from sqlalchemy.exc import OperationalError

from ..core.documents import Unread, read
from ..core.errors import WiremarkError
from ..core.scores import Verdict
from ..db import chunks, jobs
from ..db.chunks import Lease, LeaseLost
from . import bundles, outbox
from .leases import Leases
from .marking import NextInLine, embed, generate
from .planning import plan_audit
from .scanning import scan
from .store import Store
from .work import Work

log = logging.getLogger(__name__)

ATTEMPTS = 3


def run_chunk(
    store: Store, chunk: int, device: str = "auto", next_in_line: NextInLine = lambda: None
) -> None:
    with Leases(store) as leases:
        if (lease := leases.claim(chunk)) is None:
            return
        try:
            _run(Work(leases, lease), device, next_in_line)
        except LeaseLost:
            leases.held.discard(lease)
        except OperationalError:
            raise  # The database is away, which is no fault of the chunk.
        except WiremarkError as error:
            for job in {held.job for held in leases.held.copy()}:
                fail(store, job, str(error))
        except Exception as error:
            # An error's own message can quote a document.
            frames = "".join(traceback.format_tb(error.__traceback__))
            log.error("job %s: %s while running chunk %s\n%s", lease.job, type(error).__name__, chunk, frames)
            _isolate(leases, f"an internal error ({type(error).__name__})")


def _run(work: Work, device: str, next_in_line: NextInLine) -> None:
    if work.lease.attempts > ATTEMPTS:
        _give_up(work, "a crash of its worker")
    elif work.lease.start == chunks.PLANNING.start:
        plan_audit(work)
    elif work.job.kind == "generate":
        generate(work, device, next_in_line)
    elif work.job.kind == "embed":
        embed(work)
    else:
        scan(work)


def fail(store: Store, job: str, reason: str) -> None:
    """End a job for a cause that all its items share, such as a missing model."""
    with store.db.write() as connection:
        row = jobs.get(connection, job)
        if jobs.stop(connection, job, "failed", reason) and row and row.corpus:
            outbox.announce(connection, "audit.failed", job=job, corpus=row.corpus)


def _isolate(leases: Leases, cause: str) -> None:
    held: list[Lease] = list(leases.held)
    if len(held) == 1:
        with suppress(LeaseLost):
            _give_up(Work(leases, held[0]), cause)
        return
    for lease in held:  # Having used an attempt, each now runs by itself.
        leases.release(lease, lease.attempts)


def _give_up(work: Work, cause: str) -> None:
    """Halve a chunk that keeps failing, until the guilty item stands alone and is recorded as an error."""
    lease = work.lease
    if lease.start == chunks.PLANNING.start:
        fail(work.store, lease.job, f"listing the corpus ended in {cause}")
        return
    halves = bundles.cut(work.entries, lease.start, lease.stop, 2)
    if len(halves) > 1:
        with work.store.db.write() as connection:
            chunks.split(connection, lease, halves, attempts=ATTEMPTS - 1)
        work.leases.held.discard(lease)
        return
    first, (part, file) = work.entries[0]
    position = max(first, lease.start)
    if position not in work.settled:
        names: tuple[str, str, int | None] = part.source, part.source, None
        if (
            part.form != "file"
        ):  # Rows are safe to read again for their ids; a file's parser may be the cause.
            for found in read(part, work.spec.reading)[position - first :][:1]:
                names = found.id, found.source, found.line
        work.unread(position, file, Unread(*names, Verdict.ERROR, f"processing it ended in {cause}", "error"))
    work.record()
