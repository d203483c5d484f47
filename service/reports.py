"""What a signed report says about a job, or about one of its documents."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import orjson
from pydantic import Field

from ..core import signing
from ..core.errors import WiremarkError
from ..core.scores import POSSIBLE_ALPHA, Verdict
from . import profiles, wording
from .evidence import item_row, origins, stored_item
from .history import Label, Search, search_history
from .jobs import Job, Paging, get_job, get_results, visible
from .operation import Caller, NotFound, Options, Role
from .originals import find_text
from .report_key import signing_key
from .rows import Row

if TYPE_CHECKING:
    from jinja2 import Template

PRINTED_ITEMS = 500
EXCERPTED_ITEMS = 1000
EXCERPTS_PER_ITEM = 20
EXCERPT_CHARACTERS = 2000

# Named one by one, so that a new field of a row, which might hold text, is never signed and sent unawares.
SCORES = {"scored", "green", "z_score", "p_value", "log_p", "q_value"}
FINDING = {"profile", "verdict", "spans", "group", *SCORES}
ABOUT = {"id", "position", "source", "line", "sha256", "file_sha256", "time", "error", "hidden", "lookalikes"}
ITEM: dict[str, Any] = dict.fromkeys(FINDING | ABOUT, True) | {"scores": {"__all__": FINDING}}
JOB = {"id", "kind", "state", "error", "caller", "corpus", "schedule", "created", "finished"}


class ReportOptions(Options):
    format: Literal["json", "html"] = "json"
    """`html` is for printing. Both are signed."""
    id: Label | None = None
    """Report only the document with this id."""
    position: int | None = Field(default=None, ge=0, lt=10**18)
    """Report only the item at this position."""
    excerpts: bool = False
    """Quote the marked passages. Without this, a report holds none of the documents' text."""

    @property
    def is_whole_job(self) -> bool:
        return self.id is None and self.position is None


def report(caller: Caller, job_id: str, options: ReportOptions) -> Iterator[bytes]:
    """The signed file, piece by piece. Whatever can be refused is refused before the first piece."""
    caller.require(Role.AUDITOR, "a report")
    job = get_job(caller, job_id)
    if job.summary is None:
        raise WiremarkError(f"job {job.id} is still {job.state}; a report needs a job that has ended")
    pages: Iterable[list[Row]]
    if not options.is_whole_job:
        pages = [_chosen(caller, job, options)]
    elif options.format == "html" and job.done > PRINTED_ITEMS:
        pages = [_notable(caller, job)]
    else:
        suspects = sum(job.verdicts.get(verdict, 0) for verdict in (Verdict.WATERMARKED, Verdict.POSSIBLE))
        if options.excerpts and suspects > EXCERPTED_ITEMS:
            raise WiremarkError(
                f"job {job.id} has {suspects:,} texts with marked passages, and a report quotes at most "
                f"{EXCERPTED_ITEMS:,}; leave out the excerpts, or report one document"
            )
        pages = _all(caller, job)
    key = signing_key(caller.store)
    summary = _summary(caller, job, options) | {"key": signing.fingerprint(key.public_key())}
    items = _items(caller, job, pages, options.excerpts)
    body = _json(items) if options.format == "json" else _html(job, summary, items)
    return signing.sign(key, options.format, summary, body)


def _summary(caller: Caller, job: Job, options: ReportOptions) -> dict[str, Any]:
    assert job.summary
    used = [info for info in profiles.list_profiles(caller) if info.name in job.profiles]
    return {
        "issued": datetime.now(UTC).isoformat(timespec="seconds").replace("+00:00", "Z"),
        "issued_to": caller.name,
        "software": f"wiremark {version('wiremark')}",
        "scope": "job" if options.is_whole_job else "document",
        "excerpts": options.excerpts,
        "job": job.model_dump(mode="json", include=JOB),
        "alpha": job.alpha,
        "possible_alpha": POSSIBLE_ALPHA,
        "profiles": [
            {
                "name": info.name,
                "scheme": info.scheme,
                "detector_version": info.format["version"],
                "format": info.format,
            }
            for info in used
        ],
        "submitted": job.total,
        "results": job.done,
        "verdicts": job.model_dump(mode="json")["verdicts"],
        "expected_false_flags": job.summary.expected_false_flags,
        "corpus": job.report and job.report.model_dump(mode="json"),
    }


