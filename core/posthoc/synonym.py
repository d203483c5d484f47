"""The default post-hoc scheme: the mark is which member of a vetted set the text uses, context by context."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from ..errors import WiremarkError, validate
from ..green import KeyedHash
from ..profile import Profile
from ..scheme import Draft, Units
from .lexicon import VERSION, load_lexicon
from .lexicon_reader import MEMBERS, LexiconReader, PhraseReader, load_reader
from .request import Edit, EmbedOptions
from .scheme import Parsed, PosthocScheme


class SynonymSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    model: str = Field("distilbert/distilroberta-base", min_length=1, description="A masked language model.")
    revision: str | None = Field(None, description="The model's branch, tag or commit.")
    max_cost: float = Field(
        6.5, description="How many nats less likely than the original a substitute may be. Lower edits less."
    )


class SetColouring:
    """Members stand evenly round a circle, and the key and the context choose the half that is green.

    So each member is green with probability exactly ½, and every set has a green member and a red one.
    """

    gamma = 0.5

    def __init__(self, key: bytes) -> None:
        self._hash = KeyedHash(key, "synonym")

    def green(self, units: Units) -> NDArray[np.bool_]:
        assert units.choices is not None
        size, member = units.choices // MEMBERS, units.choices % MEMBERS
        turn = ((self._hash(units.ids) >> 8) * (2 * size) >> 56).astype(np.uint8)  # uniform below 2 * size
        green: NDArray[np.bool_] = (2 * member + turn) % (2 * size) < size
        return green


class Synonym(PosthocScheme):
    options = SynonymSettings

    def draft(self, preset: str | None, values: Mapping[str, Any]) -> Draft:
        if preset not in (None, "default"):
            raise WiremarkError(
                f"unknown preset {preset!r}; the synonym scheme has only default, "
                "and the paper's method is the dependency scheme"
            )
        format = {"lexicon": VERSION, "lexicon_digest": load_lexicon().digest, "gamma": SetColouring.gamma}
        return Draft(format, None, validate(SynonymSettings, values).model_dump())

    def reader_id(self, profile: Profile) -> Hashable:
        return "synonym", profile.format["lexicon"], profile.format["lexicon_digest"]

    def reader(self, profile: Profile) -> LexiconReader:
        version, digest = profile.format["lexicon"], profile.format["lexicon_digest"]
        if version not in range(1, VERSION + 1):
            raise WiremarkError(
                f"profile {profile.name!r} was made with lexicon {version}, and this Wiremark has lexicons "
                f"up to {VERSION}; upgrade Wiremark"
            )
        if (found := load_lexicon(version).digest) != digest:
            raise WiremarkError(
                f"profile {profile.name!r} was made with a lexicon whose digest is {digest}, and the "
                f"installed one's is {found}, so its marks would be missed; reinstall Wiremark"
            )
        return load_reader(version)

    def phrase_reader(self, profile: Profile) -> PhraseReader:
        return PhraseReader(load_lexicon(profile.format["lexicon"]))

    def colouring(self, profile: Profile) -> SetColouring:
        return SetColouring(profile.key)

    def edits(self, profile: Profile, texts: Sequence[Parsed], options: EmbedOptions) -> list[list[Edit]]:
        from .synonym_marking import Marker  # loads torch

        lexicon = load_lexicon(profile.format["lexicon"])
        settings = validate(SynonymSettings, profile.settings)
        return Marker(lexicon, self.reader(profile), self.colouring(profile), settings, options).mark(texts)
