"""What a post-hoc scheme is given, and what it gives back. Importing this loads neither spaCy nor torch."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import BaseModel

from ..canonical import Canonical
from ..errors import WiremarkError, validate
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
        written = self.original[low:high].replace("’", "'")
        return self.locked.find(1, low, high) < 0 and written == self.text[start:end]


class PosthocScheme(Scheme):
    kind = "embed"
    options: ClassVar[type[BaseModel]]
    """The settings that a user may tune."""

    def tune(self, profile: Profile, values: Mapping[str, Any]) -> Mapping[str, Any]:
        if fixed := sorted(values.keys() & profile.format.keys()):
            raise WiremarkError(f"{fixed[0]} is part of a profile's identity; create a new profile instead")
        # A revision belongs to its model.
        same_model = values.get("model", profile.settings["model"]) == profile.settings["model"]
        kept = {**profile.settings, **({} if same_model else {"revision": None})}
        return validate(self.options, {**kept, **values}).model_dump()

    @abstractmethod
    def edits(self, profile: Profile, texts: Sequence[Parsed], options: EmbedOptions) -> list[list[Edit]]:
        """For each text, the edits that mark it: `editable`, not overlapping, in any order."""
