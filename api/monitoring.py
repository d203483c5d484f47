"""Liveness, readiness and metrics, and the answer to a request that meets an outage."""

import logging
import time
from collections.abc import Iterator
from itertools import product
from typing import get_args

from fastapi import APIRouter, FastAPI, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..core.scores import Verdict
from ..core.vault import WrongSecret
from ..db import monitoring, presence
from ..db.database import outage
from ..service.operation import Role
from ..service.rows import Kind
from ..service.store import Store
from .gate import PREFIX, Authenticated

log = logging.getLogger(__name__)

UNAVAILABLE = "the store is unavailable for now; try again shortly"
LINES = list(product(("cpu", "gpu"), ("interactive", "bulk", "local")))
BACKLOG = {
    "chunks": ("wiremark_queue_chunks", "Chunks that wait or run."),
    "items": ("wiremark_queue_items", "Items that wait or run."),
    "seconds": ("wiremark_queue_age_seconds", "The age of the oldest job with work left."),
}
INCIDENTS = {
    "lease_expiries": "Chunks taken back from a silent worker.",
    "worker_deaths": "Worker processes that crashed, hung, froze or were killed.",
    "failed_jobs": "Jobs that a worker had to end early.",
}


class StoreMetrics(Collector):
    """Read from the database, so that every API process tells the same and no worker needs a port.

    Each series is there from the start, at zero, or Prometheus would miss its first increase.
    """

    def __init__(self, store: Store) -> None:
        self.store = store

    def collect(self) -> Iterator[Metric]:
        with self.store.db.read() as connection:
            backlog = {(row.queue, row.lane): row._asdict() for row in monitoring.backlog(connection)}
            items = {(kind, verdict): number for kind, verdict, number in monitoring.item_counts(connection)}
            incidents, slots = monitoring.incident_counts(connection), presence.slots(connection)
            events = monitoring.failing_events(connection)
        for column, (name, help) in BACKLOG.items():
            gauge = GaugeMetricFamily(name, help, labels=["queue", "lane"])
            for line in LINES:
                gauge.add_metric(line, backlog.get(line, {}).get(column, 0))
            yield gauge
        done = CounterMetricFamily("wiremark_items", "Items with a result.", labels=["kind", "verdict"])
        for labels in product(get_args(Kind), (verdict.value for verdict in Verdict)):
            done.add_metric(labels, items.get(labels, 0))
        yield done
        processes = GaugeMetricFamily(
            "wiremark_processes", "Live workers and dispatchers.", labels=["serves"]
        )
        for serves in ("cpu", "gpu", "dispatcher"):
            processes.add_metric([serves], slots.get(serves, 0))
        yield processes
        for kind, help in INCIDENTS.items():
            yield CounterMetricFamily(f"wiremark_{kind}", help, incidents.get(kind, 0))
        yield GaugeMetricFamily("wiremark_webhook_events_failing", "Events that were refused so far.", events)


class Meter:
    """The outermost layer, since checking a token needs the database too."""

    def __init__(self, app: ASGIApp, seconds: Histogram) -> None:
        self.app, self.seconds = app, seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start, status = time.perf_counter(), None

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, noting)
        except Exception as error:
            if status or not (reason := outage(error)):
                raise
            log.warning("answered 503: %s", reason)
            await JSONResponse({"detail": UNAVAILABLE}, 503, {"retry-after": "2"})(scope, receive, noting)
        finally:
            route = getattr(scope.get("route"), "name", "none")
            self.seconds.labels(route, status or 500).observe(time.perf_counter() - start)


def install(app: FastAPI, store: Store) -> None:
    """After all other middleware."""
    registry, router = CollectorRegistry(), APIRouter(tags=["monitoring"])
    registry.register(StoreMetrics(store))
    seconds = Histogram(
        "wiremark_http_request_seconds", "This process's requests.", ["route", "status"], registry=registry
    )

    @router.get("/health")
    async def health() -> dict[str, str]:
        """Whether this process is alive. It needs no token."""
        return {"status": "ok"}

    @router.get("/ready", responses={503: {"description": "Not ready"}})
    def ready(response: Response) -> dict[str, str]:
        """Whether the database answers and the master secret opens it. It needs no token."""
        try:
            store.vault  # noqa: B018
        except WrongSecret:
            response.status_code = 503
            return {"detail": "the master secret does not open the store"}
        return {"status": "ok"}

    @router.get(
        f"{PREFIX}/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}}
    )
    def metrics(caller: Authenticated) -> Response:
        """For Prometheus. Role: auditor."""
        caller.require(Role.AUDITOR)
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    app.include_router(router)
    app.add_middleware(Meter, seconds=seconds)
