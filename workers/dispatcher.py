"""The dispatcher: it wakes workers for waiting chunks, and does what falls due. Any number may run."""

from functools import partial
from itertools import product
from types import TracebackType
from typing import Self

from ..db import chunks, presence
from ..service import schedules, upkeep, webhooks
from ..service.children import process_name
from ..service.store import Store
from .broker import LANES, QUEUES, TASK, make_app
from .loops import Loop, Presence

MESSAGES_PER_SLOT = 4


class Dispatcher:
    def __init__(self, store: Store) -> None:
        self.store, self.app = store, make_app(store.settings)
        self._publisher = Loop("publishing", 0.1, self.publish)
        # Apart, so that a slow broker or webhook holds up nothing else.
        self._loops = [
            Presence(store, process_name("dispatcher"), "dispatcher"),
            self._publisher,
            Loop(
                "taking back leases",
                min(1, store.settings.lease_seconds / 2),
                partial(upkeep.take_back_leases, store),
            ),
            Loop("firing schedules", 1, partial(schedules.fire_due, store)),
            Loop("sending webhooks", 1, partial(webhooks.deliver_due, store)),
            Loop("deleting old inputs", 5, partial(upkeep.tidy, store)),
        ]

    def __enter__(self) -> Self:
        for loop in self._loops:
            loop.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        for loop in self._loops:
            loop.stop()

    def wake(self) -> None:
        self._publisher.wake()

    def publish(self) -> None:
        """Keep a message out for the first few chunks of each lane that a worker serves."""
        lost_after = self.store.settings.lease_seconds
        with self.store.db.read() as connection:
            if not chunks.any_waiting(connection):
                return
            slots = presence.slots(connection)
            due = [
                (f"{queue}.{lane}", chunk)
                for lane, queue in product(LANES, QUEUES)
                if queue in slots
                for chunk in chunks.unpublished(
                    connection, queue, lane, MESSAGES_PER_SLOT * slots[queue], lost_after
                )
            ]
        for name, chunk in due:
            self.app.send_task(TASK, (chunk,), queue=name)
        if due:
            with self.store.db.write() as connection:
                chunks.mark_published(connection, [chunk for _, chunk in due])
