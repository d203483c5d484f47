"""What a user asks of `embed`, and what comes back."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from ..scores import Score

MAX_CHARACTERS = 1_000_000

Term = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]


class EmbedOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    protect: list[Term] = Field(
        default_factory=list,
        max_length=10_000,
        description="Whole words and phrases that are never edited, in any capitals.",
    )
    target_p: float = Field(
        default=1e-9,
        gt=0,
        lt=1,
        description="The p at which `synonym` stops editing each few hundred words. "
        "Smaller makes more edits and a sturdier mark.",
    )


@dataclass(frozen=True, slots=True, order=True)
class Edit:
    """`text[start:end]`, which was `old`, became `new`. Offsets count characters before any edit."""

    start: int
    end: int
    old: str
    new: str


@dataclass(slots=True)
class Embedded:
    text: str
    edits: list[Edit]
    """In reading order, with offsets into the original."""
    score: Score
    """The detector's finding in `text`. An edited text is `watermarked` or `weak`."""
    reason: str | None = None
    """Why the text came back unchanged and unmarked."""
