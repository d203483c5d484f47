"""How much work is left in each queue, and who is there to do it."""

from ..db import monitoring, presence
from .operation import Caller, Model, Role, operation


class Queue(Model):
    name: str
    workers: int
    items: int
    """Those that wait or run."""
    oldest_seconds: float | None
    """The age of the oldest job with work left."""


class Status(Model):
    dispatchers: int
    queues: list[Queue]


@operation("GET", "/status", Role.AUDITOR)
def get_status(caller: Caller) -> Status:
    """The queues and their workers. Jobs that a command runs itself are left out."""
    with caller.store.db.read() as connection:
        slots = presence.slots(connection)
        lanes = [row._asdict() for row in monitoring.backlog(connection) if row.lane != "local"]
    queues = [
        Queue(
            name=name,
            workers=slots.get(name, 0),
            items=sum(lane["items"] for lane in lanes if lane["queue"] == name),
            oldest_seconds=max((lane["seconds"] for lane in lanes if lane["queue"] == name), default=None),
        )
        for name in ("cpu", "gpu")
    ]
    return Status(dispatchers=slots.get("dispatcher", 0), queues=queues)
