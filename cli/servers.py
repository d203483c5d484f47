"""`wiremark serve`, `worker` and `dispatcher`. Each imports its server only when it runs."""

import logging
import signal
import socket
from contextlib import ExitStack, suppress

import click

from ..core.errors import WiremarkError
from ..service import logs
from ..service.report_key import signing_key
from ..service.settings import Settings
from ..service.store import Store

log = logging.getLogger(__name__)

device_help = "cpu, or a card such as cuda:1."


def _open_store() -> Store:
    logs.configure(server=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    store = Store(Settings.load())
    store.vault  # noqa: B018  Refuses a wrong master secret now, and creates the first before workers need it.
    return store


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one."
)
@click.option("--device", help=f"Where to generate: {device_help} Default: every card, or else the CPU.")
@click.option(
    "--cpu-workers", type=click.IntRange(1), help="Processes that embed and detect. Default: one a core."
)
@click.option("--no-workers", is_flag=True, help="Leave the work to `wiremark worker` processes.")
def serve(host: str, port: int, device: str | None, cpu_workers: int | None, no_workers: bool) -> None:
    """Run the API, the dispatcher and the workers."""
    import uvicorn

    from ..api.app import make_app
    from ..workers.dispatcher import Dispatcher
    from ..workers.supervisor import Supervisor, checked_device, cuda_devices

    store = _open_store()
    signing_key(store)  # So that the open route to the public key never has to write.
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise WiremarkError(
            f"cannot listen on {host}:{port}: {cause}; choose another --port or --host"
        ) from None
    with suppress(KeyboardInterrupt), ExitStack() as running:
        dispatcher = running.enter_context(Dispatcher(store))
        if not no_workers:
            workers = running.enter_context(Supervisor(store.settings))
            workers.hire("cpu", "cpu", cpu_workers)
            if device:
                workers.hire("gpu", checked_device(device))
            else:
                workers.hire_later("gpu", lambda: cuda_devices() or ["cpu"])
        config = uvicorn.Config(
            make_app(store, dispatcher.wake), log_config=None, timeout_graceful_shutdown=10
        )
        log.info(
            "listening on http://%s:%d, with the store %s", host, listener.getsockname()[1], store.db.name
        )
        shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        log.info("the console is at http://%s:%d/console/", shown, listener.getsockname()[1])
        log.info("to sign in or call the API, get a token with `wiremark token create NAME --role admin`")
        uvicorn.Server(config).run([listener])


@click.command()
@click.option(
    "--queue", required=True, type=click.Choice(["gpu", "cpu"]), help="gpu generates; cpu embeds and detects."
)
@click.option("--device", help=f"For the gpu queue: {device_help} Default: the first card.")
@click.option(
    "--concurrency", type=click.IntRange(1), help="Processes. Default: one for gpu, one a core for cpu."
)
def worker(queue: str, device: str | None, concurrency: int | None) -> None:
    """Run Celery workers for one queue."""
    from ..workers.supervisor import Supervisor, checked_device

    if queue == "cpu" and device not in (None, "cpu"):
        raise WiremarkError("--device is for the gpu queue; the cpu queue always runs on the CPU")
    device = checked_device(device) if queue == "gpu" else "cpu"
    with suppress(KeyboardInterrupt), Supervisor(_open_store().settings) as workers:
        workers.hire(queue, device, concurrency)
        signal.pause()


@click.command()
def dispatcher() -> None:
    """Run a dispatcher without the API."""
    from ..workers.dispatcher import Dispatcher

    with suppress(KeyboardInterrupt), Dispatcher(_open_store()):
        log.info("dispatching")
        signal.pause()
