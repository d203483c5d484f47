"""The methods that run on Wiremark's decode loop. The others in this folder build on `Generating`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ...core.errors import WiremarkError
from ...core.generation.engine import CPU_BATCH, GPU_BATCH, Engine
from ...core.generation.markers import Marker
from ...core.generation.request import Request
from ...core.generation.settings import ModelSettings
from ...core.models import pick_device
from ...core.profile import Profile
from ...core.profiles import tune_profile
from ..findings import Detect, Method, identity, profile_detector
from ..study import Made, Study

Write = Callable[[list[dict[str, Any]]], list[dict[str, Any]]]
"""From the fields of requests to their `text`, `tokens` and `guided` share."""


class Written(NamedTuple):
    texts: list[str]
    made: Made


def variant(profile: Profile, scheme: str, preset: Mapping[str, Any] | None = None) -> Profile:
    """Another scheme's or preset's settings, on the same model and key."""
    model = {name: profile.settings[name] for name in ModelSettings.model_fields}
    return tune_profile(replace(profile, scheme=scheme, settings=model), preset or {})


@dataclass(frozen=True)
class Generating(Method):
    """Marks as its profile says."""

    name: str
    profile: Profile
    device: str = "auto"
    temperature: float = 1.0

    @property
    def detecting(self) -> Any:
        return identity(self.profile)

    def detector(self) -> Detect:
        return profile_detector(self.profile)

    def marker(self, engine: Engine) -> Marker:
        return engine.marker

    def writer(self) -> Write:
        engine = Engine(self.profile, self.device)
        engine.marker = self.marker(engine)

        def write(requests: list[dict[str, Any]]) -> list[dict[str, Any]]:
            written = []
            for result in engine.generate(Request(**request) for request in requests):
                if isinstance(result, WiremarkError):
                    raise result
                written.append({"text": result.text, "tokens": result.tokens, "guided": result.guided_share})
            return written

        return write

    def write(self, study: Study, requests: Sequence[Mapping[str, Any]]) -> Written:
        made = study.each(
            f"Writing {self.name}",
            [type(self).__name__, self.detecting, self.profile.scheme, dict(self.profile.settings)],
            [{**request, "temperature": self.temperature} for request in requests],
            self.writer,
            CPU_BATCH if pick_device(self.device) == "cpu" else GPU_BATCH,
        )
        return Written([value["text"] for value in made.values], made)


class Unmarked(Generating):
    def marker(self, engine: Engine) -> Marker:
        return Marker()


class Comparison(Generating):
    """A method with a detector of its own, which may run the model."""

    @property
    def detecting(self) -> Any:
        return [type(self).__name__, identity(self.profile), dict(self.profile.settings)]
