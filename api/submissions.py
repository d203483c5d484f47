"""The routes that take a job's input, and the one that waits for it."""

import asyncio
import json
import tempfile
import time
from collections.abc import Iterable
from typing import Annotated, Any, BinaryIO, cast

from fastapi import APIRouter, Form, Query, Request, UploadFile
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from ..core.documents import Part
from ..core.documents.limits import MB
from ..core.errors import WiremarkError, validate
from ..db import jobs as stored_jobs
from ..service import inputs, jobs, submission
from ..service.inputs import Prompt, Text, Upload
from ..service.jobs import Job
from ..service.operation import Caller
from ..service.rows import Kind
from ..service.specs import SPECS, Detect, Embed, Generate, Spec
from .gate import Authenticated

router = APIRouter(prefix="/jobs", tags=["jobs"])

Wait = Annotated[
    float, Query(ge=0, le=60, description="Seconds to wait for the job to end before answering.")
]


class DetectJob(Detect):
    items: list[Text | str] = Field(min_length=1)


class EmbedJob(Embed):
    items: list[Text | str] = Field(min_length=1)


class GenerateJob(Generate):
    items: list[Prompt | str] = Field(min_length=1)


async def _submit(request: Request, caller: Caller, spec: Spec, parts: Iterable[Part], wait: float) -> Job:
    job = await run_in_threadpool(submission.submit, caller, spec, parts)
    request.app.state.wake()
    return await _settled(caller, job, wait)


async def _settled(caller: Caller, job: str, seconds: float) -> Job:
    def has_ended() -> bool:
        with caller.store.db.read() as connection:
            return stored_jobs.state(connection, job) in stored_jobs.ENDED

    start = time.monotonic()
    while (waited := time.monotonic() - start) < seconds:
        # Often at first, so that a short job is answered promptly.
        await asyncio.sleep(min(max(waited / 10, 0.005), 0.25))
        if await run_in_threadpool(has_ended):
            break
    return await run_in_threadpool(jobs.get_job, caller, job)


async def _submit_items(
    request: Request, caller: Caller, job: DetectJob | EmbedJob | GenerateJob, wait: float
) -> Job:
    spec = SPECS[job.kind].model_validate(job.model_dump(exclude={"items"}))
    return await _submit(request, caller, spec, inputs.parts(job.items, spec.reading, carry=True), wait)


@router.post("/generate", status_code=202)
async def generate(request: Request, caller: Authenticated, job: GenerateJob, wait: Wait = 0) -> Job:
    """Generate a marked text for each prompt."""
    return await _submit_items(request, caller, job, wait)


@router.post("/embed", status_code=202)
async def embed(request: Request, caller: Authenticated, job: EmbedJob, wait: Wait = 0) -> Job:
    """Mark existing texts."""
    return await _submit_items(request, caller, job, wait)


@router.post("/detect", status_code=202)
async def detect(request: Request, caller: Authenticated, job: DetectJob, wait: Wait = 0) -> Job:
    """Scan texts for marks."""
    return await _submit_items(request, caller, job, wait)


def _spec(kind: Kind, options: str | bytes) -> Spec:
    try:
        values: Any = json.loads(options)
    except (ValueError, RecursionError):
        raise WiremarkError('options: not JSON; give an object such as {"alpha": 1e-6}') from None
    return validate(SPECS[kind], values)


@router.post("/{kind}/files", status_code=202)
async def upload(
    request: Request,
    caller: Authenticated,
    kind: Kind,
    files: list[UploadFile],
    options: Annotated[str, Form(description="The job's JSON body, without `items`.")] = "{}",
    wait: Wait = 0,
) -> Job:
    """Submit documents, tables and archives. Each file's name tells its format."""
    spec = _spec(kind, options)
    uploads = (Upload(file.filename or "-", file.file) for file in files)
    return await _submit(request, caller, spec, inputs.parts(uploads, spec.reading, carry=True), wait)


@router.post("/{kind}/parts", status_code=202, include_in_schema=False)
async def stream(request: Request, caller: Authenticated, kind: Kind, wait: Wait = 0) -> Job:
    """The Python client's route: any number of files in one request, already cut into parts."""
    with tempfile.SpooledTemporaryFile(4 * MB) as body:
        async for piece in request.stream():
            body.write(piece)
        body.seek(0)
        records = inputs.unframed(cast(BinaryIO, body))
        spec = _spec(kind, next(records, b""))
        return await _submit(request, caller, spec, map(inputs.received_part, records), wait)


@router.get("/{job}/wait")
async def wait_for_job(caller: Authenticated, job: str, wait: Wait = 30) -> Job:
    """The job, as soon as it has ended or the time is up."""
    found = await run_in_threadpool(jobs.get_job, caller, job)
    return found if found.ended else await _settled(caller, job, wait)
