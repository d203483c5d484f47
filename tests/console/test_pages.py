import html
import math
import re
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import ANSWER, marked, plain
from wiremark.api.console import charts, pieces
from wiremark.core.posthoc.request import Edit
from wiremark.db import jobs
from wiremark.service import Detect, NewCorpus, Search, Text, Verdict, wording
from wiremark.service.evidence import View
from wiremark.service.history import Count


def shown(reply, pattern=r'<div class="text" dir="auto">(.*?)</div>'):
    return [html.unescape(re.sub("<.*?>", "", found)) for found in re.findall(pattern, reply.text, re.DOTALL)]


def finish(client, browser, reply):
    assert reply.status_code == 200, reply.text
    client.wait(reply.url.path.split("/")[-1])
    return browser.get(str(reply.url))


def forget_inputs(client, job):
    with client.store.db.write() as connection:
        jobs.forget_inputs(connection, job)


def test_a_pasted_text_shows_its_passage_and_units(client, visitor):
    browser, passage = visitor("auditor"), marked(client.store, "main", 1, 80)
    text = f"\n😀 {ANSWER}\n\n{passage}\n"
    reply = finish(client, browser, browser.submit("/check", text=text.replace("\n", "\r\n")))
    [row] = client.history()
    assert shown(reply) == [text]
    assert shown(reply, "<mark>(.*?)</mark>") == [text[span.start : span.end] for span in row.spans]
    assert passage[50:-50] in shown(reply, "<mark>(.*?)</mark>")[0]
    assert shown(browser.get(f"{reply.url}?units=main")) == [text]
    colours = [unit.colour for unit in client.evidence(row.job, "0", View(units="main")).units]
    assert (colours.count("green"), colours.count("red")) == (row.green, row.scored - row.green)


def test_a_submitter_gets_the_verdict_alone(client, visitor):
    browser = visitor("submitter")
    reply = finish(client, browser, browser.submit("/check", text=marked(client.store, "main", 1)))
    assert "Watermarked" in reply.text
    assert not re.search("<mark>|z score|Green|1 in ", reply.text)
    assert browser.get(f"{reply.url}?units=main").status_code == 403
    assert visitor("submitter", "other").get(str(reply.url)).status_code == 404


def test_a_long_text_comes_in_pieces(client, visitor):
    text = f"{plain(1, 6000)[:25_000]} {marked(client.store, 'main', 1, 120)}"
    [row], browser = client.detect(text), visitor("auditor")
    first, second = (browser.get(f"/jobs/{row.job}/items/0?start={start}") for start in (0, 20_000))
    assert shown(first)[0] + shown(second)[0] == text
    assert shown(second, "<mark>(.*?)</mark>")[-1] == text[row.spans[-1].start : row.spans[-1].end]
    assert client.evidence(row.job, "0", View()).start == row.spans[0].start - 300


def test_embedding_shows_a_diff(client, visitor):
    browser = visitor("submitter")
    reply = finish(client, browser, browser.submit("/embed", text=ANSWER, protect="important\r\n\r\n"))
    [row] = client.results(next(client.history()).job)
    [diff] = re.findall(r'<div class="text" dir="auto">(.*?)</div>', reply.text, re.DOTALL)
    assert row.edits
    assert html.unescape(re.sub("<ins>.*?</ins>|</?del>", "", diff)) == ANSWER
    assert html.unescape(re.sub("<del>.*?</del>|</?ins>", "", diff)) == row.text
    assert browser.get(f"{reply.url}/text").text == row.text


def test_a_refused_form_keeps_what_was_typed(visitor):
    reply = visitor("submitter").submit("/generate", text="A <b>prompt</b>", max_new_tokens="many")
    assert reply.status_code == 400
    assert "ax_new_tokens" in shown(reply, 'role="alert">(.*?)</p>')[0]
    assert shown(reply, "<textarea.*?>\n(.*?)</textarea>") == ["A <b>prompt</b>"]


def test_cancel_and_retry(client, visitor):
    browser = visitor("submitter")
    path = browser.submit(
        "/check", files=[("files", ("a.txt", plain(1))), ("files", ("b.pdf", "no"))]
    ).url.path
    job = path.split("/")[-1]
    assert "Cancelled" in browser.submit(f"/jobs/{job}/cancel").text
    reply = finish(client, browser, browser.submit(f"/jobs/{job}/retry"))
    assert list(client.results(job))[1].error[1:] in html.unescape(reply.text)
    assert "Retry errors" in reply.text


@pytest.mark.parametrize("name", ["deep/a.txt", "rows.jsonl", "pack.zip"])
@pytest.mark.parametrize("location", ["folder", "file"])
def test_a_corpus_document_opens_while_its_hash_matches(client, tmp_path, name, location):
    path, text = tmp_path / "corpus" / name, marked(client.store, "main", 1)
    path.parent.mkdir(parents=True)

    def write(content, before=""):
        if name.endswith("zip"):
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr("inner/a.txt", content)
        else:
            path.write_text(f'{before}{{"id": "a", "text": "{content}"}}\n' if "rows" in name else content)

    write(text)
    client.add_corpus(
        NewCorpus(name="own", location=str(path if location == "file" else tmp_path / "corpus"))
    )
    client.audit("own")
    [flag] = client.flags("own")

    def opened():
        return client.evidence(flag.job, str(flag.position), View())

    assert opened().text == text
    forget_inputs(client, flag.job)
    write(text, before='{"id": "b", "text": "A new first row."}\n')
    assert opened().text == text
    write(f"{text} more")
    assert (opened().text, "changed" in opened().missing) == (None, True)
    path.unlink()
    assert opened().text is None


