"""Scanning one chunk for marks."""

from collections.abc import Sequence

from ..core.detection.detector import Detector
from ..core.profile import Profile
from ..db import audits
from .work import Item, Work, sha256

KEPT_DETECTORS = 4

_detectors: dict[tuple[tuple[str, bytes], ...], Detector] = {}


def detector(profiles: Sequence[Profile]) -> Detector:
    identity = tuple((profile.name, profile.key) for profile in profiles)
    _detectors[identity] = found = _detectors.pop(identity, None) or Detector(profiles)
    if len(_detectors) > KEPT_DETECTORS:
        del _detectors[next(iter(_detectors))]
    return found


def scan(work: Work) -> None:
    items = work.read()
    if work.job.corpus:
        items = _changed(work, items)
    detections = (
        detector(work.profiles).detect([item.document.text for item in items], work.job.alpha)
        if items
        else []
    )
    for item, found in zip(items, detections, strict=True):
        work.scored(
            item, item.document.text, found.scores, {"hidden": found.hidden, "lookalikes": found.lookalikes}
        )
    work.record()


def _changed(work: Work, items: list[Item]) -> list[Item]:
    """Documents whose text an earlier audit has scanned keep that verdict; the rest are returned."""
    with work.store.db.read() as connection:
        old = audits.reusable(
            connection, work.job, {item.file for item in items}, {item.document.id for item in items}
        )
    if not old:
        return items
    verdicts = {(known.file, known.document, known.sha256): known for known in old}
    changed = []
    for item in items:
        if known := verdicts.get((item.file, item.document.id, sha256(item.document.text))):
            work.known.append(known._replace(line=item.document.line))
        else:
            changed.append(item)
    return changed
