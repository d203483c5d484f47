"""What a scheme supplies to the one detector, and where each scheme lives."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from importlib import import_module
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from .errors import WiremarkError
from .profile import Profile

# Imported on first use, so that a scan loads only the libraries that its profiles need.
SCHEMES = {
    "ssgw": ".generation.schemes:Ssgw",
    "kgw": ".generation.schemes:Kgw",
    "synonym": ".posthoc.synonym:Synonym",
    "dependency": ".posthoc.dependency:Dependency",
}


class Units(NamedTuple):
    """A text's scored units, in reading order."""

    ids: NDArray[np.uint64]
    """Units with equal ids are one unit, which counts at its first occurrence."""
    choices: NDArray[np.uint8] | None = None
    """Which alternative the text chose, where the id alone doesn't settle the colour."""


class Reader(Protocol):
    """Turns canonical text into units. It knows no key, so profiles share its work."""

    def read(self, texts: Sequence[str]) -> list[Units]: ...

    def locate(self, text: str) -> NDArray[np.int64]:
        """The start and end character of each unit that `read` gives: [units, 2]."""


class Colouring(Protocol):
    """A key's colours. Over random keys, each distinct unit is green independently with probability γ."""

    gamma: float

    def green(self, units: Units) -> NDArray[np.bool_]: ...


class Draft(NamedTuple):
    """The parts of a new profile that its scheme chooses."""

    format: Mapping[str, Any]
    tokenizer: str | None
    settings: Mapping[str, Any]


class Scheme(ABC):
    kind: ClassVar[Literal["generate", "embed"]]

    @abstractmethod
    def draft(self, preset: str | None, values: Mapping[str, Any]) -> Draft:
        """Check a user's options for a new profile, and fill in every default."""

    @abstractmethod
    def tune(self, profile: Profile, values: Mapping[str, Any]) -> Mapping[str, Any]:
        """The profile's settings with a user's changes. A change of identity is refused."""

    @abstractmethod
    def reader_id(self, profile: Profile) -> Hashable:
        """Equal for profiles whose readers give the same units."""

    @abstractmethod
    def reader(self, profile: Profile) -> Reader: ...

    @abstractmethod
    def colouring(self, profile: Profile) -> Colouring:
        """Cheap to make: calibration tries thousands of keys."""

    def phrase_reader(self, profile: Profile) -> Reader:
        """Reads some 30,000 common two-word phrases, to calibrate a key.

        A scheme whose own reader is slow, or needs whole sentences, supplies a quick likeness of it.
        """
        return self.reader(profile)


def get_scheme(name: str) -> Scheme:
    if name not in SCHEMES:
        raise WiremarkError(f"unknown scheme {name!r}; the schemes are {', '.join(SCHEMES)}")
    module, attribute = SCHEMES[name].split(":")
    scheme: Scheme = getattr(import_module(module, __package__), attribute)()
    return scheme
