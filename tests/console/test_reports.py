import hashlib
import io
import json
import subprocess
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from fastapi.testclient import TestClient

from harness import ANSWER, marked, need, plain
from wiremark.api.app import make_app
from wiremark.core import signing
from wiremark.service import Detect, NewCorpus, NewToken, ReportOptions, Text, WiremarkError, reports
from wiremark.service.report_key import signing_key

STORED = Path(__file__).with_name("stored")
HOSTILE = '--><script>alert("name")</script>'


@pytest.fixture
def texts(client):
    return {HOSTILE: marked(client.store, "main", 1), "plain": plain(1), "empty": ""}


@pytest.fixture
def job(client, texts):
    return client.run([Text(id=id, text=text) for id, text in texts.items()], Detect()).id


def written(client, job, **options):
    return b"".join(client.report(job, ReportOptions(**options)))


def is_valid(key, data):
    try:
        return bool(signing.verify(key, io.BytesIO(data)))
    except signing.NotGenuine:
        return False


def test_a_report_holds_the_results_and_no_text(client, database, texts, job):
    data = written(client, job)
    report, rows = json.loads(data), list(client.results(job))
    assert [item["id"] for item in report["items"]] == list(texts)
    first, summary = report["items"][0], report["summary"]
    assert first["sha256"] == hashlib.sha256(texts[HOSTILE].encode()).hexdigest()
    assert (first["verdict"], first["green"], first["log_p"]) == ("watermarked", rows[0].green, rows[0].log_p)
    assert (first["spans"][0]["end"], first["made_by"]) == (rows[0].spans[0].end, None)
    assert (summary["results"], summary["expected_false_flags"]) == (3, pytest.approx(2e-5))
    for each in (data, written(client, job, format="html")):
        assert texts[HOSTILE][20:50].encode() not in each


def test_excerpts_are_the_marked_passages_alone(client, texts, job):
    first, second, _ = json.loads(written(client, job, excerpts=True))["items"]
    [span] = first["spans"]
    assert first["excerpts"][0]["text"] == texts[HOSTILE][span["start"] : span["end"]]
    assert "excerpts" not in second
    page = written(client, job, excerpts=True, format="html").decode()
    assert (first["excerpts"][0]["text"] in page, "<script" in page) == (True, False)


def test_one_document(client, job):
    report = json.loads(written(client, job, id="plain"))
    assert ([item["id"] for item in report["items"]], report["summary"]["results"]) == (["plain"], 3)
    assert json.loads(written(client, job, position=1))["items"] == report["items"]
    assert b"does not mean that a person wrote" in written(client, job, id="plain", format="html")
    for options in ({"id": "none"}, {"position": 9}, {"id": "plain", "position": 0}):
        with pytest.raises(WiremarkError, match="has no"):
            client.report(job, ReportOptions(**options))


def test_the_job_that_made_a_text_is_named(client, database):
    [made] = client.embed(ANSWER)
    [found] = client.detect(made.text)
    assert json.loads(written(client, found.job))["items"][0]["made_by"]["job"] == made.job
    assert made.job.encode() in written(client, found.job, format="html")
    client.embed("A human's few words.")
    [unchanged] = client.detect("A human's few words.")
    assert json.loads(written(client, unchanged.job))["items"][0]["made_by"] is None
    assert not {"text", "edits"} & json.loads(written(client, made.job))["items"][0].keys()


def test_an_audit_that_rescans_nothing_does_not_look_clean(client, tmp_path):
    (tmp_path / "a.txt").write_text(marked(client.store, "main", 1))
    client.add_corpus(NewCorpus(name="own", location="a.txt"))
    client.audit("own")
    again = client.audit("own").id
    report = json.loads(written(client, again))
    assert (report["items"], report["summary"]["corpus"]["verdicts"]) == ([], {"watermarked": 1})
    assert b"found in 1 of the collection" in written(client, again, format="html")


def test_a_large_job_streams_and_prints_its_flags(client, monkeypatch):
    job = client.run([*["some words"] * 2100, marked(client.store, "main", 1)], Detect()).id
    pieces = list(client.report(job))
    assert len(json.loads(b"".join(pieces))["items"]) == 2101
    assert max(map(len, pieces)) < sum(map(len, pieces)) / 2
    page = written(client, job, format="html").decode()
    assert ("2101</bdi>: watermarked" in page, "lists 1 of the 2,101" in page) == (True, True)
    monkeypatch.setattr(reports, "EXCERPTED_ITEMS", 0)
    with pytest.raises(WiremarkError, match="quotes at most"):
        client.report(job, ReportOptions(excerpts=True))


