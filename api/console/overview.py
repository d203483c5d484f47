"""The first page."""

from datetime import UTC, datetime, time, timedelta

from pydantic import Field
from starlette.responses import Response

from ...core.scores import Verdict
from ...service import corpora, history, jobs, status
from ...service.operation import Options
from . import charts
from .routing import page
from .visit import Visit

UNSCANNED = (Verdict.SKIPPED, Verdict.ERROR)


class Period(Options):
    days: int = Field(default=30, ge=7, le=366)


@page("GET", "/")
def overview(visit: Visit) -> Response:
    if not visit.has("auditor"):
        return visit.go("/check")
    days = visit.options(Period).days
    first = datetime.now(UTC).date() - timedelta(days - 1)
    tally = history.Tally(kind="detect", since=datetime.combine(first, time(), UTC))
    counted = {each.key: each.verdicts for each in history.count_history(visit.caller, tally)}
    by_day = {day: counted.get(day, {}) for day in (first + timedelta(later) for later in range(days))}
    scans = {
        day: sum(number for verdict, number in own.items() if verdict not in UNSCANNED)
        for day, own in by_day.items()
    }
    flags = {day: own.get(Verdict.WATERMARKED, 0) for day, own in by_day.items()}
    audited = [corpus for corpus in corpora.list_corpora(visit.caller) if corpus.audited]
    return visit.show(
        "overview",
        days=days,
        since=first,
        scanned=sum(scans.values()),
        totals={verdict: sum(own.get(verdict, 0) for own in by_day.values()) for verdict in Verdict},
        scans=charts.daily(scans, "document"),
        flags=charts.daily(flags, "flag", flags=True),
        status=status.get_status(visit.caller),
        corpora=sorted(audited, key=lambda corpus: corpus.audited or corpus.created, reverse=True)[:5],
        jobs=jobs.list_jobs(visit.caller, jobs.JobQuery(limit=5)),
    )
