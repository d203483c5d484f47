"""What a worker's pool processes run. Each is spawned afresh, and finds its settings in the environment."""

import os
from functools import cache

from ..db import chunks, presence
from ..service.execution import run_chunk
from ..service.settings import Settings
from ..service.store import Store
from .broker import LANES, TASK, make_app

# Bulk work goes on, however many interactive jobs keep arriving.
INTERACTIVE_TURNS = 20

app = make_app(Settings.load())


@cache
def _store() -> Store:
    return Store(Settings.load())


def run(chunk: int) -> None:
    store = _store()
    name, queue, device = (os.environ[f"WIREMARK_WORKER_{part}"] for part in ("NAME", "QUEUE", "DEVICE"))

    def next_in_line(lanes: tuple[str, ...] = LANES) -> tuple[int, str] | None:
        with store.db.read() as connection:
            if not presence.is_alive(connection, name):  # The worker is stopping.
                return None
            return next(filter(None, (chunks.next_in_lane(connection, queue, lane) for lane in lanes)), None)

    for _ in range(INTERACTIVE_TURNS):
        if (urgent := next_in_line(("interactive",))) is None:
            break
        run_chunk(store, urgent[0], device, next_in_line)
        if urgent[0] == chunk:
            return
    run_chunk(store, chunk, device, next_in_line)


app.task(name=TASK)(run)
