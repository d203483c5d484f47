"""Whether a submission may become a job: it is no repeat of an earlier one, and its caller has room."""

import hashlib
import re
from collections.abc import Iterable, Iterator

from sqlalchemy import Connection, func, select, update

from ..core.documents import Part
from ..core.errors import WiremarkError
from ..db.schema import jobs, tokens
from .operation import Caller, Conflict, TooMany
from .specs import Spec

KEY = re.compile(r"[!-~]([ -~]{0,253}[!-~])?")
QUEUE_RETRY_SECONDS = 2


def check_key(key: str) -> str:
    if not KEY.fullmatch(key):
        raise WiremarkError("an idempotency key is 1 to 255 printable ASCII characters, such as a UUID")
    return key


class Key:
    """A caller's idempotency key, and the hash of the request that came with it.

    A job takes its key only as it starts, so a submission that breaks off does not use the key up.
    """

    def __init__(self, caller: Caller, key: str, spec: Spec) -> None:
        self.caller, self.key = caller, check_key(key)
        # Without the defaults, so that a request still matches after an upgrade has added options.
        self._hash = hashlib.sha256(f"{spec.kind} {spec.model_dump_json(exclude_defaults=True)}\n".encode())

    def hashing(self, parts: Iterable[Part]) -> Iterator[Part]:
        for part in parts:
            self._hash.update(hashlib.sha256(part.dump()).digest())
            yield part

    def take(self, connection: Connection, job: str) -> None:
        """Raises IntegrityError if another job has it."""
        own = update(jobs).where(jobs.c.id == job)
        connection.execute(own.values(idempotency_key=self.key, request_sha256=self._hash.hexdigest()))

    def holder(self, unread: Iterable[Part] = ()) -> str | None:
        """The job that has this key, once the rest of the request has shown it to be the same."""
        query = select(jobs.c.id, jobs.c.request_sha256)
        with self.caller.store.db.read() as connection:
            row = connection.execute(
                query.filter_by(caller=self.caller.name, idempotency_key=self.key)
            ).first()
        if row is None:
            return None
        for _ in unread:
            pass
        if row.request_sha256 != self._hash.hexdigest():
            raise Conflict(
                f"this idempotency key belongs to job {row.id}, whose input or options differ; use a new key"
            )
        return str(row.id)


def check_room(connection: Connection, caller: Caller, job: str) -> None:
    """Call it last in the transaction that creates `job`: it locks the token, so racers count in turn."""
    if not (limits := caller.limits):
        return
    if not caller.store.db.sqlite:
        connection.execute(select(tokens.c.name).where(tokens.c.name == caller.name).with_for_update())
    own = select(jobs.c.total).where(jobs.c.id == job).scalar_subquery()
    others = select(func.count() - 1, func.sum(jobs.c.total) - own).filter_by(
        caller=caller.name, finished=None
    )
    number, items = connection.execute(others).one()
    if number >= limits.queued_jobs or items >= limits.queued_items:
        raise TooMany(
            f"this token has {number:,} unfinished jobs with {items:,} items, and its limits are "
            f"{limits.queued_jobs:,} and {limits.queued_items:,}; wait for a job or cancel one",
            QUEUE_RETRY_SECONDS,
        )
