"""What a caller asks the decode loop for, and what comes back. No torch here."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ..scores import Score

MAX_NEW_TOKENS = 16_384
MAX_PROMPT_CHARACTERS = 1_000_000
SEEDS = 2**53
"""Seeds stay below this, so that JSON readers keep every digit."""


class Sampling(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    seed: int | None = Field(
        default=None, ge=0, lt=SEEDS, description="Fixes the text. When absent, one is drawn and reported."
    )
    max_new_tokens: int = Field(default=200, ge=1, le=MAX_NEW_TOKENS, description="The most tokens to write.")
    min_new_tokens: int = Field(
        default=0, ge=0, le=MAX_NEW_TOKENS, description="The model may not end its text before this many."
    )
    stop: list[Annotated[str, Field(min_length=1, max_length=256)]] = Field(
        default=[], max_length=16, description="The text ends before the first of these strings."
    )
    temperature: float = Field(default=1.0, ge=0, le=10, description="0 always takes the likeliest token.")
    top_k: int = Field(
        default=50, ge=0, le=1_000_000, description="Sample among this many tokens; 0 means all."
    )
    top_p: float = Field(
        default=1.0, gt=0, le=1, description="Sample among the likeliest tokens that hold this probability."
    )

    @model_validator(mode="after")
    def _lengths_agree(self) -> Self:
        if self.min_new_tokens > self.max_new_tokens:
            raise ValueError(
                f"min_new_tokens ({self.min_new_tokens}) is above max_new_tokens ({self.max_new_tokens})"
            )
        return self


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid")

    role: Literal["system", "user", "assistant"] = Field(description="Who speaks.")
    content: str = Field(description="What they say.")


class Request(Sampling):
    prompt: str | None = Field(
        default=None, description="Text to continue, or the user's message if the model has a chat template."
    )
    messages: list[Message] | None = Field(default=None, description="A conversation, instead of a prompt.")
    system: str | None = Field(default=None, description="A system prompt, for a model with a chat template.")

    @model_validator(mode="after")
    def _one_input(self) -> Self:
        if (self.prompt is None) == (self.messages is None):
            raise ValueError("give either prompt or messages")
        if self.system is not None and any(message.role == "system" for message in self.messages or ()):
            raise ValueError("give the system prompt once: as system or among the messages")
        return self


@dataclass(slots=True)
class Generated:
    text: str
    """The completion only."""
    tokens: int
    finish_reason: str
    """`end` (the model ended its text), `stop` (a stop string), `length` or `context` (no room left)."""
    guided_share: float
    """The share of steps whose bias came from the guidance logits."""
    seed: int
    score: Score
    """What the detector finds in `text` alone."""
