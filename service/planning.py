"""An audit's first chunk: list the corpus, and queue only the files that need reading."""

from array import array
from collections.abc import Iterator
from itertools import islice

import numpy as np
from sqlalchemy import Connection

from ..core.documents import File, plan, walk
from ..core.documents.storage import stamp
from ..core.errors import WiremarkError
from ..core.scores import Verdict
from ..db import audits, chunks, jobs, schema
from . import bundles, named
from .bundles import Entry
from .submission import Writer
from .work import Work

BATCH = 1000


def plan_audit(work: Work) -> None:
    planner = _Planner(work)
    with work.store.db.write() as connection:
        planner.guard(connection)
        jobs.drop_held(connection, work.job.id)
        audits.drop_staged(connection, work.job.corpus)
    writer = Writer(work.store, work.job.id, work.spec, list(work.job.profiles))
    writer.write_all(bundles.bundled(planner.entries()), planner.guard)
    planner.stage_gone()
    work.record()


class _Planner:
    def __init__(self, work: Work) -> None:
        self.work, self.job, self.db = work, work.job, work.store.db
        with self.db.read() as connection:
            self.location = named.find(connection, schema.corpora, self.job.corpus).location
            self.covering = audits.covering_jobs(connection, self.job)
            self.unsettled = audits.unsettled_files(connection, self.job)
        self.seen = array("q")
        self.unlisted: list[str] = []
        """Folders that could not be listed, whose files may well be there."""

    def guard(self, connection: Connection) -> None:
        chunks.renew(connection, self.work.lease, self.work.store.settings.lease_seconds)

    def entries(self) -> Iterator[Entry]:
        options = self.work.spec.reading
        files = walk(self.location, options)
        empty = True
        while batch := list(islice(files, BATCH)):
            empty = False
            for file, version in self._stage_changed(batch):
                yield from (Entry(part, version) for part in plan(file, options, carry=False))
        if empty:
            # An unmounted share looks just like this, and must not pass for a clean corpus.
            raise WiremarkError(
                f"corpus {self.job.corpus!r} has no files; check that its location is reachable"
            )

    def _stage_changed(self, batch: list[File]) -> list[tuple[File, int]]:
        paths = [file.relative for file in batch]
        with self.db.read() as connection:
            known = audits.current_files(connection, self.job.corpus, paths)
        changed = []
        versions: list[tuple[str, int | None, str | None]] = []
        for file, path in zip(batch, paths, strict=True):
            now, previous = stamp(file.size, file.mtime), None
            if file.problem and file.problem.verdict == Verdict.ERROR:
                self.unlisted.append(f"{path}/")
            if path in known:
                _, previous, then, job = known[path]
                self.seen.append(previous)
                dated = file.mtime or file.problem
                if dated and then == now and job in self.covering and previous not in self.unsettled:
                    continue
            changed.append(file)
            versions.append((path, previous, now))
        return list(zip(changed, self._stage(versions), strict=True))

    def _stage(self, versions: list[tuple[str, int | None, str | None]]) -> list[int]:
        if not versions:
            return []
        with self.db.write() as connection:
            self.guard(connection)
            return audits.stage(connection, self.job, versions)

    def stage_gone(self) -> None:
        with self.db.read() as connection:
            known = np.fromiter(audits.current_file_ids(connection, self.job.corpus), np.int64)
        unseen, unlisted = np.setdiff1d(known, self.seen), tuple(self.unlisted)
        for at in range(0, len(unseen), BATCH):
            with self.db.read() as connection:
                paths = audits.paths_of(connection, unseen[at : at + BATCH].tolist())
            self._stage([(path, previous, None) for path, previous in paths if not path.startswith(unlisted)])
