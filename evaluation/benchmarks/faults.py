"""The fault suite: seeded faults during jobs of each kind, and then a check of every item."""

import json
import math
import random
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from signal import SIGTERM, default_int_handler, signal
from typing import Any

import click
from sqlalchemy import Select, func, select
from sqlalchemy.exc import SQLAlchemyError

from ...db import chunks, schema
from ...service import (
    Detect,
    NewProfile,
    NewToken,
    Role,
    WiremarkError,
    connect,
    profiles,
)
from ...service.local import LocalClient
from ...service.rows import Finding
from ..servers import eventually
from .faults_orders import ALPHA, Order, tiny_model
from .faults_stage import FAULTS, LASTING, NEED_SERVERS, Stage
from .faults_traps import CRASH, HANG

KINDS = ("detect", "audit", "generate", "embed")
POISONS = {"crashing_item": CRASH, "hanging_item": HANG}
SHORT = {"lease_seconds": 2.0, "stall_seconds": 30.0}
PATIENCE = 600
COMPARED = {*Finding.model_fields, "sha256", "scores"}


@dataclass
class Outcome:
    faults: Counter[str] = field(default_factory=Counter)
    items: Counter[str] = field(default_factory=Counter)
    resumed: list[tuple[str, str, float]] = field(default_factory=list)
    """Seconds from a fault's end until every chunk that it interrupted, and the next in line, was done."""
    problems: list[str] = field(default_factory=list)


class Run:
    def __init__(self, stage: Stage, seed: int, batch: int, model: str) -> None:
        self.stage, self.chance, self.batch = stage, random.Random(seed), batch
        self.local = stage.enter_context(LocalClient(stage.settings))
        self.local.create_profile(NewProfile(name="tiny", scheme="ssgw", settings={"model": model}))
        self.local.create_profile(NewProfile(name="words", scheme="synonym"))
        token = self.local.create_token(NewToken(name="suite", role=Role.ADMIN, requests_per_minute=100_000))
        self.http = stage.enter_context(connect(f"http://127.0.0.1:{stage.port}", token.token))
        self.callers = ThreadPoolExecutor(4)
        self.orders: list[tuple[Order, Future[str]]] = []
        self.outcome, self._over = Outcome(), False
        stage.callback(setattr, self, "_over", True)

    def order(self, kind: str, poison: str | None = None) -> Future[str]:
        texts = self.chance.randint(1, self.batch) if self.chance.random() < 0.85 else 6 * self.batch
        usual = {"detect": texts, "audit": min(self.batch, 300), "generate": 6, "embed": 2}[kind]
        order = Order(len(self.orders), kind, min(usual, 6) if poison else usual, poison)

        def insist() -> str:
            while not self._over:
                with suppress(WiremarkError):
                    return order.submit(self.http, self.stage.folder)
                time.sleep(0.3)
            return ""

        self.orders.append((order, accepted := self.callers.submit(insist)))
        return accepted

    def until(self, check: Callable[[], object]) -> None:
        def revived() -> object:
            self.stage.revive()
            with suppress(SQLAlchemyError):
                return check()
            return None

        eventually(revived, PATIENCE)

    def ids(self, query: Select[Any]) -> list[Any]:
        with self.local.store.db.read() as connection:
            return list(connection.scalars(query))

    def chunks_in(self, *states: str) -> set[int]:
        return set(self.ids(select(schema.chunks.c.id).where(schema.chunks.c.state.in_(states))))

    def _busy(self, kind: str) -> bool:
        """Whether a live worker holds a chunk of this kind, with more to come."""
        if not self.chunks_in("pending") and all(accepted.done() for _, accepted in self.orders):
            self.order(kind)
        return bool(self.chunks_in("leased") and self.chunks_in("pending"))

    def settle(self) -> None:
        self.until(
            lambda: all(done.done() for _, done in self.orders) and not self.chunks_in("pending", "leased")
        )

    def inflict(self, kind: str, name: str, wait: bool) -> None:
        self.outcome.faults[name] += 1
        if name in POISONS:
            self.order(kind, POISONS[name])
            return self.settle()
        self.until(lambda: self._busy(kind))
        time.sleep(self.chance.uniform(0, 0.3))
        touched = self.chunks_in("leased") | set(self.ids(chunks.in_line().limit(1)))
        self.order(kind)  # This one races the fault,
        with FAULTS[name](self.stage, "gpu" if kind == "generate" else "cpu", self.chance):
            accepted = self.order(kind)  # and this one meets it.
            if name in LASTING:
                time.sleep(1.25 * self.stage.settings.lease_seconds + self.chance.random())
            if name.endswith("redis") and wait:
                accepted.result(PATIENCE)
        ended = time.monotonic()
        self.until(lambda: not (wait and touched & self.chunks_in("pending", "leased")))
        if wait:
            self.outcome.resumed.append((kind, name, round(time.monotonic() - ended, 1)))

    def check(self, reference: LocalClient) -> Iterator[str]:
        for name in ("tiny", "words"):
            profiles.save(reference.store, profiles.load(self.local.store, name))
        for order, accepted in self.orders:
            self.outcome.items[order.kind] += order.size
            if problem := self._check(order, accepted.result(), reference):
                yield f"{order}, job {accepted.result()}: {problem}"
        started = select(schema.jobs.c.id).where(schema.jobs.c.total > 0)
        if extra := set(self.ids(started)) - {accepted.result() for _, accepted in self.orders}:
            yield f"jobs that nobody asked for: {extra}"
        log = self.stage.log.read_text(errors="replace")
        yield from (
            f"the log holds {sign!r}"
            for sign in ("internal error", "Traceback", "ASGI", "ferry")
            if sign in log
        )

    def _check(self, order: Order, id: str, reference: LocalClient) -> str | None:
        job, rows, texts = self.local.job(id), list(self.local.results(id)), order.texts()
        [stored] = self.ids(
            select(func.count()).where(schema.results.c.job == id, schema.results.c.rank == 0)
        )
        if (job.state, job.total, job.done, stored) != ("done", *[order.size] * 3):
            return f"{job.state} ({job.error}) with {stored} results, counted as {job.done} of {job.total}"
        if [Path(row.id).name for row in rows] != [text.id for text in texts]:
            return "its results are not those of its items"
        if [row.verdict == "error" for row in rows] != [text.text == order.poison for text in texts]:
            return (
                f"the wrong items failed: {[(row.id, row.error) for row in rows if row.verdict == 'error']}"
            )
        if order.kind in ("detect", "audit"):
            calm = reference.detect(
                [text for text in texts if text.text != order.poison], Detect(alpha=ALPHA)
            )
            found = [row.model_dump(include=COMPARED) for row in rows if row.verdict != "error"]
            if found != [row.model_dump(include=COMPARED) for row in calm]:
                return "its results differ from an undisturbed run's"
        return None


