"""What a post-hoc scheme is given, and what it gives back. Importing this loads neither spaCy nor torch."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..canonical import Canonical
from ..profile import Profile
from ..scheme import Scheme
from .request import Edit, EmbedOptions

if TYPE_CHECKING:
    from spacy.tokens import Doc


@dataclass(frozen=True, eq=False)
class Parsed:
    """A text to be marked. A scheme sees only `text`, the canonical form, and all its offsets count there."""

    original: str
    form: Canonical
    doc: "Doc"
    locked: bytearray
    """1 for each character of `original` that must never be edited."""

    @property
    def text(self) -> str:
        return self.form.text

    def editable(self, start: int, end: int) -> bool:
        """Whether `text[start:end]` is unprotected, and hides no line end or other folded character."""
        low, high = self.form.original(start, end)
        return self.locked.find(1, low, high) < 0 and self.original[low:high] == self.text[start:end]


class PosthocScheme(Scheme):
    kind = "embed"

    @abstractmethod
    def edits(self, profile: Profile, texts: Sequence[Parsed], options: EmbedOptions) -> list[list[Edit]]:
        """For each text, the edits that mark it: `editable`, not overlapping, in any order."""
