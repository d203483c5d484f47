"""A route for each operation of the service."""

import inspect
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response
from pydantic import TypeAdapter

from ..service.operation import OPERATIONS, Operation
from .gate import Authenticated


def add_route(router: APIRouter, operation: Operation[..., Any]) -> None:
    returns = operation.signature.return_annotation
    adapter: TypeAdapter[Any] = TypeAdapter(returns)

    def endpoint(caller: Any, **arguments: Any) -> Response:
        body = adapter.dump_json(operation(caller, **arguments), exclude_unset=True)
        return Response(body, media_type="application/json")

    async def permitted(caller: Authenticated) -> None:
        """Before the options are checked, so that a caller without the role is told just that."""
        caller.require(operation.role)

    def over_http(parameter: inspect.Parameter) -> inspect.Parameter:
        if parameter.name == "caller":
            return parameter.replace(annotation=Authenticated)
        if operation.method == "GET" and parameter.annotation is not str:
            return parameter.replace(annotation=Annotated[parameter.annotation, Query()])
        return parameter

    parameters = map(over_http, operation.signature.parameters.values())
    endpoint.__signature__ = inspect.Signature(list(parameters))  # type: ignore[attr-defined]
    router.add_api_route(
        operation.path,
        endpoint,
        methods=[operation.method],
        name=operation.run.__name__,
        description=f"{operation.run.__doc__ or ''}\n\nRole: {operation.role}.".strip(),
        response_model=returns,
        dependencies=[Depends(permitted)],
        tags=[operation.path.split("/")[1]],
    )


def make_router() -> APIRouter:
    router = APIRouter()
    for operation in OPERATIONS:
        add_route(router, operation)
    return router
