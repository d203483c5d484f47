"""The client that talks to a server."""

import json
import logging
import random
import time
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import count
from typing import Any, cast

import httpx2
from pydantic import HttpUrl, TypeAdapter, ValidationError

from ..core.errors import WiremarkError
from ..core.spool import Spool
from . import inputs, wire
from .admission import check_key
from .client import Client, Progress
from .inputs import Input
from .jobs import Job
from .operation import STATUS, Operation, P, R, TooMany
from .reports import ReportOptions
from .specs import Spec

ERRORS = {status: error for error, status in STATUS.items()}
PIECE_BYTES = 1 << 20

log = logging.getLogger(__name__)


class Unavailable(WiremarkError):
    """The server or its database is away, perhaps only for a restart."""


@cache
def _adapter(returns: Any) -> TypeAdapter[Any]:
    return TypeAdapter(returns)


class HttpClient(Client):
    patience = 600.0
    """How many seconds a request may spend waiting for the token's limits, and `wait` for a restart."""

    def __init__(self, url: str, token: str) -> None:
        try:
            HttpUrl(url)
        except ValidationError:
            raise WiremarkError(
                f"the server's URL is {url!r}; give one such as http://127.0.0.1:8000"
            ) from None
        if not (token.strip().isascii() and token.strip().isprintable() and token.strip()):
            raise WiremarkError(
                "a server needs a token; set WIREMARK_TOKEN to one from `wiremark token create`"
            )
        self._http = httpx2.Client(
            base_url=f"{url.rstrip('/').removesuffix('/v1')}/v1",
            headers={"authorization": f"Bearer {token.strip()}"},
            timeout=httpx2.Timeout(600, connect=10),
        )

    def _request(self, method: str, path: str, **request: Any) -> bytes:
        return b"".join(self._stream(method, path, **request))

    def _stream(self, method: str, path: str, body: Spool | None = None, **request: Any) -> Iterator[bytes]:
        deadline = time.monotonic() + self.patience
        for attempt in count():
            if body:
                request["content"] = iter(partial(body.reader().read, PIECE_BYTES), b"")
            try:
                yield from self._send(method, path, **request)
                return
            except TooMany as refusal:
                if time.monotonic() + refusal.retry_after > deadline:
                    raise
                if attempt == 0:
                    log.warning("Waiting, because %s.", refusal)
                time.sleep(refusal.retry_after * random.uniform(1, 1.25))  # So that waiters spread out.

    def _send(self, method: str, path: str, **request: Any) -> Iterator[bytes]:
        try:
            with self._http.stream(method, path, **request) as reply:
                if reply.is_success:
                    yield from reply.iter_bytes()
                    return
                reply.read()
        except httpx2.HTTPError as error:
            server = self._http.base_url.netloc.decode()
            raise Unavailable(f"cannot reach the server at {server} ({error}); check WIREMARK_URL") from None
        try:
            detail = reply.json()["detail"]
        except (ValueError, KeyError, TypeError):
            detail = f"the server answered {reply.status_code} {reply.reason_phrase}; check WIREMARK_URL"
        if reply.status_code == STATUS[TooMany]:
            seconds = reply.headers.get("retry-after", "")
            raise TooMany(detail, max(int(seconds), 1) if seconds.isdecimal() else 1)
        if reply.status_code in (502, 503, 504):
            raise Unavailable(detail)
        raise ERRORS.get(reply.status_code, WiremarkError)(detail)

    def call(self, operation: Operation[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        names, options = operation.arguments(*args, **kwargs)
        request: dict[str, Any] = {}
        if options and operation.method == "GET":
            request["params"] = options.model_dump(mode="json", exclude_none=True)
        elif options:
            request["content"] = json.dumps(options.model_dump(mode="json", exclude_unset=True))
            request["headers"] = {"content-type": "application/json"}
        body = self._request(operation.method, operation.path.format(**names), **request)
        return cast(R, _adapter(operation.signature.return_annotation).validate_json(body))

    def _submit(self, given: Iterable[Input], spec: Spec, waits: bool, key: str | None) -> Job:
        headers = {} if key is None else {"idempotency-key": check_key(key)}
        # The inputs may be readable only once, and the request may have to be repeated.
        with Spool() as body:
            wire.write(body, spec, inputs.parts(given, spec.reading, carry=True))
            headers["content-length"] = str(body.size)
            query = {"wait": 0.5 if waits else 0}
            reply = self._request(
                "POST", f"/jobs/{spec.kind}/parts", body=body, params=query, headers=headers
            )
        return Job.model_validate_json(reply)

    def wait(self, job: str, progress: Progress | None = None) -> Job:
        found, heard = self.job(job), time.monotonic()
        while not found.ended:
            if progress:
                progress(found)
            seconds = 0.5 if progress else 30
            try:
                reply = self._request("GET", f"/jobs/{job}/wait", params={"wait": seconds})
                found, heard = Job.model_validate_json(reply), time.monotonic()
            except Unavailable as error:
                if time.monotonic() - heard > self.patience:
                    raise Unavailable(
                        f"{error}; the job is kept, so run `wiremark job wait {job}` later"
                    ) from None
                found.waiting_for = f"the server: {error}"
                time.sleep(1)
        return found

    def report(self, job: str, options: ReportOptions | None = None) -> Iterator[bytes]:
        query = (options or ReportOptions()).model_dump(mode="json", exclude_none=True)
        return self._stream("GET", f"/jobs/{self.job(job).id}/report", params=query)

    def close(self) -> None:
        self._http.close()
