"""Before a request's body is read: who sends it, and whether it may be that large."""

from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..core.documents.limits import MB
from ..service.operation import Caller, Unauthorized
from ..service.store import Store
from ..service.tokens import authenticate

PREFIX = "/v1"
# JSON is parsed in memory, while uploads stream to disk.
JSON_BYTES = 64 * MB
UPLOAD_BYTES = 16_384 * MB
UPLOADS = ("/files", "/parts")


class Gate:
    def __init__(self, app: ASGIApp, store: Store) -> None:
        self.app, self.store = app, store

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith(PREFIX):
            return await self.app(scope, receive, send)
        headers = Headers(scope=scope)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        try:
            given = token.strip() if scheme.lower() == "bearer" else ""
            scope["caller"] = await run_in_threadpool(authenticate, self.store, given)
        except Unauthorized as error:
            refusal = JSONResponse({"detail": str(error)}, 401, {"www-authenticate": "Bearer"})
            return await refusal(scope, receive, send)
        uploads = scope["path"].startswith(f"{PREFIX}/jobs/") and scope["path"].endswith(UPLOADS)
        limit, declared, seen = (
            UPLOAD_BYTES if uploads else JSON_BYTES,
            int(headers.get("content-length", 0)),
            0,
        )

        async def limited() -> Message:
            nonlocal seen
            if max(declared, seen) > limit:
                advice = "split it" if uploads else "upload it as a file"
                raise HTTPException(
                    413, f"the request is larger than the limit of {limit // MB:,} MB; {advice}"
                )
            message = await receive()
            seen += len(message.get("body", b""))
            return message

        await self.app(scope, limited, send)


async def _caller(request: Request, _: Annotated[object, Depends(HTTPBearer())]) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller


Authenticated = Annotated[Caller, Depends(_caller)]
