"""What a job is asked to do with its items."""

from typing import Annotated, ClassVar

from pydantic import AfterValidator, Field

from ..core.documents import ReadOptions
from ..core.generation.request import Sampling
from ..core.posthoc.request import EmbedOptions
from ..core.scores import DEFAULT_ALPHA, LARGEST_ALPHA, alpha_problem
from .operation import Name, Options


def _rate(alpha: float) -> float:
    if problem := alpha_problem(alpha):
        raise ValueError(problem)
    return alpha


Alpha = Annotated[
    float, AfterValidator(_rate), Field(json_schema_extra={"exclusiveMinimum": 0, "maximum": LARGEST_ALPHA})
]


class Spec(Options):
    kind: ClassVar[str]
    queue: ClassVar[str] = "cpu"

    read: ReadOptions = ReadOptions()
    """How to read files."""

    @property
    def reading(self) -> ReadOptions:
        return self.read


class Detect(Spec):
    kind = "detect"

    profiles: list[Name] = Field(default=[], max_length=1000)
    """Without any, every enabled profile."""
    alpha: Alpha = DEFAULT_ALPHA
    """The chance of flagging an unmarked text, for each profile."""


class Marking(Spec):
    profile: Name | None = None
    """Without it, the default profile."""


class Embed(Marking, EmbedOptions):
    kind = "embed"


class Generate(Marking, Sampling):
    """An item's own options go before these."""

    kind = "generate"
    queue = "gpu"

    system: str | None = None
    """A system prompt, for the items that have none."""

    @property
    def reading(self) -> ReadOptions:
        return self.read.model_copy(update={"keep_fields": True})


SPECS: dict[str, type[Spec]] = {spec.kind: spec for spec in (Detect, Embed, Generate)}
