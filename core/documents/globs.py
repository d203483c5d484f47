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
    if options.include and not is_folder and not _matcher(tuple(options.include)).match(path):
        return skipped(source, "matches no include pattern", "excluded")
    return None
