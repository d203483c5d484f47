"""An operation is one function, from which its HTTP route and its client method both follow."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from itertools import chain, islice
from typing import Annotated, Any, Concatenate, Generic, ParamSpec, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ..core.errors import WiremarkError
from ..core.vault import WrongSecret
from . import journal
from .store import Store

P = ParamSpec("P")
R = TypeVar("R")

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,63}")
UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# Users' own texts and labels may hold anything, and are made storable where they are stored.
BULK = ("items", "calibrate_on")
FREE_TEXT = (*BULK, "id", "caller")
MOST_VALUES = 25_000


class Unauthorized(WiremarkError):
    pass


class Forbidden(WiremarkError):
    pass


class NotFound(WiremarkError):
    pass


class Conflict(WiremarkError):
    pass


class TooMany(WiremarkError):
    def __init__(self, message: str, retry_after: int = 1) -> None:
        super().__init__(message)
        self.retry_after = retry_after


STATUS = {Unauthorized: 401, Forbidden: 403, NotFound: 404, Conflict: 409, TooMany: 429, WrongSecret: 503}


def check_name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise ValueError(f"{name[:80]!r} is not a name: use up to 64 letters, digits, '.', '_', '@' and '-'")
    return name


Name = Annotated[str, AfterValidator(check_name)]
Time = Annotated[datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))]


class Model(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Options(Model):
    """What a user sends, where a misspelt option must not pass unnoticed."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _bounded(cls, given: Any) -> Any:
        """Each wrong value makes an error that is a hundred times its size, so their number comes first."""
        if isinstance(given, dict):
            bulk = [given[name] for name in BULK if isinstance(given.get(name), list)]
            rest = (value for value in given.values() if not any(value is entries for entries in bulk))
            for values in chain([rest], ([entry] for entry in chain(*bulk) if not isinstance(entry, str))):
                if any(True for _ in islice(_within(values), MOST_VALUES, None)):
                    raise ValueError(f"the options, or one item, hold more than {MOST_VALUES:,} values")
        return given

    @field_validator("*")
    @classmethod
    def _storable(cls, value: Any, info: ValidationInfo) -> Any:
        inside = () if info.field_name in FREE_TEXT else _within([value])
        if any(isinstance(each, str) and UNSTORABLE.search(each) for each in inside):
            raise ValueError("holds a NUL or a lone surrogate; remove it")
        return value


def _within(values: Iterable[Any]) -> Iterator[Any]:
    """The values and all that they hold, keys included, at any depth."""
    waiting = [values]
    while waiting:
        for value in waiting.pop():
            yield value
            if isinstance(value, dict):
                waiting += value.keys(), value.values()
            elif isinstance(value, list | tuple | BaseModel):
                waiting.append(value)


class Limits(Options):
    requests_per_minute: int = Field(default=120_000, ge=1, le=10**9)
    """For each API process. A minute's worth may come at once."""
    queued_jobs: int = Field(default=100_000, ge=1, le=10**9)
    """With this many unfinished jobs, the next must wait."""
    queued_items: int = Field(default=20_000_000, ge=1, le=10**15)
    """With this many items in unfinished jobs, the next must wait. One job may be of any size."""


class Role(StrEnum):
    """Each role can do what those before it can."""

    SUBMITTER = "submitter"
    AUDITOR = "auditor"
    ADMIN = "admin"


@dataclass(frozen=True)
class Caller:
    store: Store
    name: str
    role: Role
    limits: Limits | None = None
    """Those of the caller's token."""

    def has(self, role: Role) -> bool:
        return list(Role).index(self.role) >= list(Role).index(role)

    def require(self, role: Role, action: str = "this") -> None:
        if not self.has(role):
            raise Forbidden(f"{action} needs the {role} role, and {self.name!r} has the {self.role} role")


class Operation(Generic[P, R]):
    """Its parameters are the names in `path`, and at most one `Options`: the body, or a GET's query."""

    def __init__(self, method: str, path: str, role: Role, run: Callable[Concatenate[Caller, P], R]) -> None:
        self.method, self.path, self.role, self.run = method, path, role, run
        self.signature = inspect.signature(run)

    def __call__(self, caller: Caller, /, *args: P.args, **kwargs: P.kwargs) -> R:
        caller.require(self.role)
        names, options = self.arguments(*args, **kwargs)
        if self.method == "GET" or caller.role != Role.ADMIN:
            return self.run(caller, *args, **kwargs)
        asked = names | (options.model_dump(exclude_unset=True) if options else {})
        with journal.entry(caller.store, caller.name, self.run.__name__, asked) as details:
            result = self.run(caller, *args, **kwargs)
            details.update(journal.summary(result))
            return result

    def arguments(self, /, *args: Any, **kwargs: Any) -> tuple[dict[str, str], BaseModel | None]:
        """A call's names and options."""
        bound = self.signature.bind(None, *args, **kwargs).arguments
        try:
            names = {key: check_name(value) for key, value in bound.items() if f"{{{key}}}" in self.path}
        except ValueError as error:
            raise NotFound(str(error)) from None
        return names, next((value for value in bound.values() if isinstance(value, BaseModel)), None)


OPERATIONS: list[Operation[..., Any]] = []


def operation(
    method: str, path: str, role: Role
) -> Callable[[Callable[Concatenate[Caller, P], R]], Operation[P, R]]:
    def register(run: Callable[Concatenate[Caller, P], R]) -> Operation[P, R]:
        made = Operation(method, path, role, run)
        OPERATIONS.append(made)
        return made

    return register
