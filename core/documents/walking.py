"""Finding the files at a location."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any

from ..errors import WiremarkError
from .globs import left_out
from .items import Unread, explain, failed, skipped, storable
from .options import ReadOptions
from .storage import filesystem, is_url, remote_mtime

CREDENTIALS = re.compile(r"(?<=://)[^/]*@|\?.*")


@dataclass(slots=True)
class File:
    name: str
    """The source that users see: the location as typed, then `relative` for a folder's files."""
    relative: str
    location: str
    """The absolute path or URL to open."""
    size: int = 0
    mtime: str = ""
    """Changes when the file does."""
    in_folder: bool = False
    problem: Unread | None = None
    is_folder: bool = False
    """An excluded or unreadable folder. Nothing is known of the files under `relative`."""


# Gives a folder's entries in order, each with its name in the folder as both `name` and `relative`.
Lister = Callable[[str], Iterator[File]]


def walk(location: str, options: ReadOptions) -> Iterator[File]:
    """The files at a path or URL, by name within each folder. Raises at once if it can't be reached."""
    location = location.removeprefix("file://").removeprefix("local://")
    name = storable(CREDENTIALS.sub("", location) if is_url(location) else location)
    try:
        top, lister = _remote(name, location) if is_url(location) else _local(name, location)
        if not top.is_folder:
            return iter([top])
        entries = lister(top.location)
    except FileNotFoundError:
        raise WiremarkError(f"{name}: no such file or folder; check the path") from None
    except WiremarkError:
        raise
    except Exception as error:
        raise WiremarkError(f"{name}: {_unreachable(error)}") from None
    return _descend(name.rstrip("/") + "/", entries, lister, options)


def _unreachable(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno:
        return explain(error)
    return f"can't be reached ({type(error).__name__}); check the address and the credentials"


def _descend(root: str, entries: Iterator[File], lister: Lister, options: ReadOptions) -> Iterator[File]:
    stack = [("", entries)]
    while stack:
        prefix, entries = stack[-1]
        for file in entries:
            path = prefix + file.relative
            file.name, file.relative, file.in_folder = storable(root + path), storable(path), True
            if file.problem:
                file.problem.id = file.problem.source = file.name
            file.problem = left_out(file.name, path, options, is_folder=file.is_folder) or file.problem
            if file.is_folder and not file.problem:
                try:
                    stack.append((path + "/", lister(file.location)))
                    break
                except Exception as error:
                    file.problem = failed(file.name, f"the folder {_unreachable(error)}")
                    file.problem.kind = "folder"
            yield file
        else:
            stack.pop()


def _local(name: str, location: str) -> tuple[File, Lister]:
    found = os.stat(location)
    top = _describe(File(name, storable(os.path.basename(location)), os.path.realpath(location)), found)
    if top.problem:
        top.problem = failed(name, "a pipe, socket or device; give it as standard input, with -")
    return top, partial(_list_local, os.path.join(top.location, ""))


def _describe(file: File, found: os.stat_result) -> File:
    if stat.S_ISREG(found.st_mode):
        file.size, file.mtime = found.st_size, str(found.st_mtime_ns)
    elif stat.S_ISDIR(found.st_mode):
        file.is_folder = True
    else:
        file.problem = skipped(file.name, "a pipe, socket or device", "special")
    return file


def _list_local(root: str, folder: str) -> Iterator[File]:
    with os.scandir(folder) as scan:
        # Names alone are kept, so that a folder of a million files stays small.
        names = sorted(map(attrgetter("name"), scan))
    prefix = os.path.join(folder, "")
    os.stat(prefix + ".")  # Fails for a folder that can be listed but not entered.
    return (_local_entry(root, File(name, name, prefix + name)) for name in names)


def _local_entry(root: str, file: File) -> File:
    try:
        found = os.lstat(file.location)
        if stat.S_ISLNK(found.st_mode):
            target = os.path.realpath(file.location)
            if not os.path.join(target, "").startswith(root):
                file.problem = skipped(file.name, "a link that leads outside the folder", "link")
                return file
            file.location, found = target, os.stat(target)
            if stat.S_ISDIR(found.st_mode):
                file.problem = skipped(
                    file.name, "a link to a folder that is read under its own name", "link"
                )
                return file
        return _describe(file, found)
    except OSError as error:
        file.problem = failed(file.name, error)
        return file


def _remote(name: str, url: str) -> tuple[File, Lister]:
    system, path = filesystem(url)
    top = _remote_entry(url, system.info(path))
    top.name, top.location = name, url
    return top, _list_remote


def _list_remote(url: str) -> Iterator[File]:
    system, path = filesystem(url)
    listing = sorted(system.ls(path, detail=True), key=itemgetter("name"))
    # Object stores list a folder's own marker among its files.
    return (_remote_entry(url, info) for info in listing if info["name"].rstrip("/") != path.rstrip("/"))


def _remote_entry(folder: str, info: dict[str, Any]) -> File:
    name = info["name"].rstrip("/").rpartition("/")[2]
    file = File(name, name, f"{folder.removesuffix('/')}/{name}", info.get("size") or 0, remote_mtime(info))
    if info.get("islink") or info["type"] not in ("file", "directory") or name in (".", ".."):
        file.problem = skipped(name, "a link or special file, which could lead outside the folder", "link")
    elif info["type"] == "file" and info.get("size") is None:
        file.problem = failed(name, "the server doesn't state the file's size; download it first")
    else:
        file.is_folder = info["type"] == "directory"
    return file
