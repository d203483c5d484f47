"""How much the readers take on. docs/formats.md states each limit."""

from dataclasses import dataclass

from ..errors import WiremarkError

MB = 1 << 20
PART_BYTES = MB
PART_ROWS = 2000
TEXT_BYTES = 64 * MB
FILE_BYTES = 256 * MB
TAGS = 4_000_000
CELLS = 2_000_000
HTML_DEPTH = 10_000
NESTING = 4
ZIP_INDEX_BYTES = 32 * MB
EXPANSION = 100
FREE_EXPANSION = 128 * MB


def too_large(what: str, limit: int) -> WiremarkError:
    return WiremarkError(f"{what} is larger than the limit of {limit // MB} MB; split it")


def check_tags(count: int) -> None:
    """A parsed tag takes some hundred bytes, however short it is in the file."""
    if count > TAGS:
        raise WiremarkError(f"the document has more than the limit of {TAGS:,} tags; split it")


@dataclass(slots=True)
class Allowance:
    """The bytes that one file may still unpack to, shared by all the archives inside it."""

    left: int

    @classmethod
    def of(cls, size: int) -> "Allowance":
        return cls(FREE_EXPANSION + EXPANSION * size)

    def spend(self, size: int) -> None:
        if size > self.left:
            raise WiremarkError(
                f"unpacks to more than the limit of {FREE_EXPANSION // MB} MB plus {EXPANSION} times "
                "its own size; unpack it first"
            )
        self.left -= size
