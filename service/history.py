"""Searching and counting all results."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StringConstraints

from ..core.documents import storable
from ..core.scores import Verdict
from ..db import counts, history
from ..db.bins import NO_Z_BIN, Z_BIN_WIDTH
from . import digests, profiles, rows
from .jobs import Page
from .operation import Caller, Model, Name, Options, Role, Time, operation
from .rows import Kind, Row

Label = Annotated[str, AfterValidator(storable)]
Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-fA-F]{64}$", to_lower=True)]


class Filter(Options):
    since: Time | None = None
    """From this time on; UTC unless it has an offset."""
    until: Time | None = None
    """Before this time."""
    verdict: Verdict | None = None
    profile: Name | None = None
    """Show this profile's findings, rather than each item's strongest."""
    job: Name | None = None
    kind: Kind | None = None
    corpus: Name | None = None
    caller: Label | None = None
    id: Label | None = None
    """A document's id, which gives its timeline."""
    sha256: Sha256 | None = None
    """The SHA-256 of a text, or of the file that it came from."""
    min_z: float | None = None
    max_p: float | None = Field(default=None, gt=0, le=1)

    def stored(self) -> history.Filter:
        values = self.model_dump(mode="json", include=set(Filter.model_fields) - {"id", "since", "until"})
        since, until = (time.timestamp() if time else None for time in (self.since, self.until))
        return history.Filter(since=since, until=until, document=self.id, **values)


Sort = Literal["newest", "oldest", "strongest"]


class Search(Filter):
    sort: Sort = "newest"
    """`strongest` puts the smallest p first."""
    cursor: str | None = Field(
        default=None, pattern=r"^-?[0-9]{1,11}(\.[0-9]{1,21})?(e-[0-9]{1,3})?_[0-9]{1,18}$"
    )
    """The `next` of the page before."""
    limit: int = Field(default=100, ge=1, le=10_000)


class Tally(Filter):
    by: Literal["day", "corpus", "profile", "z"] = "day"
    """`z` gives a histogram with bins 0.5 wide; those at -6 and 20 hold everything beyond."""


class Count(Model):
    key: date | float | str | None
    """The day in UTC, the corpus, the profile, or the lower edge of a z bin."""
    total: int
    verdicts: dict[Verdict, int]


def check_profile(caller: Caller, by: Filter) -> None:
    """A mistyped name must not look like a clean history."""
    if by.profile:
        with caller.store.db.read() as connection:
            profiles.describe(connection, by.profile)


@operation("GET", "/history", Role.AUDITOR)
def search_history(caller: Caller, search: Search) -> Page:
    """Results of all jobs, without their texts."""
    time, _, last = (search.cursor or "").partition("_")
    with caller.store.db.read() as connection:
        found = history.page(
            connection,
            search.stored(),
            (float(time), int(last)) if last else None,
            search.limit + 1,
            search.sort,
        )
    if not found:
        check_profile(caller, search)
    shown = found[: search.limit]
    digest = digests.of_jobs(caller.store, {row.job for row in shown})
    page = [
        rows.fields([row], digest.get(row.job))
        | {"caller": row.caller, "corpus": row.corpus, "superseded": row.superseded}
        for row in shown
    ]
    for values in page:
        values.pop("scores", None)
    following = f"{shown[-1].sort_key!r}_{shown[-1].id}" if len(found) > search.limit else None
    return Page.model_validate({"rows": page, "next": following})


@operation("GET", "/history/counts", Role.AUDITOR)
def count_history(caller: Caller, tally: Tally) -> list[Count]:
    """Current results by verdict. By profile, each profile's verdicts count; else each item's strongest."""
    with caller.store.db.read() as connection:
        found = counts.counts(connection, tally.stored(), tally.by)
    if not found:
        check_profile(caller, tally)
    grouped: dict[date | float | str | None, dict[Verdict, int]] = defaultdict(dict)
    for key, verdict, number in found:
        if tally.by == "day":
            grouped[date(1970, 1, 1) + timedelta(key)][verdict] = number
        elif tally.by != "z":
            grouped[key or None][verdict] = number
        elif key != NO_Z_BIN:
            grouped[key * Z_BIN_WIDTH][verdict] = number
    return [
        Count(key=key, total=sum(verdicts.values()), verdicts=verdicts) for key, verdicts in grouped.items()
    ]


def all_rows(
    search: Callable[[Search], Page], by: Filter, limit: int | None = None, sort: Sort = "newest"
) -> Iterator[Row]:
    """Page through a search, up to `limit` rows."""
    cursor, left = None, float("inf") if limit is None else limit
    while left > 0:
        page = search(
            Search(
                sort=sort,
                cursor=cursor,
                limit=int(min(left, 2000)),
                **by.model_dump(include=set(Filter.model_fields)),
            )
        )
        yield from page.rows
        left -= len(page.rows)
        if (cursor := page.next) is None:
            return
