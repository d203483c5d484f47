"""The include and exclude options."""

import fnmatch
import re
from functools import lru_cache

from .items import Unread, skipped
from .options import ReadOptions


@lru_cache(maxsize=64)
def _matcher(globs: tuple[str, ...]) -> re.Pattern[str]:
    """Matches "/PATH/" where a glob fits the file or a folder above it, starting at any depth."""
    patterns = []
    for glob in globs:
        anchored = glob.startswith(("/", "./"))
        body = glob.removeprefix("./").strip("/").removeprefix("**/")
        for form in (body, body.replace("/**/", "/")):
            patterns.append(fnmatch.translate(f"{'' if anchored else '*'}/{form}/*"))
    return re.compile("|".join(patterns), re.IGNORECASE)


def left_out(source: str, relative: str, options: ReadOptions, *, is_folder: bool = False) -> Unread | None:
    path = f"/{relative}/"
    if options.exclude and _matcher(tuple(options.exclude)).match(path):
        return skipped(source, "matches an exclude pattern", "excluded")
    # The files inside a folder or a zip file are judged one by one, and a gzip file by the name inside it.
    if not options.include or is_folder or relative.lower().endswith(".zip"):
        return None
    included = _matcher(tuple(options.include))
    if not included.match(path) and not included.match(f"/{relative.removesuffix('.gz')}/"):
        return skipped(source, "matches no include pattern", "excluded")
    return None
