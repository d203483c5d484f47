"""Options and arguments that several commands share."""

import re
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import wraps
from typing import Any, TypeVar

import click
from pydantic import ValidationError

from ..core.documents import walk
from ..core.errors import Model, WiremarkError, describe, explain
from ..core.spool import Spool
from ..service import Client, Location, ReadOptions, Upload, connect
from ..service.local import LocalClient
from ..service.operation import Caller

F = TypeVar("F", bound=Callable[..., Any])

PAGE = 50
"""How many lines a table of an open-ended listing has."""
AGE_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
TIME_HELP = "an ISO date or time (UTC unless it has an offset), or an age such as 12h or 7d"

name = click.argument("name")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
no_wait = click.option("--no-wait", is_flag=True, help='Queue the job for a server and print {"job": ID}.')
idempotency_key = click.option(
    "--idempotency-key", "key", metavar="KEY", help="Repeating the command with this key gives the same job."
)


def _rate(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a number; write 0.001 or 1e-5") from None


alpha = click.option(
    "--alpha", type=_rate, metavar="P", help="The chance of flagging an unmarked text. Default: 1e-5."
)


def moment(text: str) -> datetime:
    if ago := re.fullmatch(r"(\d{1,4})([smhdw])", text):
        return datetime.now(UTC) - timedelta(**{AGE_UNITS[ago[2]]: int(ago[1])})
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(
            f"{text!r} is not a time; write 2027-01-31, 2027-01-31T09:00+01:00, 12h or 7d"
        ) from None


def client() -> Client:
    return click.get_current_context().with_resource(connect())


def owner() -> Caller:
    local = client()
    if not isinstance(local, LocalClient):
        raise WiremarkError("this command needs the store itself; run it on the server, without WIREMARK_URL")
    return local.caller


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    """The options that the user set, so that every default stays in one place: the service's models."""
    return {name: value for name, value in values.items() if value is not None and value != ()}


def build(model: type[Model], values: Mapping[str, Any]) -> Model:
    """A service model from a command's values. A wrong one is named as it was typed."""
    try:
        return model(**given(values))
    except ValidationError as error:
        raise WiremarkError("; ".join(map(_as_typed, error.errors()))) from None


def _as_typed(problem: Mapping[str, Any]) -> str:
    for option in click.get_current_context().command.params:
        if isinstance(option, click.Option) and (option.name,) == problem["loc"][:1]:
            # Our own checks quote the value where that helps.
            value = "" if problem["type"] == "value_error" else f" {problem['input']!r:.80}"
            return f"{option.opts[0]}{value}: {describe(problem)}"
    return explain([problem])


def reading(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options on how to read files, and passes them as `read`."""
    names = ("text_column", "id_column", "encoding", "include", "exclude")

    @wraps(command)
    def with_read(**values: Any) -> None:
        command(read=build(ReadOptions, {name: values.pop(name) for name in names}), **values)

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
        try:
            if path != "-":
                walk(path, ReadOptions())
        except WiremarkError as error:
            if len(path.split()) > 3 and "/" not in path:
                raise WiremarkError(f"{error}. To give the text itself, pipe it in and write -") from None
            raise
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
