"""Corpora and their schedules."""

from starlette.responses import Response

from ...service import corpora, jobs, schedules
from ...service.operation import NotFound
from .jobs import paging
from .routing import page
from .visit import Visit

SCHEDULE_ACTIONS = {
    "pause": schedules.pause_schedule,
    "resume": schedules.resume_schedule,
    "remove": schedules.remove_schedule,
}


@page("GET", "/corpora")
def corpus_list(visit: Visit) -> Response:
    return visit.show("corpora", corpora=corpora.list_corpora(visit.caller))


@page("POST", "/corpora", form=corpus_list)
def add_corpus(visit: Visit) -> Response:
    read = {name: visit.values[name] for name in ("text_column", "id_column") if name in visit.values}
    globs = {name: visit.values[name].split() for name in ("include", "exclude") if name in visit.values}
    added = corpora.add_corpus(
        visit.caller, visit.options(corpora.NewCorpus, *read, *globs, read=read | globs)
    )
    return visit.go(f"/corpora/{added.name}")


@page("GET", "/corpora/{name}")
def corpus_page(visit: Visit, name: str) -> Response:
    return visit.show(
        "corpus",
        corpus=corpora.get_corpus(visit.caller, name),
        flags=corpora.get_flags(visit.caller, name, paging(visit)),
        audits=jobs.list_jobs(visit.caller, jobs.JobQuery(corpus=name, limit=10)),
        schedules=[each for each in schedules.list_schedules(visit.caller) if each.corpus == name],
    )


@page("POST", "/corpora/{name}/scan")
def scan(visit: Visit, name: str) -> Response:
    job = corpora.queue_audit(visit.caller, name)
    visit.request.app.state.wake()
    return visit.go(f"/jobs/{job.id}")


@page("POST", "/corpora/{name}/remove")
def remove_corpus(visit: Visit, name: str) -> Response:
    corpora.remove_corpus(visit.caller, name)
    return visit.go("/corpora")


@page("GET", "/schedules")
def schedule_list(visit: Visit, **_: str) -> Response:
    return visit.show(
        "schedules",
        schedules=schedules.list_schedules(visit.caller),
        corpora={corpus.name: corpus for corpus in corpora.list_corpora(visit.caller)},
    )


@page("POST", "/schedules", form=schedule_list)
def add_schedule(visit: Visit) -> Response:
    schedules.add_schedule(visit.caller, visit.options(schedules.NewSchedule))
    return visit.go("/schedules")


@page("POST", "/schedules/{name}/{action}", form=schedule_list)
def change_schedule(visit: Visit, name: str, action: str) -> Response:
    if action not in SCHEDULE_ACTIONS:
        raise NotFound(f"the actions on a schedule are {', '.join(SCHEDULE_ACTIONS)}")
    SCHEDULE_ACTIONS[action](visit.caller, name)
    return visit.go("/schedules")
