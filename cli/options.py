"""Options and arguments that several commands share."""

import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any, TypeVar

import click

from ..core.documents import walk
from ..core.errors import WiremarkError
from ..core.spool import Spool
from ..service import Client, Location, ReadOptions, Upload, connect

F = TypeVar("F", bound=Callable[..., Any])

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
no_wait = click.option("--no-wait", is_flag=True, help='Queue the job for a server and print {"job": ID}.')
idempotency_key = click.option(
    "--idempotency-key", "key", metavar="KEY", help="Repeating the command with this key gives the same job."
)


def client() -> Client:
    return click.get_current_context().with_resource(connect())


def given(values: dict[str, Any]) -> dict[str, Any]:
    """The options that the user set, so that every default stays in one place: the service's models."""
    return {name: value for name, value in values.items() if value is not None and value != ()}


def reading(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options on how to read files, and passes them as `read`."""
    names = ("text_column", "id_column", "encoding", "include", "exclude")

    @wraps(command)
    def with_read(**values: Any) -> None:
        command(read=ReadOptions(**given({name: values.pop(name) for name in names})), **values)

    for name in reversed(names):
        many = name in ("include", "exclude")
        help = (ReadOptions.model_fields[name].description or "").replace("`", "")
        option = click.option(
            f"--{name.replace('_', '-')}", multiple=many, metavar="GLOB" if many else "NAME", help=help
        )
        with_read = option(with_read)
    return with_read


def files(paths: Sequence[str]) -> list[Location | Upload]:
    """A mistyped path is refused before anything is read."""
    if paths.count("-") > 1:
        raise WiremarkError("standard input can be read only once; give - once")
    for path in paths:
        if path != "-":
            walk(path, ReadOptions())
    return [_standard_input() if path == "-" else Location(path) for path in paths]


def _standard_input() -> Upload:
    copy = click.get_current_context().with_resource(Spool())
    shutil.copyfileobj(sys.stdin.buffer, copy)
    return Upload("-", copy.reader())


def settings(pairs: Iterable[str], model: str | None) -> dict[str, Any]:
    values = given({"model": model})
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise WiremarkError(f"{pair!r} has no value; write KEY=VALUE")
        values[name.strip()] = value
    return values