def _all(caller: Caller, job: Job) -> Iterator[list[Row]]:
    cursor: str | None = "0"
    seen = 0
    while cursor and (page := get_results(caller, job.id, Paging(cursor=cursor))).rows:
        yield page.rows
        cursor, seen = page.next, seen + len(page.rows)
    if seen != job.done:
        raise WiremarkError(f"job {job.id} had {job.done:,} results, and {seen:,} are stored; none is signed")


def _found(caller: Caller, job: Job, **search: Any) -> list[Row]:
    """History shows an item's strongest finding only, so each is fetched again with all of them."""
    found = search_history(caller, Search(job=job.id, **search)).rows
    return [item_row(caller, job.id, position) for position in sorted({row.position for row in found})]


def _chosen(caller: Caller, job: Job, options: ReportOptions) -> list[Row]:
    if options.position is not None:
        rows = [item_row(caller, job.id, options.position)]
    else:
        rows = _found(caller, job, id=options.id, limit=PRINTED_ITEMS + 1)
    if len(rows) > PRINTED_ITEMS:
        raise WiremarkError(
            f"more than {PRINTED_ITEMS} items have that id; give a position, or report the job"
        )
    if not rows or options.id not in (None, rows[0].id):
        raise NotFound(f"job {job.id} has no document {options.id!r}; `wiremark job results` lists the ids")
    return rows


def _notable(caller: Caller, job: Job) -> list[Row]:
    rows: list[Row] = []
    for verdict in (Verdict.WATERMARKED, Verdict.POSSIBLE, Verdict.WEAK, Verdict.ERROR):
        if room := PRINTED_ITEMS - len(rows):
            rows += _found(caller, job, verdict=verdict, limit=room)
    return rows


def _items(
    caller: Caller, job: Job, pages: Iterable[list[Row]], excerpts: bool
) -> Iterator[list[dict[str, Any]]]:
    for rows in pages:
        with caller.store.db.read() as connection:
            made = origins(connection, {row.sha256 for row in rows if row.sha256 and row.kind == "detect"})
        items = [row.model_dump(mode="json", include=ITEM) for row in rows]
        for row, item in zip(rows, items, strict=True):
            origin = made.get(row.sha256 or "")
            item["made_by"] = origin and origin.model_dump(mode="json")
            if excerpts and row.spans:
                item |= _excerpts(caller, row)
        yield items
    if get_job(caller, job.id).finished != job.finished:
        raise WiremarkError(f"job {job.id} was retried while its report was written; ask for it again")


def _excerpts(caller: Caller, row: Row) -> dict[str, Any]:
    with caller.store.db.read() as connection:
        job, result = visible(caller, connection, row.job), stored_item(connection, row.job, row.position)
    try:
        text = find_text(caller.store, job, result)
    except WiremarkError as error:
        return {"excerpts_missing": str(error)}
    cuts = [
        (span.start, min(span.end, span.start + EXCERPT_CHARACTERS)) for span in row.spans[:EXCERPTS_PER_ITEM]
    ]
    return {"excerpts": [{"start": start, "end": end, "text": text[start:end]} for start, end in cuts]}


def _json(pages: Iterable[list[dict[str, Any]]]) -> Iterator[bytes]:
    yield b'"items":['
    for number, items in enumerate(pages):
        yield (b",\n" if number else b"\n") + b",\n".join(map(orjson.dumps, items))
    yield b"\n],\n"


@cache
def _page() -> "Template":
    return wording.templates(Path(__file__).with_name("data")).get_template("report.html")


def _html(job: Job, summary: dict[str, Any], pages: Iterable[list[dict[str, Any]]]) -> list[bytes]:
    items = [item for page in pages for item in page]
    gammas = {profile["name"]: profile["format"]["gamma"] for profile in summary["profiles"]}
    return [_page().render(job=job, summary=summary, items=items, gammas=gammas).encode()]
