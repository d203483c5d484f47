"""The Celery app. A message holds a chunk's id and only wakes a worker: a lost or doubled one is harmless."""

import os
import time
import uuid
from pathlib import Path
from queue import Empty
from typing import Any

from celery import Celery
from kombu.transport import filesystem, virtual
from kombu.utils.json import dumps, loads

from ..core.errors import WiremarkError
from ..service.settings import Settings

TASK = "wiremark.run_chunk"
QUEUES = ("gpu", "cpu")
LANES = ("interactive", "bulk")


class Channel(filesystem.Channel):
    """Kombu's file transport, with messages that appear and leave whole. Its own can be read half-written."""

    # Routes stay in memory. A full disk or a kill can leave kombu's file of them empty, and no worker starts.
    def _queue_bind(self, *_: Any, **__: Any) -> None:
        pass

    def get_table(self, exchange: str) -> Any:
        return virtual.Channel.get_table(self, exchange)

    def _put(self, queue: str, payload: Any, **_: Any) -> None:  # type: ignore[override]
        draft = Path(self.data_folder_out, f"{time.time_ns()}_{uuid.uuid4().hex}")
        try:
            draft.write_text(dumps(payload))
            draft.rename(f"{draft}.{queue}.msg")
        except OSError as error:
            draft.unlink(missing_ok=True)
            raise WiremarkError(f"cannot write to {self.data_folder_out}: {error.strerror}") from None

    def _get(self, queue: str, timeout: Any = None) -> Any:
        for name in sorted(
            name for name in os.listdir(self.data_folder_in) if name.endswith(f".{queue}.msg")
        ):
            path = Path(self.data_folder_in, name)
            try:
                payload = path.read_bytes()
                path.unlink()
                return loads(payload)
            except (FileNotFoundError, ValueError):  # Another worker took it, or a power cut emptied it.
                continue
        raise Empty


class Transport(filesystem.Transport):
    Channel = Channel


def make_app(settings: Settings) -> Celery:
    for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
        os.environ.pop(f"CELERY_{name}", None)  # Celery would prefer these to our setting.
    app = Celery("wiremark", fixups=[])
    app.conf.update(
        _transport(settings),
        accept_content=["json"],
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        task_ignore_result=True,
        task_publish_retry=False,
        worker_enable_remote_control=False,
        worker_enable_prefetch_count_reduction=False,
        # A busy process fetches nothing anyway. Under a limit, one failed acknowledgement stops it for good.
        worker_prefetch_multiplier=0,
    )
    return app


def _transport(settings: Settings) -> dict[str, Any]:
    if settings.broker_url:
        if not settings.broker_url.startswith(("redis://", "rediss://", "redis+socket://")):
            raise WiremarkError("WIREMARK_BROKER_URL is not a Redis URL such as redis://host:6379/0")
        # Without time-outs, a frozen Redis blocks for ever.
        limits = {
            "socket_timeout": 5,
            "socket_connect_timeout": 5,
            "max_retries": 0,
            "socket_keepalive": True,
        }
        return {"broker_url": settings.broker_url, "broker_transport_options": limits}
    folder = settings.home / "broker"
    folder.mkdir(parents=True, exist_ok=True)
    folders = dict.fromkeys(("data_folder_in", "data_folder_out", "control_folder"), str(folder))
    return {
        "broker_url": "filesystem://localhost",
        "broker_transport": f"{__name__}:Transport",
        "broker_transport_options": {"polling_interval": 0.01, **folders},
    }
