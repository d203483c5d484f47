"""Finding the text behind a result again. A text counts only if its hash is the recorded one."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import orjson

from ..core.documents import Document, Part, ReadOptions, plan, read, walk
from ..core.documents.limits import MB
from ..core.errors import WiremarkError
from ..db import audits, schema
from ..db.database import Record
from . import bundles, named
from .store import Store
from .work import sha256

SEARCHED_BYTES = 1024 * MB


def find_text(store: Store, job: Record, result: Record) -> str:
    """Raises with the reason if the text can't be had."""
    if result.sha256 is None:
        raise WiremarkError("it could not be read")
    if job.kind != "detect":
        text: str | None = orjson.loads(result.output or "{}").get("text")
        if text is None:
            raise WiremarkError("it was purged")
        return text
    options = ReadOptions.model_validate(job.spec.get("read", {}))
    if job.has_inputs:
        entries = bundles.load(store, job.id, result.position, result.position + 1)
        if (text := _matching((entry.part for _, entry in entries), options, result)) is not None:
            return text
    elif not job.corpus:
        raise WiremarkError(
            "submitted texts are deleted some time after their job ends, and this one is gone"
        )
    if job.corpus and (text := _matching(_corpus_parts(store, result, options), options, result)) is not None:
        return text
    raise WiremarkError("its file has changed or moved since it was scanned")


def _matching(parts: Iterable[Part], options: ReadOptions, result: Record) -> str | None:
    searched = 0
    for part in parts:
        if not (result.source or "").startswith(part.source):
            continue
        if (searched := searched + part.size) > SEARCHED_BYTES:
            raise WiremarkError(f"it is not within the first {SEARCHED_BYTES // MB:,} MB of its file")
        for item in read(part, options):
            if (
                isinstance(item, Document)
                and item.id == result.document
                and sha256(item.text) == result.sha256
            ):
                return item.text
    return None


def _corpus_parts(store: Store, result: Record, options: ReadOptions) -> Iterator[Part]:
    """A source is the corpus's location, a file's path, and perhaps a member of that archive or message."""
    with store.db.read() as connection:
        root = named.find(connection, schema.corpora, result.corpus).location.rstrip("/")
        steps = result.source.removeprefix(f"{root}/").split("/")
        paths = ["/".join(steps[:stop]) for stop in range(1, len(steps) + 1)]
        # Only a file that an audit has listed is opened, whatever an archive calls its members.
        path = next(iter(audits.current_files(connection, result.corpus, paths)), None)
    with suppress(WiremarkError):
        # Without a path, the corpus may be one file.
        file = next(walk(f"{root}/{path}" if path else root, options), None)
        if file and not file.in_folder:
            yield from plan(
                replace(file, relative=path, in_folder=True) if path else file, options, carry=False
            )
