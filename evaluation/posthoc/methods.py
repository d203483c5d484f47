"""Methods that mark existing text."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from ...core.canonical import canonical
from ...core.errors import WiremarkError
from ...core.posthoc.editing import splice
from ...core.posthoc.embedding import embed
from ...core.posthoc.request import Edit, EmbedOptions
from ...core.profile import Profile
from ...core.scheme import get_scheme
from ..findings import Detect, Method, identity, profile_detector
from ..study import Study, digest

Mark = Callable[[list[str]], list[list[Edit]]]

WARM_UP = (
    "Many people believe that the old bridge is unsafe, and the council often says that it will build a new "
    "one because the river is also getting higher, but the work has not started yet."
)


class Marked(NamedTuple):
    texts: list[str]
    edits: list[list[Edit]]
    seconds: list[float]


class Editing(Method):
    @property
    @abstractmethod
    def marking(self) -> Any:
        """What marking depends on besides `detecting`, as JSON."""

    @abstractmethod
    def marker(self) -> Mark: ...

    @abstractmethod
    def places(self, texts: Sequence[str]) -> list[list[tuple[int, int]]]:
        """The words that some key might edit."""

    @abstractmethod
    def rekeyed(self, number: int) -> Self: ...

    def mark(self, study: Study, texts: Sequence[str]) -> Marked:
        def prepare() -> Mark:
            (marker := self.marker())([WARM_UP])
            return marker

        made = study.each(f"Marking {self.name}", ["mark", self.detecting, self.marking], texts, prepare, 10)
        edits = [[Edit(**edit) for edit in each] for each in made.values]
        return Marked(list(map(splice, texts, edits)), edits, made.seconds)


@dataclass(frozen=True)
class Embedding(Editing):
    """One of Wiremark's schemes, as `wiremark embed` runs it."""

    name: str
    profile: Profile

    @property
    def detecting(self) -> Any:
        return identity(self.profile)

    @property
    def marking(self) -> Any:
        return dict(self.profile.settings)

    def detector(self) -> Detect:
        return profile_detector(self.profile)

    def marker(self) -> Mark:
        def mark(texts: list[str]) -> list[list[Edit]]:
            results = embed(self.profile, texts, EmbedOptions())
            return [[] if isinstance(result, WiremarkError) else result.edits for result in results]

        return mark

    def places(self, texts: Sequence[str]) -> list[list[tuple[int, int]]]:
        reader = get_scheme(self.profile.scheme).reader(self.profile)
        forms = map(canonical, texts)
        return [[form.original(*place) for place in reader.locate(form.text).tolist()] for form in forms]

    def rekeyed(self, number: int) -> Self:
        return replace(self, profile=replace(self.profile, key=digest([self.profile.key.hex(), number])))
