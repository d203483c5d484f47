"""The list of jobs, and one job with its progress and results."""

from typing import Any

from starlette.responses import Response

from ...core.errors import validate
from ...core.scores import Verdict
from ...service import corpora, history, jobs
from ...service.jobs import Job, JobQuery, Paging
from ...service.reports import ReportOptions
from ..reports import download_report
from . import charts
from .routing import page
from .visit import Visit

PAGE_ROWS = 50
PICKED_ROWS = 10


def paging(visit: Visit, name: str = "cursor") -> Paging:
    return validate(Paging, {"cursor": visit.values.get(name), "limit": PAGE_ROWS})


@page("GET", "/jobs")
def job_list(visit: Visit) -> Response:
    found = jobs.list_jobs(visit.caller, visit.options(JobQuery, limit=PAGE_ROWS + 1))
    following = found[PAGE_ROWS - 1].id if len(found) > PAGE_ROWS else None
    return visit.show("jobs", jobs=found[:PAGE_ROWS], following=following)


def _for_auditors(visit: Visit, job: Job) -> dict[str, Any]:
    shown: dict[str, Any] = {"picked": {}, "chart": None, "changes": None}
    if not visit.has("auditor"):
        return shown
    if job.done > PAGE_ROWS:  # Or else they are all on the page anyway.
        for verdict in (Verdict.WATERMARKED, Verdict.ERROR) if job.kind == "detect" else (Verdict.ERROR,):
            if verdict in job.verdicts:
                search = history.Search(job=job.id, verdict=verdict, sort="oldest", limit=PICKED_ROWS)
                shown["picked"][verdict] = history.search_history(visit.caller, search).rows
    if job.done > 1:
        # One profile at a time, since the best of several would not follow the curve.
        shown["profile"] = profile = visit.values.get("profile", next(iter(job.profiles)))
        tally = validate(history.Tally, {"job": job.id, "profile": profile, "by": "z"})
        shown["chart"] = charts.histogram(history.count_history(visit.caller, tally))
    if job.report:
        shown["changes"] = corpora.get_changes(visit.caller, job.id, paging(visit, "changes"))
    return shown


@page("GET", "/jobs/{job}")
def job_page(visit: Visit, job: str) -> Response:
    found = jobs.get_job(visit.caller, job)
    results = jobs.get_results(visit.caller, job, paging(visit))
    if "open" in visit.values and found.state == "done" and found.total == len(results.rows) == 1:
        return visit.go(f"/jobs/{job}/items/{results.rows[0].position}")
    return visit.show(
        "job", job=found, results=results, many=found.done > PAGE_ROWS, **_for_auditors(visit, found)
    )


@page("POST", "/jobs/{job}/cancel")
def cancel(visit: Visit, job: str) -> Response:
    jobs.cancel_job(visit.caller, job)
    return visit.go(f"/jobs/{job}")


@page("POST", "/jobs/{job}/retry")
def retry(visit: Visit, job: str) -> Response:
    jobs.retry_job(visit.caller, job)
    visit.request.app.state.wake()
    return visit.go(f"/jobs/{job}")


@page("GET", "/jobs/{job}/report")
def report(visit: Visit, job: str) -> Response:
    return download_report(visit.caller, job, visit.options(ReportOptions))
