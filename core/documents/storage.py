"""Listing and opening files, on disk or behind an fsspec URL."""

import io
import os
import re
import stat
from typing import Any, BinaryIO

from ..errors import WiremarkError
from .limits import PART_BYTES

URL = re.compile(r"[a-z][a-z0-9+]+://")
CHANGED = "the file changed after the job was planned; scan it again"


def is_url(location: str) -> bool:
    return URL.match(location) is not None


def filesystem(url: str) -> tuple[Any, str]:
    import fsspec

    # fsspec would read what follows "::" as another URL, which a file's name must not be able to bring in.
    protocol = url.partition("://")[0]
    try:
        system = fsspec.get_filesystem_class(protocol)
        settings = system._get_kwargs_from_urls(url.partition("?")[0])
        return system(use_listings_cache=False, **settings), system._strip_protocol(url)
    except ImportError:
        package = "wiremark[s3]" if protocol.startswith("s3") else "its fsspec package"
        raise WiremarkError(f"{protocol}:// needs a package that is missing; install {package}") from None
    except ValueError:
        raise WiremarkError(f"can't open {protocol}:// URLs; give a path or an fsspec URL") from None


def remote_mtime(info: dict[str, Any]) -> str:
    """Each store has its own names. A content tag is best: listings and look-ups round times apart."""
    for name in ("ETag", "etag", "e_tag", "mtime", "LastModified", "last_modified", "updated", "created"):
        if info.get(name):
            return str(info[name]).strip('"')
    return ""


def stamp(size: int, mtime: str) -> str:
    return f"{size}:{mtime}"


def open_unchanged(location: str, expected: str) -> BinaryIO:
    if is_url(location):
        system, path = filesystem(location)
        info = system.info(path)
        if stamp(info["size"] or 0, remote_mtime(info)) != expected:
            raise WiremarkError(CHANGED)
        # fsspec's own files can't limit the length of a line.
        return io.BufferedReader(system.open(path, "rb", block_size=2 * PART_BYTES))
    # The walk resolved every link. One that has appeared since could lead out of the corpus.
    if os.path.realpath(location) != location:
        raise WiremarkError(CHANGED)
    stream = open(location, "rb", opener=_open_at_once)  # noqa: SIM115
    found = os.fstat(stream.fileno())
    if not stat.S_ISREG(found.st_mode) or stamp(found.st_size, str(found.st_mtime_ns)) != expected:
        stream.close()
        raise WiremarkError(CHANGED)
    return stream


def _open_at_once(path: str, flags: int) -> int:
    """Opening a pipe that took the file's place would otherwise wait for ever."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))
