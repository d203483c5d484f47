"""Whether people accept a method's substitutes, by the labels of Swords (Lee et al. 2021)."""

import gzip
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import spacy

from ...core.errors import WiremarkError
from ...core.posthoc.embedding import MIN_WORDS
from ...core.posthoc.pipeline import load_pipeline
from ..samples import sentences
from ..study import Study
from .methods import Editing


class Target(NamedTuple):
    text: str
    """Its sentence, or its whole context where the sentence is too short to mark."""
    offset: int
    labels: dict[str, bool]
    """For each substitute that people judged, whether at least half of them accepted it."""


def targets(path: Path) -> list[Target]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            return _targets(orjson.loads(file.read()))
    except (ValueError, LookupError, TypeError, EOFError, gzip.BadGzipFile):
        raise WiremarkError(
            f"{path} is not a Swords data set; give one like swords-v1.1_dev.json.gz"
        ) from None


def _targets(swords: dict[str, Any]) -> list[Target]:
    labels: dict[str, dict[str, bool]] = defaultdict(dict)
    for name, substitute in swords["substitutes"].items():
        votes = [label.startswith("TRUE") for label in swords["substitute_labels"][name] if label != "UNSURE"]
        labels[substitute["target_id"]][substitute["substitute"].lower()] = 0 < len(votes) <= 2 * sum(votes)
    found = []
    for name, target in swords["targets"].items():
        # Its contexts are hard-wrapped, and the offsets must hold.
        text, offset = (
            swords["contexts"][target["context_id"]]["context"].replace("\n", " "),
            target["offset"],
        )
        start, end = next((start, end) for start, end in sentences(text) if offset < end)
        if len(text[start:end].split()) >= MIN_WORDS:
            text, offset = text[start:end], offset - start
        found.append(Target(text, offset, labels[name]))
    return found


@cache
def _lemmatizer() -> Any:
    return spacy.load(load_pipeline().path or "", exclude=["parser", "ner", "senter"])


def judge(study: Study, method: Editing, every: list[Target], keys: int) -> list[bool | None]:
    """For each distinct edit of a target, whether it is acceptable, or None if it is unlabelled."""
    reached = [
        target
        for target, places in zip(every, method.places([target.text for target in every]), strict=True)
        if any(start <= target.offset < end for start, end in places)
    ]
    edits = {
        (index, edit)
        for key in range(keys)
        for index, found in enumerate(method.rekeyed(key).mark(study, [t.text for t in reached]).edits)
        for edit in found
        if edit.start <= reached[index].offset < edit.end
    }
    verdicts = []
    for index, edit in sorted(edits):
        text, _, labels = reached[index]
        doc = _lemmatizer()(text[: edit.start] + edit.new + text[edit.end :])
        # Substitutes are listed as lemmas.
        lemma = doc.char_span(edit.start, edit.start + len(edit.new), alignment_mode="expand").lemma_
        verdicts.append(
            max((labels[w.lower()] for w in (edit.new, lemma) if w.lower() in labels), default=None)
        )
    return verdicts
