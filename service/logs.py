"""Logs that are safe to keep: an exception's own message can quote a document, so only its place is shown."""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime

from ..core.errors import WiremarkError
from ..db.database import outage


def where(error: BaseException) -> str:
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"an internal error ({type(error).__name__})\n{frames}"


def explained(error: BaseException) -> str:
    return str(error) if isinstance(error, WiremarkError) else outage(error) or where(error)


def _message(record: logging.LogRecord) -> str:
    error = record.exc_info and record.exc_info[1]
    if not error or record.name.startswith(("celery", "kombu")):  # Their messages already name the cause.
        return record.getMessage().strip()
    return f"{record.getMessage().strip()}: {explained(error)}"


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        head = {"time": time, "level": record.levelname.lower(), "logger": record.name, "pid": record.process}
        about = {name: getattr(record, name) for name in ("job", "chunk") if hasattr(record, name)}
        return json.dumps(head | about | {"message": _message(record)})


class Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"job {record.job}: {_message(record)}" if hasattr(record, "job") else _message(record)


def configure(server: bool) -> None:
    """A server tells what it does, in JSON unless a person is watching. A command tells only of trouble."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines() if server and not sys.stderr.isatty() else Plain())
    logging.basicConfig(handlers=[handler], force=server)
    if server:
        logging.getLogger("wiremark").setLevel(logging.INFO)
        logging.captureWarnings(True)
        sys.excepthook = lambda *error: logging.critical("ended", exc_info=error)
