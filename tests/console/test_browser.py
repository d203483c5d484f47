"""The console in headless Chromium, against a real `wiremark serve` on loopback."""

import csv
import json
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from harness import ANSWER, marked, need, plain
from wiremark.core import signing
from wiremark.evaluation import servers
from wiremark.evaluation.benchmarks.console import headless_chromium
from wiremark.service import NewCorpus, NewToken, ReportOptions, Text, connect, profiles
from wiremark.service.local import LocalClient
from wiremark.service.settings import Settings

PATIENCE_MS = 120_000
NAME = "<img src=x onerror=alert(1)>'><svg onload=alert(2)>{{7*7}}.txt"
MARKUP = '</div></textarea></title><script>alert(3)</script><b id="injected">&amp; {{7*7}}</b>'


@pytest.fixture(scope="module")
def chromium():
    need("chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with headless_chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def site(chromium, tmp_path_factory, ssgw_profile):
    """A server without workers, so that a test chooses when `site.wait` does a job's work."""
    folder = tmp_path_factory.mktemp("site")
    with LocalClient(Settings(home=folder / "home")) as site:
        profiles.save(site.store, ssgw_profile)
        site.token, site.log = site.create_token(NewToken(name="admin", role="admin")).token, folder / "log"
        with servers.serve("--no-workers", env=site.store.settings.environment(), log=site.log) as site.url:
            yield site


@pytest.fixture
def page(chromium, site):
    """Signed in by keyboard. Any error in the browser's console, dialog or foreign request fails the test."""
    problems = []
    with chromium.new_context(base_url=site.url) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(site.url) or problems.append(request.url))
        page.goto("/")
        expect(page.get_by_label("Token")).to_be_focused()
        page.keyboard.insert_text(site.token)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("Overview")
        yield page
    assert problems == []


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def watch_job(page, site):
    expect(page.get_by_role("status")).to_contain_text("Queued")
    job = page.url.split("/")[-1].partition("?")[0]
    site.wait(job)
    return job


def download(page, control):
    with page.expect_download() as started:
        control.click()
    return Path(started.value.path())


def test_an_auditor_s_day(page, site, tmp_path):
    assert f"{site.url}/console/" in site.log.read_text()
    passage = marked(site.store, "main", 1, 80)
    rows = "".join(json.dumps({"id": f"row-{n}", "text": plain(n)}) + "\n" for n in range(60))
    files = {"essay.txt": f"{plain(99)} {passage}", "rows.jsonl": rows, "broken.pdf": "no"}
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    follow(page, "Check")
    page.get_by_label("Or drop files here").set_input_files([tmp_path / name for name in files])
    press(page, "Check")
    job = watch_job(page, site)
    expect(page.get_by_role("status")).to_contain_text("Done 62 of 62")
    expect(page.get_by_role("img", name="Histogram")).to_be_visible()

    follow(page, "essay.txt")
    expect(page.locator(".verdict h2")).to_have_text("Watermarked")
    expect(page.locator("mark")).to_contain_text(passage[60:-60])
    follow(page, "Green and red units")
    expect(page.locator(".text .green")).to_have_count(next(site.results(job)).green)
    press(page, "Signed report…")
    report = download(page, page.get_by_role("button", name="Download JSON"))
    with report.open("rb") as stream, connect(site.url, site.token) as remote:
        assert (
            signing.verify(signing.from_pem(remote.report_key().pem.encode()), stream)["scope"] == "document"
        )
        assert len(json.loads(b"".join(remote.report(job)))["items"]) == 62

    follow(page, "History")
    follow(page, "Next page")
    expect(page.get_by_role("link", name="essay.txt")).to_be_visible()
    page.get_by_label("Verdict").select_option("Watermarked")
    page.get_by_text("More filters").click()
    page.get_by_label("Job", exact=True).fill(job)
    press(page, "Filter")
    expect(page).to_have_url(f"/console/history?verdict=watermarked&job={job}")
    expect(page.locator("tbody tr")).to_have_count(1)
    with download(page, page.get_by_role("link", name="Export CSV")).open(encoding="utf-8-sig") as exported:
        assert [row["id"] for row in csv.DictReader(exported)] == ["essay.txt"]

    follow(page, "Corpora")
    page.get_by_label("Name").fill("essays")
    page.get_by_label("Location").fill(str(tmp_path))
    press(page, "Add corpus")
    follow(page, "schedule")
    page.get_by_label("Name").fill("weekly")
    page.get_by_label("When").fill("30 6 * * 1")
    press(page, "Add schedule")
    expect(page.locator("tbody time").first).to_contain_text("06:30 UTC")
    press(page, "Remove…")
    press(page, "Remove")
    expect(page.get_by_text("No schedules yet")).to_be_visible()


def test_a_dropped_file_opens_its_result(page, site):
    follow(page, "Check")
    expect(page.locator("h1")).to_have_text("Check")
    page.wait_for_load_state()
    dragged = page.evaluate_handle(
        "text => { const d = new DataTransfer(); d.items.add(new File([text], 'dropped.txt')); return d }",
        plain(1),
    )
    page.dispatch_event(".drop", "drop", {"dataTransfer": dragged})
    press(page, "Check")
    watch_job(page, site)
    expect(page.locator("h1")).to_have_text("dropped.txt")


def test_markup_shows_as_text_and_every_page_fits_a_phone(page, site, tmp_path):
    folder = tmp_path / "<i id=injected>"
    folder.mkdir()
    # Text met shortly before can't split a passage, so the second markup lies inside one under any key.
    text = f"{MARKUP} {marked(site.store, 'main', 2)} {MARKUP} {marked(site.store, 'main', 3)}"
    for name in (NAME, f"copy {NAME}", f"{NAME}.<b id=injected>"):
        (folder / name).write_text(text)
    site.add_corpus(NewCorpus(name="odd", location=str(folder)))
    audit = site.audit("odd").id
    [edited] = site.embed(Text(id=NAME, text=f"{MARKUP} {ANSWER}"))
    follow(page, "Check")
    page.get_by_label("Or drop files here").set_input_files(folder / NAME)
    press(page, "Check")
    job = watch_job(page, site)
    expect(page.locator("h1")).to_have_text(NAME)

    page.set_viewport_size({"width": 360, "height": 740})
    named, quoted = [f"jobs/{job}", f"jobs/{audit}", "history", "corpora/odd"], [f"jobs/{edited.job}/items/0"]
    named += [f"history/timeline?{urlencode({'id': NAME})}", f"history?{urlencode({'id': NAME})}"]
    quoted += [f"jobs/{job}/items/0", f"jobs/{job}/items/0?units=main", f"jobs/{audit}/items/0"]
    others = ["", "check", "generate", "embed", "jobs", "corpora", "schedules", "profiles", "tokens", "log"]
    for address in (*named, *quoted, *others):
        page.goto(f"/console/{address}")
        content = page.locator("main").text_content()
        assert address in others or NAME in content, address
        assert address not in quoted or MARKUP in content, address
        assert page.locator("#injected, main img, main script, [onload]").count() == 0, address
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, address
    press(page, "Menu")
    follow(page, "Jobs")
    expect(page.locator("h1")).to_have_text("Jobs")

    printable = b"".join(site.report(audit, ReportOptions(format="html", excerpts=True))).decode()
    page.goto("about:blank")
    page.set_content(printable)
    assert NAME in page.locator("h3").first.text_content()
    assert MARKUP in page.locator("blockquote").first.text_content()
    assert page.locator("#injected, img, script, svg").count() == 0
