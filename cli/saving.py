"""Writing the file that --output names."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ..core.documents.formats import FORMATS, suffix_of
from ..core.errors import WiremarkError


def check_format(target: Path, writable: tuple[str, ...], advice: str) -> None:
    """Refuses a name that promises another format, which no program could then open."""
    suffix = suffix_of(target.name)
    if FORMATS.get(suffix, "untyped") not in ("untyped", "text", *writable):
        raise WiremarkError(f"this command can't write a .{suffix} file; {advice}")


def check_replaceable(target: Path, what: str, *beginnings: bytes) -> None:
    """Only an earlier output may be replaced, never a document or a private key of the same name."""
    if target.is_file():
        with target.open("rb") as stream:
            head = stream.read(max(map(len, beginnings)))
        if head and not head.startswith(beginnings):
            raise WiremarkError(f"{target} exists and is not {what}; choose another --output, or delete it")


@contextmanager
def replacing(target: Path) -> Iterator[BinaryIO]:
    """The old file stays until the new one is whole."""
    if target.exists() and not target.is_file():  # A device or a pipe.
        with target.open("wb") as stream:
            yield stream
        return
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".wiremark-") as folder:
        with (draft := Path(folder, target.name)).open("wb") as stream:
            yield stream
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
