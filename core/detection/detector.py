"""The one detector: texts in, a verdict for each profile out."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ..arrays import join, previous_occurrences, starts_of
from ..canonical import Canonical, canonical
from ..errors import WiremarkError
from ..profile import FORMAT_VERSION, Profile
from ..scheme import Colouring, Reader, get_scheme
from ..scores import DEFAULT_ALPHA, POSSIBLE_ALPHA, Detection, Score, Span, Verdict, alpha_problem
from . import statistics
from .groups import Sketcher
from .passages import Passage, passages
from .windows import Windows, search

_BATCH_CHARACTERS = 500_000  # enough to hide NumPy's overhead, and few enough for the processor's cache


class Detector:
    """Keep one for many calls: its readers load once and remember the words that they have met."""

    def __init__(self, profiles: Sequence[Profile]) -> None:
        if not profiles:
            raise WiremarkError("there is no profile to scan for; create or import one first")
        self.profiles = list(profiles)
        readers: dict[Hashable, Reader] = {}
        self._scorers = []
        for profile in profiles:
            if (version := profile.format.get("version")) != FORMAT_VERSION:
                raise WiremarkError(
                    f"profile {profile.name!r} has format version {version}, and this Wiremark reads version "
                    f"{FORMAT_VERSION}; upgrade Wiremark"
                )
            scheme = get_scheme(profile.scheme)
            if (identity := scheme.reader_id(profile)) not in readers:
                readers[identity] = scheme.reader(profile)
            self._scorers.append(_Scorer(profile, readers[identity], scheme.colouring(profile)))
        self._readers = list(readers.values())

    def detect(self, texts: Iterable[str], alpha: float = DEFAULT_ALPHA) -> list[Detection]:
        if problem := alpha_problem(alpha):
            raise WiremarkError(problem)
        detections = []
        for forms in _batches(texts):
            readings = {id(reader): _Reading(reader, forms) for reader in self._readers}
            columns = [scorer.score(readings[id(scorer.reader)], alpha) for scorer in self._scorers]
            for form, *scores in zip(forms, *columns, strict=True):
                detections.append(Detection(scores, form.hidden, form.lookalikes))
        return detections

    def check(self, texts: Iterable[str], alpha: float = DEFAULT_ALPHA) -> list[Score]:
        """The verdicts of texts just marked with this detector's one profile."""
        if len(self.profiles) != 1:
            raise ValueError(f"check needs a detector of one profile, not {len(self.profiles)}")
        scores = [detection.scores[0] for detection in self.detect(texts, alpha)]
        for score in scores:
            if score.verdict in (Verdict.POSSIBLE, Verdict.NOT_DETECTED):
                score.verdict = Verdict.WEAK
        return scores


def _batches(texts: Iterable[str]) -> Iterator[list[Canonical]]:
    batch: list[Canonical] = []
    size = 0
    for text in texts:
        if batch and size + len(text) > _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
        batch.append(canonical(text))
        size += len(text) + 16
    if batch:
        yield batch


class _Reading:
    """A batch as one reader sees it, before any key: the texts' units end to end."""

    def __init__(self, reader: Reader, forms: list[Canonical]) -> None:
        self.forms = forms
        self.units, self.bounds = join(reader.read([form.text for form in forms]))
        self.previous = previous_occurrences(self.units.ids, self.bounds)

    def count(self, which: NDArray[np.bool_]) -> list[int]:
        """How many distinct units of each text are among `which`."""
        counts: list[int] = np.diff(starts_of(which & (self.previous < 0))[self.bounds]).tolist()
        return counts


class _Scorer:
    def __init__(self, profile: Profile, reader: Reader, colouring: Colouring) -> None:
        self.name, self.reader, self.colouring = profile.name, reader, colouring
        self.sketcher = Sketcher(profile.key)

    def score(self, reading: _Reading, alpha: float) -> list[Score]:
        gamma = self.colouring.gamma
        green = self.colouring.green(reading.units) if len(reading.previous) else np.zeros(0, np.bool_)
        windows = search(green, reading.previous, reading.bounds, gamma)
        best = np.zeros(len(reading.forms))
        np.minimum.at(best, windows.text, windows.log_p)

        scores = []
        counts = zip(reading.count(green), reading.count(np.ones_like(green)), best.tolist(), strict=True)
        for text, (greens, scored, best_window) in enumerate(counts):
            whole = statistics.log_p(greens, scored, gamma)
            log_p = min(whole, best_window)
            verdict = statistics.verdict(log_p, scored, gamma, alpha)
            score = Score(
                self.name, verdict, statistics.z_score(greens, scored, gamma), log_p, scored, greens
            )
            if verdict in (Verdict.WATERMARKED, Verdict.POSSIBLE):
                level = math.log(alpha if verdict is Verdict.WATERMARKED else POSSIBLE_ALPHA)
                self._explain(
                    score, reading, text, self._passages(reading, text, green, windows, whole, level)
                )
            scores.append(score)
        return scores

    def _passages(
        self,
        reading: _Reading,
        text: int,
        green: NDArray[np.bool_],
        windows: Windows,
        whole: float,
        level: float,
    ) -> list[Passage]:
        start, end = reading.bounds[text : text + 2]
        own = slice(*np.searchsorted(windows.text, [text, text + 1]))
        tested = np.stack([np.append(windows.start[own], start), np.append(windows.end[own], end)], axis=1)
        log_p = np.append(windows.log_p[own], whole)
        previous = reading.previous[start:end] - start
        kept = log_p <= level
        return passages(green[start:end], previous, self.colouring.gamma, tested[kept] - start, log_p[kept])

    def _explain(self, score: Score, reading: _Reading, text: int, found: list[Passage]) -> None:
        form = reading.forms[text]
        places = self.reader.locate(form.text)
        score.spans = tuple(
            Span(*form.original(int(places[start, 0]), int(places[end - 1, 1])), math.exp(log_p))
            for start, end, log_p in found
        )
        ids = reading.units.ids[reading.bounds[text] :]
        score.sketch = self.sketcher(np.concatenate([ids[start:end] for start, end, _ in found]))
