"""A profile: everything needed to make a mark, and to find it years later."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

FORMAT_VERSION = 1
"""`format["version"]` of new profiles. It covers the canonical form, units, colours and window grid."""


@dataclass(frozen=True)
class Profile:
    """All but `settings` is the profile's identity, which never changes."""

    name: str
    scheme: str
    key: bytes = field(repr=False)
    format: Mapping[str, Any]
    """JSON values that detection depends on: the format version, γ, the lexicon's or pipeline's version."""
    tokenizer: str | None = field(repr=False)
    """A copy of the model's tokenizer.json, for the schemes that mark while generating."""
    calibration: bytes = field(repr=False)
    """What the key was calibrated with. It derives from users' documents, so it is as secret as the key."""
    settings: Mapping[str, Any]
    """JSON values that only marking depends on: the model, strengths, precision."""
