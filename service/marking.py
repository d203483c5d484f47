"""Running the chunks of embed and generate jobs. Models and their libraries load on first use."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..core.errors import WiremarkError, validate
from ..core.generation.request import Generated, Request
from ..core.profile import Profile
from ..db import jobs
from ..db.chunks import LeaseLost
from . import profiles
from .specs import Embed
from .work import Item, Work

LOOK_AGAIN_SECONDS = 0.1

NextInLine = Callable[[], tuple[int, str] | None]
"""The chunk that this worker should take next, and its job."""


def _marking_profile(work: Work) -> Profile:
    [profile] = work.profiles
    profiles.for_scanning(work.store, [profile.name])  # Disabled since, its marks would never be found.
    return profile


def embed(work: Work) -> None:
    from ..core.posthoc import embedding

    assert isinstance(work.spec, Embed)
    items = work.read()
    outcomes = embedding.embed(_marking_profile(work), [item.document.text for item in items], work.spec)
    for item, outcome in zip(items, outcomes, strict=True):
        if isinstance(outcome, WiremarkError):
            work.failed(item, outcome)
        else:
            output = {"text": outcome.text, "edits": outcome.edits, "encoding": item.document.encoding}
            work.scored(item, outcome.text, [outcome.score], {"error": outcome.reason}, output)
    work.record()


def generate(first: Work, device: str, next_in_line: NextInLine) -> None:
    """Decode a chunk's prompts, and keep the batch full with chunks of any job that marks the same way."""
    batch = _Batch(first, device)
    batch.add(first)
    look_at = 0.0
    while batch.waiting:
        while batch.engine.room > 0 and time.monotonic() >= look_at:
            if not batch.take(next_in_line()):
                look_at = time.monotonic() + LOOK_AGAIN_SECONDS
        batch.step()


class _Batch:
    def __init__(self, first: Work, device: str) -> None:
        from ..core.generation.engine import Engine

        self.first = first
        self.engine = Engine(_marking_profile(first), device)
        self.waiting: dict[Work, dict[int, Item]] = {}

    def take(self, candidate: tuple[int, str] | None) -> bool:
        """A chunk that has failed before runs alone, so that a crash can be pinned on it."""
        if candidate is None or self.first.lease.attempts > 1:
            return False
        chunk, job = candidate
        with self.first.store.db.read() as connection:
            row = jobs.get(connection, job)
        if row is None or row.profiles != self.first.job.profiles:
            return False
        if lease := self.first.leases.claim(chunk, fresh=True):
            self.add(Work(self.first.leases, lease))
        return lease is not None

    def add(self, work: Work) -> None:
        self.waiting[work] = {}
        for item in work.read():
            try:
                self.engine.submit((work, item.position), _request(work, item))
                self.waiting[work][item.position] = item
            except WiremarkError as error:
                work.failed(item, error)

    def step(self) -> None:
        finished: list[tuple[Any, Generated | WiremarkError]] = self.engine.step() if self.engine.busy else []
        for (work, position), outcome in finished:
            _note(work, self.waiting[work].pop(position), outcome)
        for work, items in list(self.waiting.items()):
            if items and work.lease in work.leases.held:
                continue
            del self.waiting[work]
            for position in items:
                self.engine.cancel((work, position))
            if not items:
                with suppress(LeaseLost):
                    work.record()


def _request(work: Work, item: Item) -> Request:
    """A table's other columns are its owner's data; those named like an option set that option."""
    fields = {name.strip().lower(): value for name, value in (item.document.fields or {}).items()}
    own = {name: fields[name] for name in Request.model_fields if fields.get(name) not in (None, "")}
    shared = work.spec.model_dump(include=set(Request.model_fields))
    messages = own.get("messages")
    if isinstance(messages, list) and any(
        isinstance(m, dict) and m.get("role") == "system" for m in messages
    ):
        shared["system"] = None
    return validate(Request, shared | ({} if messages else {"prompt": item.document.text}) | own)


def _note(work: Work, item: Item, outcome: Generated | WiremarkError) -> None:
    if isinstance(outcome, WiremarkError):
        work.failed(item, outcome)
    else:
        output = {
            name: getattr(outcome, name)
            for name in ("text", "tokens", "finish_reason", "guided_share", "seed")
        }
        work.scored(item, outcome.text, [outcome.score], {}, output)
