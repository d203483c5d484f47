"""Results as users see them."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import orjson
from pydantic import Field

from ..core.posthoc.request import Edit
from ..core.scores import Span, Verdict
from ..db.database import Record
from .digests import Digest
from .operation import Model, Time

Kind = Literal["generate", "embed", "detect"]


class Finding(Model):
    """A text's score under one profile. A submitter gets the verdict alone, from any kind of job."""

    verdict: Verdict
    profile: str | None = None
    z_score: float | None = None
    """Over the whole text's distinct units."""
    p_value: float | None = None
    """Exact, and corrected for the search for passages."""
    log_p: float | None = None
    """The natural logarithm of p, which still sorts where p is too small for a float."""
    q_value: float | None = None
    """Benjamini–Hochberg, over the job's documents and profiles; known once the job has ended."""
    scored: int | None = None
    green: int | None = None
    spans: list[Span] = Field(default_factory=list)
    """The marked passages, in characters of the text."""
    group: int | None = None
    """Shared by a job's flags that rest on one passage."""


class Row(Finding):
    """One item's result, with the finding that has the smallest p."""

    id: str
    job: str
    position: int
    """With `job`, the item's address, since ids may repeat. Positions ascend in input order, with gaps."""
    kind: Kind
    source: str | None
    line: int | None
    alpha: float
    sha256: str | None
    """Of the text in UTF-8; for generate and embed, of the marked text."""
    file_sha256: str | None
    error: str | None
    """Why the item was skipped, failed or came back unchanged."""
    time: Time

    scores: list[Finding] = Field(default_factory=list)
    """Detect: one for each profile."""
    hidden: int = 0
    """Detect: invisible characters that were ignored."""
    lookalikes: int = 0
    """Detect: look-alike letters that were read as Latin."""

    text: str | None = None
    """Generate: the completion. Embed: the marked text."""
    tokens: int | None = None
    finish_reason: str | None = None
    guided_share: float | None = None
    seed: int | None = None
    edits: list[Edit] = Field(default_factory=list)
    """Embed: with offsets into the original."""
    encoding: str | None = None
    """Embed: that of the text file which it came from."""

    caller: str | None = None
    """History: who submitted the job."""
    corpus: str | None = None
    superseded: bool = False
    """History: an error that a retry has replaced."""


def _finding(stored: Any, detail: dict[str, Any], digest: Digest | None, reveal: bool) -> dict[str, Any]:
    log_p = stored.log_p if reveal else None
    return {
        "verdict": stored.verdict,
        "profile": stored.profile,
        "z_score": stored.z_score if reveal else None,
        "p_value": None if log_p is None else math.exp(log_p),
        "log_p": log_p,
        "q_value": digest.q_value(log_p) if digest and log_p is not None else None,
        "scored": stored.scored if reveal else None,
        "green": stored.green if reveal else None,
        "spans": detail.get("spans", ()) if reveal else (),
        "group": digest.group_of.get((stored.profile, stored.position))
        if digest and log_p is not None
        else None,
    }


def fields(stored: Sequence[Record], digest: Digest | None, reveal: bool = True) -> dict[str, Any]:
    """A `Row`'s fields from an item's stored rows, best first. Only those of its kind are set."""
    best = stored[0]
    details: list[dict[str, Any]] = [orjson.loads(row.detail) if row.detail else {} for row in stored]
    findings = [_finding(row, detail, digest, reveal) for row, detail in zip(stored, details, strict=True)]
    values = {
        "id": best.document,
        "job": best.job,
        "position": best.position,
        "kind": best.kind,
        "source": best.source,
        "line": best.line,
        "alpha": best.alpha,
        "sha256": best.sha256,
        "file_sha256": best.file_sha256,
        "error": details[0].get("error"),
        "time": best.created,
        **findings[0],
    }
    if best.kind != "detect":
        return values
    if not reveal:
        # Even the order of profiles that found nothing would tell which scored higher.
        findings.sort(key=lambda finding: (finding["verdict"] != best.verdict, finding["profile"]))
        values["profile"] = findings[0]["profile"]
    notes = {name: details[0].get(name, 0) if reveal else 0 for name in ("hidden", "lookalikes")}
    return values | notes | {"scores": findings if best.profile else ()}