def test_nothing_is_signed_while_a_job_can_change(client, job):
    pieces = client.report(job)
    client.retry(job)
    with pytest.raises(WiremarkError, match="has ended"):
        client.report(job)
    client.wait(job)
    with pytest.raises(WiremarkError, match="retried"):
        list(pieces)


@pytest.mark.parametrize("name", ["report.json", "report.html"])
def test_every_change_to_a_stored_report_is_noticed(name):
    key, data = signing.from_pem((STORED / "key.pem").read_bytes()), (STORED / name).read_bytes()
    assert signing.verify(key, io.BytesIO(data))["verdicts"] == {
        "watermarked": 1,
        "not_detected": 1,
        "error": 1,
    }
    assert not any(
        is_valid(key, data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]) for at in range(len(data))
    )
    lines = data.splitlines(keepends=True)
    for at in range(len(lines) + 1):
        for addition in (b'"note":"approved",\n', b'"items":[],\n', lines[-1], b" "):
            assert not is_valid(key, b"".join([*lines[:at], addition, *lines[at:]]))
        assert at == len(lines) or not is_valid(key, b"".join(lines[:at] + lines[at + 1 :]))


def test_new_reports_keep_the_stored_fields(client, job):
    def fields(value, path=""):
        if isinstance(value, list):
            return {found for each in value for found in fields(each, path)}
        inside = value.items() if isinstance(value, dict) else ()
        return {path, *(found for name, each in inside for found in fields(each, f"{path}.{name}"))}

    stored = json.loads((STORED / "report.json").read_bytes())
    assert fields(json.loads(written(client, job, excerpts=True))) == fields(stored)


def test_the_commands(client, cli, job, tmp_path, monkeypatch):
    for name in ("report.json", "report.html"):
        cli("report", job, "--output", name)
        assert cli("verify", name, "--json").rows[0]["job"]["id"] == job
    assert Path("report.html").read_text().startswith("<!doctype html>")
    cli("report", "none", "--output", "report.json", status=2)
    cli("verify", "-", input=cli("report", job).stdout_bytes)
    cli("public-key", "--output", "key.pem")

    # Signed again by someone who names their own key in the file, or keeps the original's name.
    other, lines = Ed25519PrivateKey.generate(), Path("report.json").read_bytes().splitlines(keepends=True)
    summary = json.loads(b"".join(lines))["summary"]
    for named in (summary["key"], signing.fingerprint(other.public_key())):
        forged = b"".join(signing.sign(other, "json", summary | {"key": named}, lines[2:-1]))
        assert is_valid(other.public_key(), forged)
        assert "NOT valid" in cli("verify", "-", input=forged, status=1).stderr

    monkeypatch.setenv("WIREMARK_HOME", str(tmp_path / "nowhere"))
    assert "is valid" in cli("verify", "report.json", "--public-key", "key.pem").stdout
    assert "--public-key" in cli("verify", "report.json", status=2).stderr
    cli("verify", "report.json", "--public-key", "report.json", status=2)
    assert not (tmp_path / "nowhere").exists()


def test_verifying_creates_no_key(client, cli):
    api = TestClient(make_app(client.store), "http://127.0.0.1")
    assert "never signed" in cli("verify", STORED / "report.json", status=2).stderr
    assert api.get("/report-key.pem").status_code == 404


def test_the_api_gives_reports_to_auditors_and_the_key_to_all(client, job):
    api = TestClient(make_app(client.store), "http://127.0.0.1")
    replies = {
        role: api.get(
            f"/v1/jobs/{job}/report",
            headers={"authorization": f"Bearer {client.create_token(NewToken(name=role, role=role)).token}"},
        )
        for role in ("submitter", "auditor")
    }
    assert replies["submitter"].status_code == 403
    assert is_valid(signing.from_pem(api.get("/report-key.pem").content), replies["auditor"].content)
    with client.store.db.read() as connection:
        sealed = b"".join(connection.exec_driver_sql("SELECT sealed FROM secrets").scalars())
    assert signing_key(client.store).private_bytes_raw() not in sealed


def test_the_manual_s_openssl_recipe_works(tmp_path):
    need("openssl")
    manual = (Path(__file__).parents[2] / "docs" / "reports.md").read_text()
    [recipe] = [block for block in manual.split("```")[1::2] if "openssl" in block]
    for name in ("report.json", "key.pem"):
        (tmp_path / name).write_bytes((STORED / name).read_bytes())
    subprocess.run(["sh", "-ec", recipe.removeprefix("sh")], cwd=tmp_path, check=True)
