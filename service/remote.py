"""The client that talks to a server."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from typing import Any, cast

import httpx2
from pydantic import TypeAdapter

from ..core.errors import WiremarkError
from . import inputs
from .client import Client, Progress
from .inputs import Input
from .jobs import Job
from .operation import STATUS, Operation, P, R
from .reports import ReportOptions
from .specs import Spec

ERRORS = {status: error for error, status in STATUS.items()}


@cache
def _adapter(returns: Any) -> TypeAdapter[Any]:
    return TypeAdapter(returns)


class HttpClient(Client):
    def __init__(self, url: str, token: str) -> None:
        if not url.startswith(("http://", "https://")):
            raise WiremarkError(f"the server's URL is {url!r}; give one such as http://127.0.0.1:8000")
        if not (token.strip().isascii() and token.strip().isprintable() and token.strip()):
            raise WiremarkError(
                "a server needs a token; set WIREMARK_TOKEN to one from `wiremark token create`"
            )
        self._http = httpx2.Client(
            base_url=f"{url.rstrip('/')}/v1",
            headers={"authorization": f"Bearer {token.strip()}"},
            timeout=httpx2.Timeout(600, connect=10),
        )

    def _request(self, method: str, path: str, **request: Any) -> bytes:
        return b"".join(self._stream(method, path, **request))

    def _stream(self, method: str, path: str, **request: Any) -> Iterator[bytes]:
        try:
            with self._http.stream(method, path, **request) as reply:
                if reply.is_success:
                    yield from reply.iter_bytes()
                    return
                reply.read()
        except httpx2.HTTPError as error:
            server = self._http.base_url.netloc.decode()
            raise WiremarkError(
                f"cannot reach the server at {server} ({error}); check WIREMARK_URL"
            ) from None
        try:
            detail = reply.json()["detail"]
        except (ValueError, KeyError, TypeError):
            detail = f"the server answered {reply.status_code} {reply.reason_phrase}"
        raise ERRORS.get(reply.status_code, WiremarkError)(detail)

    def call(self, operation: Operation[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        names, options = operation.arguments(*args, **kwargs)
        request = {}
        if options and operation.method == "GET":
            request["params"] = options.model_dump(mode="json", exclude_none=True)
        elif options:
            request["json"] = options.model_dump(mode="json", exclude_unset=True)
        body = self._request(operation.method, operation.path.format(**names), **request)
        return cast(R, _adapter(operation.signature.return_annotation).validate_json(body))

    def _submit(self, given: Iterable[Input], spec: Spec, waits: bool) -> Job:
        parts = (part.dump() for part in inputs.parts(given, spec.reading, carry=True))
        body = inputs.framed(chain([spec.model_dump_json().encode()], parts))
        query = {"wait": 0.5 if waits else 0}
        return Job.model_validate_json(
            self._request("POST", f"/jobs/{spec.kind}/parts", content=body, params=query)
        )

    def wait(self, job: str, progress: Progress | None = None) -> Job:
        found = self.job(job)
        while not found.ended:
            if progress:
                progress(found)
            seconds = 0.5 if progress else 30
            found = Job.model_validate_json(
                self._request("GET", f"/jobs/{job}/wait", params={"wait": seconds})
            )
        return found

    def report(self, job: str, options: ReportOptions | None = None) -> Iterator[bytes]:
        query = (options or ReportOptions()).model_dump(mode="json", exclude_none=True)
        return self._stream("GET", f"/jobs/{self.job(job).id}/report", params=query)

    def close(self) -> None:
        self._http.close()
