"""Before a request's body is read: who sends it, and whether it may be that large."""

from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..core.documents.limits import MB
from ..service.operation import Caller, TooMany, Unauthorized
from ..service.store import Store
from ..service.tokens import authenticate

PREFIX = "/v1"
# JSON is parsed in memory, while uploads stream to disk.
JSON_BYTES = 64 * MB
# A parsed value takes some hundred bytes however short it is, and each follows one of these marks.
JSON_MARKS, MARKS = 2_000_000, (b",", b"[", b"{")
UPLOAD_BYTES = 16_384 * MB
UPLOADS = ("/files", "/parts")


class Gate:
    def __init__(self, app: ASGIApp, store: Store) -> None:
        self.app, self.store = app, store

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith(PREFIX):
            return await self.app(scope, receive, send)
        scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
        try:
            given = token.strip() if scheme.lower() == "bearer" else ""
            scope["caller"] = await run_in_threadpool(authenticate, self.store, given)
        except Unauthorized as error:
            refusal = JSONResponse({"detail": str(error)}, 401, {"www-authenticate": "Bearer"})
            return await refusal(scope, receive, send)
        except TooMany as error:
            refusal = JSONResponse({"detail": str(error)}, 429, {"retry-after": str(error.retry_after)})
            return await refusal(scope, receive, send)
        uploads = scope["path"].startswith(f"{PREFIX}/jobs/") and scope["path"].endswith(UPLOADS)
        await self.app(
            scope, limited(scope, receive, UPLOAD_BYTES if uploads else JSON_BYTES, not uploads), send
        )


def limited(scope: Scope, receive: Receive, limit: int, is_json: bool = False) -> Receive:
    """A `receive` that refuses a body as soon as it is known to be too large."""
    declared, seen, marks = int(Headers(scope=scope).get("content-length", 0)), 0, 0
    advice = "send the texts as a file" if is_json else "split it"

    async def checked() -> Message:
        nonlocal seen, marks
        if declared <= limit:
            message = await receive()
            seen += len(body := message.get("body", b""))
            marks += sum(map(body.count, MARKS)) if is_json else 0
        if max(declared, seen) > limit:
            raise HTTPException(413, f"the request is larger than the limit of {limit // MB:,} MB; {advice}")
        if marks > JSON_MARKS:
            raise HTTPException(
                413, f"the request has more than the limit of {JSON_MARKS:,} commas and brackets; {advice}"
            )
        return message

    return checked


async def _caller(request: Request, _: Annotated[object, Depends(HTTPBearer())]) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller


Authenticated = Annotated[Caller, Depends(_caller)]
