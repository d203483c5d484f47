"""What planning knows about the thing that it cuts."""

from dataclasses import dataclass

from .items import storable
from .limits import Allowance
from .options import ReadOptions


@dataclass(slots=True)
class Input:
    """A file, an upload, or a member of an archive or message."""

    source: str
    filename: str
    """The name that tells the format."""
    size: int
    options: ReadOptions
    allowance: Allowance
    in_folder: bool = False
    depth: int = 0
    location: str | None = None
    """Set where parts may refer to the file in place."""
    stamp: str = ""
    relative: str = ""
    """The path that globs are matched against."""

    def member(self, source: str, filename: str, size: int, in_folder: bool) -> "Input":
        return Input(
            storable(source), filename, size, self.options, self.allowance, in_folder, self.depth + 1
        )
