"""An operation is one function, from which its HTTP route and its client method both follow."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any, Concatenate, Generic, ParamSpec, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict

from ..core.errors import WiremarkError
from .store import Store

P = ParamSpec("P")
R = TypeVar("R")

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,63}")


class Unauthorized(WiremarkError):
    pass


class Forbidden(WiremarkError):
    pass


class NotFound(WiremarkError):
    pass


STATUS = {Unauthorized: 401, Forbidden: 403, NotFound: 404}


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
        self.arguments(*args, **kwargs)
        return self.run(caller, *args, **kwargs)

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
