"""After a full run with real processes, nothing secret is in the logs, the broker or a database dump."""

import base64
import json
import socket
import subprocess
from contextlib import ExitStack
from urllib.parse import urlsplit

import httpx2
import pytest
from pydantic import SecretStr

from harness import ANSWER, marked, need
from wiremark.evaluation import servers
from wiremark.service import (
    Detect,
    Generate,
    NewCorpus,
    NewToken,
    Passphrase,
    ProfileImport,
    WiremarkError,
    connect,
    profiles,
)
from wiremark.service.report_key import signing_key

CANARY = "zebracanary quokkawhisper"
PHRASE = "a passphrase of some length"
EMBEDDED = "narwhalmurmur"


def spellings(secret):
    """As it is, in hexadecimal, and in Base64 at each of its three alignments."""
    shifted = (
        encode(secret[at:])[:-4] for at in range(3) for encode in (base64.b64encode, base64.urlsafe_b64encode)
    )
    return [secret, secret.hex().encode(), secret.hex().upper().encode(), *shifted]


def exercise(url, token, text, folder):
    with connect(url, token) as server:
        assert server.detect([text, f"{CANARY} {ANSWER}"])[0].verdict == "watermarked"
        (folder / "a.txt").write_text(text)
        (folder / "b.jsonl").write_text(f'{json.dumps({"text": text})}\n{{"text": "{CANARY}\n["{CANARY}"]\n')
        for name in ("c.csv", "d.pdf", "e.docx", "f.zip", "g.json"):
            (folder / name).write_text(f"%PDF-{CANARY}" if name == "d.pdf" else f'text\n"{CANARY}')
        job = server.run(folder, Detect(), idempotency_key="once")
        assert job.verdicts["watermarked"] == 2 < job.verdicts["error"]
        server.wait(server.retry(job.id).id)
        server.add_corpus(NewCorpus(name="c", location=str(folder)))
        assert server.audit("c").report.flagged == 2
        assert b"".join(server.report(job.id))
        file = server.export_profile("main", Passphrase(passphrase=SecretStr(PHRASE)))
        with pytest.raises(WiremarkError):
            server.import_profile(ProfileImport(passphrase=SecretStr(f"{PHRASE}?"), file=file))
        issued = server.create_token(NewToken(name="app", role="submitter")).token
    with httpx2.Client(base_url=url, headers={"authorization": f"Bearer {issued}"}, timeout=90) as http:
        assert (
            http.post("/v1/jobs/detect/files?wait=60", files={"files": ("a.txt", text)}).json()["done"] == 1
        )
        assert http.post("/v1/jobs/detect", json={"items": [{"txet": text}]}).status_code == 422
        assert http.get("/v1/jobs", headers={"authorization": f"Bearer {issued}x"}).status_code == 401
        csrf = http.get("/console/sign-in").text.partition('name="csrf" value="')[2][:64]
        assert http.post("/console/sign-in", data={"token": issued, "csrf": csrf}).status_code == 303
        return issued, *http.cookies.values()


def mark(url, token):
    """A prompt stays as secret as a scanned text. An embedded text is kept, but only in the database."""
    with connect(url, token) as server:
        prompts = [f"{CANARY} {ANSWER[:100]}", f"{CANARY} " * 2000]
        made, too_long = server.generate(prompts, Generate(profile="main", max_new_tokens=2))
        [edited] = server.embed(f"{EMBEDDED} {ANSWER[:400]}")
    assert (made.tokens, too_long.verdict, EMBEDDED in edited.text) == (2, "error", True)


@pytest.mark.parametrize("production", [False, True], ids=["embedded", "redis-postgresql"])
def test_no_key_token_or_scanned_text_is_left(production, request, home, tmp_path, monkeypatch, ssgw_profile):
    (corpus := tmp_path / "corpus").mkdir()
    places = {}
    with ExitStack() as running:
        if production:
            need("redis-server")
            postgres, broker = (
                request.getfixturevalue("postgres"),
                running.enter_context(servers.redis(tmp_path)),
            )
            monkeypatch.setenv("WIREMARK_BROKER_URL", broker)
            monkeypatch.setenv("WIREMARK_DATABASE_URL", database := postgres.new_database())
            monitor = running.enter_context(socket.create_connection(("127.0.0.1", urlsplit(broker).port)))
            monitor.sendall(b"MONITOR\r\n")  # Every command that Redis gets, since messages don't stay.
        client = running.enter_context(connect())
        profiles.save(client.store, ssgw_profile)
        token = client.create_token(NewToken(name="ops", role="admin")).token
        text = f"{marked(client.store, 'main', 1)} {CANARY}"
        url = running.enter_context(servers.serve("--no-workers", env={}, log=tmp_path / "log"))
        worker = (*servers.WIREMARK, "worker", "--device", "cpu", "--concurrency", "1", "--queue")
        with servers.process(*worker, "cpu", log=tmp_path / "log"):
            issued = exercise(url, token, text, corpus)
            if production:  # Once is enough, since the models take most of the time.
                with servers.process(*worker, "gpu", log=tmp_path / "log"):
                    mark(url, token)
        if production:
            monitor.sendall(b"QUIT\r\n")
            places["broker"] = monitor.makefile("rb").read()
            assert b"run_chunk" in places["broker"]
            dump = [
                servers.postgres_programs() / "pg_dump",
                f"{postgres.url}/postgres",
                "-n",
                database.rpartition("%3D")[2],
            ]
            places["database"] = subprocess.run(dump, capture_output=True, check=True).stdout
            places["database log"] = (postgres.folder / "log").read_bytes()
        else:
            places["database"] = b"".join(path.read_bytes() for path in home.glob("wiremark.db*"))
            places["broker"] = b"".join(path.read_bytes() for path in home.glob("broker/*") if path.is_file())
        keys = [profiles.load(client.store, info.name).key for info in client.list_profiles()]
        keys += signing_key(client.store).private_bytes_raw(), client.store.vault.keys
    places["logs"] = (tmp_path / "log").read_bytes()
    assert (b"not_detected" in places["database"], b'"job"' in places["logs"]) == (True, True)

    texts = [token, *issued, PHRASE, (home / "master.key").read_text().strip(), *CANARY.split(), text[:40]]
    secrets = enumerate([*keys, *(text.encode() for text in texts)])
    forms = [(number, form) for number, secret in secrets for form in spellings(secret)]
    assert [(place, number) for place, data in places.items() for number, form in forms if form in data] == []
    forms = spellings(EMBEDDED.encode())
    holders = [place for place, data in places.items() if any(form in data for form in forms)]
    assert holders == ["database"] * production
