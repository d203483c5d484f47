"""How quickly the console's pages load in Chromium. It fills an empty store, so give it a new home."""

import secrets
import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from playwright.sync_api import Browser, sync_playwright

from ...api.console.visit import COOKIE
from ...core import signing
from ...service import (
    JobQuery,
    NewCorpus,
    NewProfile,
    NewSchedule,
    NewToken,
    ReportOptions,
    Role,
    Search,
    sessions,
)
from ...service.local import LocalClient
from .. import servers
from .common import timed
from .history import DAYS, fill

OFFLINE = "disable-background-networking", "disable-component-update", "disable-sync", "disable-quic"
LARGEST = f"job-{DAYS // 2}"
FILTERS = (
    *("", "verdict=watermarked", "verdict=not_detected", f"job={LARGEST}", "corpus=corpus-1"),
    *("profile=profile-0&caller=caller-3", "min_z=4", "max_p=0.05", "id=document-12345"),
)


@contextmanager
def headless_chromium() -> Iterator[Browser]:
    flags = [f"--{flag}" for flag in (*OFFLINE, "disable-gpu", "no-first-run")]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


def _prepare(client: LocalClient, rows: int) -> None:
    fill(client.store, rows)
    for number in range(4):
        client.create_profile(NewProfile(name=f"profile-{number}", scheme="synonym"))
    client.add_corpus(NewCorpus(name="code", location=str(Path(__file__).parents[2] / "core" / "posthoc")))
    client.add_schedule(NewSchedule(name="yearly", corpus="code", cron="0 0 1 1 *"))
    client.audit("code")


def _addresses(client: LocalClient) -> list[str]:
    [flag] = client.history_page(Search(job=LARGEST, sort="strongest", limit=1)).rows
    [document] = client.history_page(Search(corpus="code", sort="strongest", limit=1)).rows
    item = f"jobs/{document.job}/items/{document.position}"
    return [
        *("", "?days=90", "check", "generate", "embed", "corpora", "corpora/code", "schedules", "profiles"),
        *("tokens", "log", "jobs", f"jobs/{LARGEST}", f"jobs/{LARGEST}/items/{flag.position}"),
        *(item, f"{item}?units={document.profile}", f"history/timeline?id={flag.id}"),
        *(f"history?sort={sort}&{by}".rstrip("&") for sort in ("newest", "strongest") for by in FILTERS),
        *("history?sort=oldest", "history?sort=strongest&cursor=-1.0_1"),
    ]


@contextmanager
def _in_chromium(client: LocalClient, session: str) -> Iterator[Callable[[str], float]]:
    """From the start of the navigation to the page's load event."""
    settings = client.store.settings
    serving = servers.serve("--no-workers", env=settings.environment(), log=settings.home / "log")
    with serving as url, headless_chromium() as browser:
        page = browser.new_page(base_url=url)
        page.context.add_cookies([{"name": COOKIE, "value": session, "url": url}])

        def load(address: str) -> float:
            reply = page.goto(address)
            if not (reply and reply.ok) or "sign-in" in page.url:
                raise click.ClickException(f"{address} did not load")
            return float(page.evaluate("performance.getEntriesByType('navigation')[0].loadEventStart"))

        yield load


def _time_report(client: LocalClient) -> None:
    key, items = signing.from_pem(client.report_key().pem.encode()), client.job(LARGEST).done
    with tempfile.TemporaryFile() as file:
        writing = timed(lambda: file.writelines(client.report(LARGEST)))[1]
        size = file.tell()
        file.seek(0)
        checking = timed(lambda: signing.verify(key, file))[1]
    print(f"report of {items:,} items: {size / 1e6:.0f} MB in {writing:.1f} s, verified in {checking:.2f} s")
    printing = timed(lambda: list(client.report(LARGEST, ReportOptions(format="html"))))[1]
    print(f"its printable page: {printing:.1f} s")


@click.command()
@click.option("--rows", default=1_000_000)
def main(rows: int) -> None:
    with LocalClient() as client:
        if not client.list_jobs(JobQuery(limit=1)):
            _prepare(client, rows)
        token = client.create_token(NewToken(name=f"timing-{secrets.token_hex(4)}", role=Role.ADMIN, days=1))
        session = sessions.begin(client.store, token.token)
        with _in_chromium(client, session) as load:
            print("   first   median")
            for address in _addresses(client):
                loads = [load(f"/console/{address}") for _ in range(3)]
                print(f"{loads[0]:5.0f} ms {statistics.median(loads):5.0f} ms  /{address}", flush=True)
        _time_report(client)


if __name__ == "__main__":
    main()
