"""Multipart forms whose files are spooled encrypted, all in one temporary file."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from ..core.errors import WiremarkError
from ..core.spool import Spool
from ..service.inputs import Upload
from ..service.wire import SPEC_BYTES

FILES = 10_000
FIELDS = 16


class _Parser(MultiPartParser):
    spool: Spool
    complete = False

    def on_headers_finished(self) -> None:
        super().on_headers_finished()
        if upload := self._current_part.file:
            upload.file.close()
            upload.file = Spool(after=self.spool)  # type: ignore[assignment]

    def on_end(self) -> None:
        self.complete = True


def _uploads(files: list[Any]) -> Iterator[Upload]:
    return (Upload(file.filename or "-", file.file.reader()) for file in files)


@asynccontextmanager
async def read_form(request: Request) -> AsyncIterator[tuple[dict[str, str], dict[str, Iterator[Upload]]]]:
    """A form's text fields and its files, by name."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise WiremarkError(
            "the request is not multipart/form-data; send files as `curl -F files=@FILE` does"
        )
    parser = _Parser(
        request.headers, request.stream(), max_files=FILES, max_fields=FIELDS, max_part_size=SPEC_BYTES
    )
    with Spool() as parser.spool:
        try:
            form = await parser.parse()
        except MultiPartException as error:
            raise WiremarkError(f"the form cannot be read: {error.message}") from None
        if not parser.complete:  # Half a file must not be scanned as if it were the whole.
            raise WiremarkError("the form is cut short; send it again")
        fields, files = {}, defaultdict(list)
        for name, value in form.multi_items():
            if isinstance(value, UploadFile):
                files[name].append(value)
            else:
                fields[name] = value
        yield fields, {name: _uploads(own) for name, own in files.items()}
