"""The routes that take a job's input, and the one that waits for it."""

import asyncio
import json
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from ..core.documents import Part
from ..core.errors import WiremarkError, validate
from ..core.spool import Spool
from ..db import jobs as stored_jobs
from ..service import inputs, jobs, submission, wire
from ..service.inputs import Prompt, Text
from ..service.jobs import Job
from ..service.operation import Caller
from ..service.rows import Kind
from ..service.specs import SPECS, Detect, Embed, Generate, Spec
from .forms import read_form
from .gate import Authenticated

router = APIRouter(prefix="/jobs", tags=["jobs"])

Wait = Annotated[
    float, Query(ge=0, le=60, description="Seconds to wait for the job to end before answering.")
]


class DetectJob(Detect):
    items: list[Text | str] = Field(min_length=1, fail_fast=True)


class EmbedJob(Embed):
    items: list[Text | str] = Field(min_length=1, fail_fast=True)


class GenerateJob(Generate):
    items: list[Prompt | str] = Field(min_length=1, fail_fast=True)


@dataclass
class Submission:
    """What the routes that take a job have in common."""

    request: Request
    caller: Authenticated
    wait: Wait = 0
    idempotency_key: Annotated[
        str | None, Header(description="The same request under the same key gives the same job.")
    ] = None

    async def __call__(self, spec: Spec, parts: Iterable[Part]) -> Job:
        job = await run_in_threadpool(
            submission.submit, self.caller, spec, parts, idempotency_key=self.idempotency_key
        )
        self.request.app.state.wake()
        return await _settled(self.caller, job, self.wait)

    async def items(self, job: DetectJob | EmbedJob | GenerateJob) -> Job:
        spec = SPECS[job.kind].model_validate(job.model_dump(exclude={"items"}))
        return await self(spec, inputs.parts(job.items, spec.reading, carry=True))


Submit = Annotated[Submission, Depends()]


async def _settled(caller: Caller, job: str, seconds: float) -> Job:
    def has_ended() -> bool:
        with caller.store.db.read() as connection:
            return stored_jobs.state(connection, job) in stored_jobs.ENDED

    start = time.monotonic()
    while (waited := time.monotonic() - start) < seconds:
        # Often at first, so that a short job is answered promptly.
        await asyncio.sleep(min(max(waited / 10, 0.005), 0.1))
        if await run_in_threadpool(has_ended):
            break
    return await run_in_threadpool(jobs.get_job, caller, job)


@router.post("/generate", status_code=202)
async def generate(submit: Submit, job: GenerateJob) -> Job:
    """Generate a marked text for each prompt."""
    return await submit.items(job)


@router.post("/embed", status_code=202)
async def embed(submit: Submit, job: EmbedJob) -> Job:
    """Mark existing texts."""
    return await submit.items(job)


@router.post("/detect", status_code=202)
async def detect(submit: Submit, job: DetectJob) -> Job:
    """Scan texts for marks."""
    return await submit.items(job)


def _spec(kind: Kind, options: str | bytes) -> Spec:
    try:
        values: Any = json.loads(options)
    except (ValueError, RecursionError):
        raise WiremarkError('options: not JSON; give an object such as {"alpha": 1e-6}') from None
    return validate(SPECS[kind], values)


UPLOAD_FORM = {
    "type": "object",
    "properties": {
        "files": {"type": "array", "items": {"type": "string", "format": "binary"}, "minItems": 1},
        "options": {
            "type": "string",
            "default": "{}",
            "description": "The job's JSON body, without `items`.",
        },
    },
    "required": ["files"],
    "additionalProperties": False,
}


@router.post(
    "/{kind}/files",
    status_code=202,
    openapi_extra={
        "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": UPLOAD_FORM}}}
    },
)
async def upload(submit: Submit, request: Request, kind: Kind) -> Job:
    """Submit documents, tables and archives. Each file's name tells its format."""
    async with read_form(request) as (fields, files):
        if fields.keys() - {"options"} or files.keys() != {"files"}:
            raise WiremarkError(
                "the form takes one or more files named `files`, and JSON text named `options`"
            )
        spec = _spec(kind, fields.get("options", "{}"))
        return await submit(spec, inputs.parts(files["files"], spec.reading, carry=True))


@router.post("/{kind}/parts", status_code=202, include_in_schema=False)
async def stream(submit: Submit, request: Request, kind: Kind) -> Job:
    """The Python client's route: any number of files in one request, already cut into parts."""
    with Spool() as spool:
        async for piece in request.stream():
            spool.write(piece)
        body = spool.reader()
        return await submit(_spec(kind, wire.read_spec(body)), wire.read_parts(body))


@router.get("/{job}/wait")
async def wait_for_job(caller: Authenticated, job: str, wait: Wait = 30) -> Job:
    """The job, as soon as it has ended or the time is up."""
    found = await run_in_threadpool(jobs.get_job, caller, job)
    return found if found.ended else await _settled(caller, job, wait)
