"""One leased chunk: reading its items, and recording their results exactly once."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

import orjson

from ..core.documents import Document, Unread, read, replan, storable
from ..core.errors import WiremarkError
from ..core.profile import Profile
from ..core.scores import Score, Verdict
from ..db import audits, chunks, jobs, results
from ..db.audits import Known
from ..db.chunks import Lease
from ..db.results import Result
from . import bundles, digests, outbox, profiles
from .leases import Leases
from .specs import SPECS


class Item(NamedTuple):
    position: int
    file: int
    document: Document


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def as_json(values: Mapping[str, Any]) -> str | None:
    present = {name: value for name, value in values.items() if value}
    return orjson.dumps(present).decode() if present else None


class Work:
    def __init__(self, leases: Leases, lease: Lease) -> None:
        self.leases, self.lease, self.store = leases, lease, leases.store
        with self.store.db.read() as connection:
            job = jobs.get(connection, lease.job)
            assert job is not None
            self.earlier = (
                results.verdicts_between(connection, job.id, lease.start, lease.stop) if lease.errors else {}
            )
        self.settled = {position for position, verdict in self.earlier.items() if verdict != Verdict.ERROR}
        """The items that a retry leaves alone."""
        self.job = job
        self.spec = SPECS[job.kind].model_validate(job.spec)
        self.rows: list[Result] = []
        self.known: list[Known] = []
        """In an audit, what the corpus holds in this chunk, whether it was rescanned or not."""

    @cached_property
    def profiles(self) -> list[Profile]:
        return [profiles.load(self.store, name, settings) for name, settings in self.job.profiles.items()]

    @cached_property
    def entries(self) -> list[tuple[int, bundles.Entry]]:
        return bundles.load(self.store, self.job.id, self.lease.start, self.lease.stop)

    def read(self) -> list[Item]:
        """The documents that need a result. What could not be read gets its row here."""
        items, options = [], self.spec.reading
        for first, (part, file) in self.entries:
            parts = replan(part, options) if self.lease.errors else [part]
            for position, found in enumerate((item for own in parts for item in read(own, options)), first):
                if self.lease.start <= position < self.lease.stop and position not in self.settled:
                    if isinstance(found, Unread):
                        self.unread(position, file, found)
                    else:
                        items.append(Item(position, file, found))
        return items

    def _add(self, file: int, row: Result) -> None:
        self.rows.append(row)
        if file and row.rank == 0:
            self.known.append(
                Known(
                    file,
                    row.document,
                    row.source,
                    row.line,
                    row.sha256,
                    row.verdict,
                    row.profile,
                    self.job.id,
                    row.position,
                )
            )

    def unread(self, position: int, file: int, found: Unread) -> None:
        detail = as_json({"error": found.reason, "type": found.verdict == Verdict.SKIPPED and found.kind})
        self._add(file, Result(position, found.id, found.source, found.line, found.verdict.value, detail))

    def failed(self, item: Item, error: WiremarkError) -> None:
        found = item.document
        unread = Unread(found.id, found.source, found.line, Verdict.ERROR, storable(str(error)), "error")
        self.unread(item.position, item.file, unread)

    def scored(
        self,
        item: Item,
        text: str,
        scores: Sequence[Score],
        notes: Mapping[str, Any],
        output: Mapping[str, Any] | None = None,
    ) -> None:
        """Rows for a scanned, generated or embedded text: the profile with the smallest p first."""
        found, digest = item.document, sha256(text)
        file_digest = None if output else found.file_sha256
        for rank, score in enumerate(sorted(scores, key=_strength)):
            self._add(
                item.file,
                Result(
                    item.position,
                    found.id,
                    found.source,
                    found.line,
                    score.verdict.value,
                    as_json({"spans": score.spans, **notes}),
                    digest,
                    file_digest,
                    rank,
                    score.profile,
                    score.z_score,
                    score.log_p,
                    score.scored,
                    score.green,
                    score.sketch,
                    (output and orjson.dumps(output).decode()) or None,
                ),
            )

    def record(self) -> None:
        """Write the results and "done" in one transaction, which only the lease's holder can begin."""
        lease, job = self.lease, self.job
        self.rows.sort(key=attrgetter("position"))
        positions = {row.position for row in self.rows}
        items = len(positions | self.earlier.keys())
        failed = {position for position, verdict in self.earlier.items() if verdict == Verdict.ERROR}
        errors = len(failed - positions) + sum(row.verdict == Verdict.ERROR for row in self.rows)
        with self.store.db.write() as connection:
            chunks.complete(connection, lease, items, errors)
            if lease.start == chunks.PLANNING.start:
                jobs.start(connection, job.id, "local" if lease.lane == "local" else "bulk")
            old = results.supersede(connection, job.id, failed & positions) if failed else []
            results.append(connection, job, self.rows, old)
            audits.remember(connection, self.known)
            if finished := jobs.close_chunk(connection, job.id, items - lease.items):
                if job.corpus:
                    audits.conclude(connection, job)
                outbox.announce(connection, "job.finished", job=job.id, corpus=job.corpus)
        self.leases.held.discard(lease)
        if finished:
            digests.get(self.store, job.id)
            if self.store.settings.keep_inputs_seconds == 0:
                with self.store.db.write() as connection:
                    jobs.forget_inputs(connection, job.id)


def _strength(score: Score) -> tuple[bool, float]:
    """A profile for which the text is too short has found nothing, whatever its p."""
    return score.verdict == Verdict.TOO_SHORT, score.log_p