def test_a_deleted_upload_says_so(client, visitor):
    [row] = client.detect(marked(client.store, "main", 1))
    forget_inputs(client, row.job)
    reply = visitor("auditor").get(f"/jobs/{row.job}/items/0?units=main")
    assert ("Watermarked" in reply.text, "are deleted" in reply.text, shown(reply)) == (True, True, [])


def test_a_timeline_tells_when_the_text_changed(client, visitor):
    for text in (plain(1), plain(1), plain(2)):
        client.detect(Text(id="essay", text=text))
    reply = visitor("auditor").get("/history/timeline?id=essay")
    assert shown(reply, "<p>The text (.*?) the one before") == ["differs from", "is the same as"]


def test_history_pages_through_each_order(client, database):
    texts = [marked(client.store, "main", n) if n % 3 == 0 else plain(n % 8) for n in range(20)]
    client.run(
        [*(Text(id=n, text=text) for n, text in enumerate(texts)), Text(id="empty", text="")], Detect()
    )

    def ordered(sort):
        cursor = None
        while True:
            page = client.history_page(Search(sort=sort, cursor=cursor, limit=3))
            yield from page.rows
            if not (cursor := page.next):
                return

    oldest = list(ordered("oldest"))
    assert [row.id for row in oldest] == [*map(str, range(20)), "empty"]
    assert list(ordered("newest")) == oldest[::-1]
    assert list(ordered("strongest")) == sorted(oldest, key=lambda row: 1 if row.log_p is None else row.log_p)


@pytest.mark.parametrize(
    "address",
    [
        *(
            "/history?min_z=high",
            "/history?colour=red",
            "/history?cursor=%00",
            "/history/timeline",
            "/?days=0",
        ),
        *(
            "/jobs/%00",
            "/jobs?state=%3Cb%3E",
            "/jobs/a/items/x",
            "/jobs/a/report",
            "/corpora/none",
            "/log?cursor=x",
        ),
    ],
)
def test_a_bad_address_gets_a_reason(visitor, address):
    reply = visitor("admin").get(address)
    assert reply.status_code in (400, 404)
    assert shown(reply, 'role="alert">(.*?)</p>')


def test_admins_manage_profiles_corpora_and_tokens(client, visitor, tmp_path):
    browser = visitor("admin")
    assert "Succeeded by main.2" in browser.submit("/profiles/main/rotate").text
    (tmp_path / "a.txt").write_text(marked(client.store, "main", 1))
    browser.submit("/corpora", name="own", location=str(tmp_path / "a.txt"))
    assert "1&nbsp;newly flagged" in finish(client, browser, browser.submit("/corpora/own/scan")).text
    browser.submit("/schedules", name="nightly", corpus="own", cron="0 2 * * *")
    assert "Paused" in browser.submit("/schedules/nightly/pause").text
    assert "remove it first" in browser.submit("/corpora/own/remove").text
    assert "1&nbsp;newly flagged" in browser.get("/").text
    [token] = shown(browser.submit("/tokens", name="new", role="auditor"), '<code id="issued">(.*?)</code>')
    assert token not in browser.get("/tokens").text + browser.get("/log").text
    assert "Auditor" in visitor().submit("/sign-in", token=token).text


@given(
    st.text(), st.integers(0, 20), st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40), st.just("x")))
)
def test_labelling_keeps_every_character(text, offset, ranges):
    found = pieces.labelled(text, offset, ranges)
    assert "".join(piece for _, piece in found) == text
    labels = [bool(label) for label, piece in found for _ in piece]
    assert labels == [any(start <= offset + at < end for start, end, _ in ranges) for at in range(len(text))]


@given(st.lists(st.tuples(st.text(), st.text(), st.text())))
def test_a_diff_holds_both_texts(steps):
    original, edited, edits = "", "", []
    for kept, old, new in steps:
        edits.append(Edit(len(original + kept), len(original + kept + old), old, new))
        original, edited = original + kept + old, edited + kept + new
    found = pieces.diff(edited, edits)
    assert "".join(piece for label, piece in found if label != "new") == original
    assert "".join(piece for label, piece in found if label != "old") == edited


def test_unmarked_scores_meet_the_curve_and_one_flag_shows():
    def bar(z, verdict, number):
        return Count(key=z, total=number, verdicts={verdict: number})

    normal = [round(500_000 * (math.erf((n + 1) / 8**0.5) - math.erf(n / 8**0.5))) for n in range(-8, 8)]
    counts = [bar(n / 2 - 4, Verdict.NOT_DETECTED, number) for n, number in enumerate(normal)]
    chart = charts.histogram([*counts, bar(9.0, Verdict.WATERMARKED, 1)])
    for each in chart.bars[5:11]:
        _, height = min(chart.curve, key=lambda point: abs(point[0] - each.x - each.width / 2))
        assert each.height == pytest.approx(height, rel=0.07)
    assert chart.bars[-1].flagged >= 1


@given(st.floats(-34, 0))
def test_odds_never_understate_the_chance(log_p):
    number, _, name = wording.odds(log_p).removeprefix("1 in ").replace(",", "").partition(" ")
    told = float(number) * {"": 1, "million": 1e6, "billion": 1e9, "trillion": 1e12}[name]
    assert 0.5 < told * math.exp(log_p) <= 1 + 1e-8


def test_small_p_values_are_spelled_out():
    assert [wording.p_value(math.log(p)) for p in (0.5, 1e-5, 9.99e-7)] == ["0.5", "1.0e-5", "1.0e-6"]
    assert wording.p_value(-1000 * math.log(10) + math.log(2.5)) == "2.5e-1000"
