"""The profiles of the schemes that mark while generating. No torch here."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, ClassVar

import orjson
from pydantic import BaseModel, Field
from tokenizers import Tokenizer

from ..errors import WiremarkError, validate
from ..profile import Profile
from ..scheme import Draft
from ..tokens import TokenScheme, fetch_tokenizer, token_format
from .settings import SSGW_PAPER, KgwSettings, ModelSettings, SsgwSettings


class Identity(BaseModel):
    gamma: float = Field(default=0.25, ge=0.01, le=0.9)


class GenerationScheme(TokenScheme):
    options: ClassVar[type[ModelSettings]]
    presets: ClassVar[Mapping[str, Mapping[str, Any]]]

    def draft(self, preset: str | None, values: Mapping[str, Any]) -> Draft:
        if (chosen := self.presets.get(preset or "default")) is None:
            raise WiremarkError(f"unknown preset {preset!r}; the presets are {', '.join(self.presets)}")
        gamma = validate(Identity, values).gamma
        settings = validate(self.options, {**chosen, **_without_gamma(values)})
        tokenizer = fetch_tokenizer(settings.model, settings.revision)
        return Draft(token_format(gamma), tokenizer, settings.model_dump())

    def tune(self, profile: Profile, values: Mapping[str, Any]) -> Mapping[str, Any]:
        if "gamma" in values and validate(Identity, values).gamma != profile.format["gamma"]:
            raise WiremarkError(
                "gamma is part of a profile's identity and cannot change; create a new profile"
            )
        old = validate(self.options, profile.settings)
        # A revision names a commit of one model.
        forgotten = {"revision": None} if values.get("model", old.model) != old.model else {}
        new = validate(self.options, {**profile.settings, **forgotten, **_without_gamma(values)})
        if (new.model, new.revision) != (old.model, old.revision):
            check_tokenizer(profile, new.model, fetch_tokenizer(new.model, new.revision))
        return new.model_dump()


class Ssgw(GenerationScheme):
    options = SsgwSettings
    presets: ClassVar = {"default": {}, "paper": SSGW_PAPER}


class Kgw(GenerationScheme):
    options = KgwSettings
    presets: ClassVar = {"default": {}, "paper": {}}


def _without_gamma(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name != "gamma"}


def check_tokenizer(profile: Profile, model: str, tokenizer: str) -> None:
    if profile.tokenizer is None or not _same_tokens(profile.tokenizer, tokenizer):
        raise WiremarkError(
            f"the tokenizer of model {model!r} is not the one stored in profile {profile.name!r}, so its "
            "marks could not be found; use a model with that tokenizer, or create a new profile"
        )


@lru_cache(maxsize=8)
def _same_tokens(stored: str, found: str) -> bool:
    """Whether both give every stored token the same id and merge alike. Extra control tokens do no harm."""
    ours, theirs = Tokenizer.from_str(stored), Tokenizer.from_str(found)
    vocabulary, other = ours.get_vocab(), theirs.get_vocab()
    controls = {token.content for token in theirs.get_added_tokens_decoder().values() if token.special}
    return (
        vocabulary.items() <= other.items()
        and other.keys() - vocabulary.keys() <= controls
        and _merges(ours) == _merges(theirs)
    )


def _merges(tokenizer: Tokenizer) -> Any:
    return orjson.loads(tokenizer.to_str())["model"].get("merges")
