"""An operation is one function, from which its HTTP route and its client method both follow."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any, Concatenate, Generic, ParamSpec, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from ..core.errors import WiremarkError
from ..core.vault import WrongSecret
from . import journal
from .store import Store

P = ParamSpec("P")
R = TypeVar("R")

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,63}")
UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# Users' own texts and labels may hold anything, and are made storable where they are stored.
FREE_TEXT = frozenset({"items", "calibrate_on", "id", "caller"})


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

    @field_validator("*")
    @classmethod
    def _storable(cls, value: Any, info: ValidationInfo) -> Any:
        if info.field_name not in FREE_TEXT and _unstorable(value):
            raise ValueError("holds a NUL or a lone surrogate; remove it")
        return value


def _unstorable(value: Any) -> bool:
    if isinstance(value, str):
        return bool(UNSTORABLE.search(value))
    inside = value.items() if isinstance(value, dict) else value
    return isinstance(value, dict | list | tuple | BaseModel) and any(map(_unstorable, inside))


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
