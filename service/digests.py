"""What needs all of a job's results at once: q-values, groups of flags, and skips by type."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property, lru_cache

import orjson
from sqlalchemy import Connection, select

from ..core.detection.groups import group_flags
from ..core.scores import Verdict
from ..db import results
from ..db.database import upsert
from ..db.schema import digests, jobs
from .operation import Model
from .store import Store


class Group(Model):
    """Flags that rest on one shared passage, such as a footer: one finding, not many."""

    group: int
    profile: str
    size: int
    examples: list[str]
    """The first few ids."""


class Digest(Model):
    tests: int
    log_ps: list[float]
    q_values: list[float]
    """A test has the q-value that goes with the first of `log_ps` at or above its own."""
    groups: list[Group]
    members: list[list[int]]
    """Each group's positions."""
    skipped: dict[str, int]

    def q_value(self, log_p: float) -> float:
        return self.q_values[bisect_left(self.log_ps, log_p)]

    @cached_property
    def group_of(self) -> dict[tuple[str, int], int]:
        pairs = zip(self.groups, self.members, strict=True)
        return {
            (group.profile, position): group.group for group, positions in pairs for position in positions
        }


def q_steps(counts: Sequence[tuple[float, int]]) -> tuple[list[float], list[float]]:
    """Benjamini–Hochberg over ascending (log p, how often), as the points where q steps up."""
    tests = rank = sum(number for _, number in counts)
    log_ps: list[float] = []
    q_values: list[float] = []
    for log_p, number in reversed(counts):
        q = math.exp(log_p) * tests / rank
        if not q_values or q < q_values[-1]:
            log_ps.append(log_p)
            q_values.append(q)
        rank -= number
    return log_ps[::-1], q_values[::-1]


def _groups(connection: Connection, job: str) -> tuple[list[Group], list[list[int]]]:
    flags = defaultdict(list)
    for flag in results.with_verdict(
        connection, job, Verdict.WATERMARKED, "position", "profile", "document", "sketch"
    ):
        if flag.sketch:
            flags[flag.profile].append(flag)
    grouped = defaultdict(list)
    for profile, own in flags.items():
        own.sort()
        for flag, label in zip(own, group_flags([flag.sketch for flag in own]), strict=True):
            grouped[profile, label].append(flag)
    shared = sorted(
        (own for own in grouped.values() if len(own) > 1), key=lambda own: (-len(own), own[0].position)
    )
    groups = [
        Group(
            group=number, profile=own[0].profile, size=len(own), examples=[flag.document for flag in own[:5]]
        )
        for number, own in enumerate(shared, 1)
    ]
    return groups, [[flag.position for flag in own] for own in shared]


def _compute(connection: Connection, job: str) -> Digest:
    counts = [(log_p, number) for log_p, number in results.log_p_counts(connection, job)]
    log_ps, q_values = q_steps(counts)
    verdicts = results.verdict_counts(connection, job)
    groups, members = _groups(connection, job) if verdicts.get(Verdict.WATERMARKED, 0) > 1 else ([], [])
    skips = (
        results.with_verdict(connection, job, Verdict.SKIPPED, "detail")
        if Verdict.SKIPPED in verdicts
        else ()
    )
    return Digest(
        tests=sum(number for _, number in counts),
        log_ps=log_ps,
        q_values=q_values,
        groups=groups,
        members=members,
        skipped=Counter(orjson.loads(row.detail)["type"] for row in skips),
    )


def of_jobs(store: Store, ids: Collection[str]) -> dict[str, Digest]:
    """For those that have ended. Each is kept under the time its job ended, so a retry gets a new one."""
    stored = (digests.c.job == jobs.c.id) & (digests.c.finished == jobs.c.finished)
    query = select(jobs.c.id, jobs.c.finished, digests.c.body).outerjoin(digests, stored)
    with store.db.read() as connection:
        ended = connection.execute(query.where(jobs.c.id.in_(ids), jobs.c.finished.is_not(None))).all()
    return {job: _parse(body or _add(store, job, finished)) for job, finished, body in ended}


def get(store: Store, job: str) -> Digest | None:
    return of_jobs(store, [job]).get(job)


@lru_cache(maxsize=8)
def _parse(body: str) -> Digest:
    return Digest.model_validate_json(body)


def _add(store: Store, job: str, finished: float) -> str:
    with store.db.read() as connection:
        body = _compute(connection, job).model_dump_json()
    with store.db.write() as connection:
        statement = upsert(connection, digests).values(job=job, finished=finished, body=body)
        connection.execute(statement.on_conflict_do_nothing())
    return body