def names(embedded: bool) -> list[str]:
    return [name for name in (*FAULTS, *POISONS) if not (embedded and name in NEED_SERVERS)]


def draw(every: list[str], counts: Mapping[str, int], seed: int) -> list[tuple[str, str]]:
    """For each kind of job, every fault once before any comes twice. A poisoned item comes only once."""
    chance, plan = random.Random(seed), []
    for kind, count in counts.items():
        deck = chance.sample(every, len(every))
        while len(deck) < count:
            deck += chance.sample(
                again := [name for name in every if name not in POISONS] or every, len(again)
            )
        plan += [(kind, name) for name in deck[:count]]
    return plan


def suite(
    stage: Stage, plan: Iterable[tuple[str, str]], seed: int, model: str, batch: int, overlap: float
) -> Outcome:
    """With the chance `overlap`, the next fault comes before the last one has been got over."""
    run = Run(stage, seed, batch, model)
    for index, (kind, name) in enumerate(plan):
        if run.orders and run.orders[-1][0].kind != kind:
            run.settle()
        stage.cpu_workers = 2 if kind in ("detect", "audit") else 1  # Loading models twice only takes time.
        with stage.log.open("a") as log:
            print(json.dumps({"fault": name, "during": kind, "number": index + 1}), file=log)
        run.inflict(kind, name, wait=run.chance.random() >= overlap)
    run.settle()
    for name in reversed(stage.running):
        stage.end(name, SIGTERM)
    calm = stage.settings.model_copy(update={"home": stage.folder / "calm", "database_url": None})
    run.outcome.problems += run.check(stage.enter_context(LocalClient(calm)))
    return run.outcome


@click.command()
@click.option("--embedded", is_flag=True, help="SQLite and the file broker, instead of PostgreSQL and Redis.")
@click.option(
    "--faults", nargs=4, type=int, default=(66, 18, 18, 18), help=f"How many during {', '.join(KINDS)}."
)
@click.option("--only", multiple=True, type=click.Choice(names(False)), help="Just these faults.")
@click.option("--without", multiple=True, type=click.Choice(names(False)), help="Leave these out.")
@click.option("--default-settings", is_flag=True, help="Instead of short leases and overlapping faults.")
@click.option("--tmpfs", is_flag=True, help="Mount a small disk to fill, which needs root.")
@click.option("--seed", default=0)
@click.option("--model", help="To generate with. Default: a tiny random one.")
@click.option("--minutes", default=math.inf, help="Start no fault after so long.")
@click.option("--log", type=click.Path(path_type=Path), default="faults.log")
def main(
    embedded: bool,
    faults: tuple[int, ...],
    only: tuple[str, ...],
    without: tuple[str, ...],
    default_settings: bool,
    tmpfs: bool,
    seed: int,
    model: str | None,
    minutes: float,
    log: Path,
) -> None:
    chosen = [name for name in only or names(embedded) if name not in without]
    plan = draw(chosen, dict(zip(KINDS, faults, strict=True)), seed)
    deadline = time.monotonic() + 60 * minutes
    log.write_text("")
    signal(SIGTERM, default_int_handler)  # So that its processes are cleared away.
    with Stage(embedded, {} if default_settings else SHORT, tmpfs, log.absolute()) as stage:
        model = model or tiny_model(stage.folder / "model")
        timely = takewhile(lambda _: time.monotonic() < deadline, plan)
        outcome = suite(stage, timely, seed, model, batch=400, overlap=0 if default_settings else 0.3)
    print(f"{outcome.faults.total()} faults: {dict(outcome.faults)}")
    print(f"{outcome.items.total():,} items: {dict(outcome.items)}")
    print("slowest to resume:", *sorted(outcome.resumed, key=lambda resumed: -resumed[2])[:10], sep="\n  ")
    print(
        *outcome.problems or ["every item has exactly one result, and detection equals an undisturbed run's"],
        sep="\n",
    )
    raise SystemExit(bool(outcome.problems))


if __name__ == "__main__":
    main()
