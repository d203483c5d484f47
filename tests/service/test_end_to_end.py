"""Real processes, brokers, databases and models, through HTTP."""

import json
import secrets
from contextlib import ExitStack
from dataclasses import replace

import httpx2
import psutil
import pytest

from harness import ANSWER, MODEL, need
from wiremark.evaluation import servers
from wiremark.service import Embed, Filter, Generate, NewCorpus, NewProfile, Prompt, Text, connect, profiles


@pytest.fixture(params=["embedded", "redis-postgresql"])
def url(request, tmp_path, monkeypatch, home):
    log, before = tmp_path / "log", set(psutil.Process().children(recursive=True))
    with ExitStack() as running:
        if request.param == "embedded":
            yield running.enter_context(
                servers.serve("--device", "cpu", "--cpu-workers", "1", env={}, log=log)
            )
        else:
            need("redis-server")
            monkeypatch.setenv("WIREMARK_BROKER_URL", running.enter_context(servers.redis(tmp_path)))
            monkeypatch.setenv("WIREMARK_DATABASE_URL", request.getfixturevalue("postgres").new_database())
            monkeypatch.setenv("WIREMARK_MASTER_SECRET", secrets.token_hex(32))
            for queue in ("gpu", "cpu"):
                command = (*servers.WIREMARK, *f"worker --queue {queue} --device cpu --concurrency 1".split())
                own_home = {"WIREMARK_HOME": str(tmp_path / queue)}
                running.enter_context(servers.process(*command, env=own_home, log=log))
            yield running.enter_context(servers.serve("--no-workers", env={}, log=log))
            assert [list((tmp_path / queue).iterdir()) for queue in ("gpu", "cpu")] == [[], []]
        started = set(psutil.Process().children(recursive=True)) - before
    print(log.read_text())
    _, alive = psutil.wait_procs(started, timeout=10)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
    assert "Traceback" not in log.read_text()


def test_all_three_jobs(url, cli, monkeypatch, tmp_path, ssgw_profile):
    with connect() as local:  # Under a random key, one text in sixty of this length is `weak`.
        profiles.save(local.store, replace(ssgw_profile, name="news"))
    token = cli("token", "create", "ops", "--role", "admin", "--json").rows[0]["token"]
    with connect(url, token) as client:
        prompts = [
            "The city council met on Monday to",
            Prompt(id="long", prompt="word " * 9000),
            "",
            "Farmers say",
        ]
        spec = Generate(profile="news", seed=1, min_new_tokens=90, max_new_tokens=90)
        generating = client.submit(prompts, spec)
        [embedded] = client.embed(ANSWER, Embed(protect=["simple method"]))
        assert client.wait(generating.id).verdicts == {"watermarked": 2, "error": 2}
        first, too_long, empty, second = client.results(generating.id)

        assert (first.tokens, first.finish_reason, first.seed) == (90, "length", 1)
        assert first.guided_share > 0.5
        assert too_long.id == "long"
        assert "8,192" in too_long.error or "8192" in too_long.error
        assert "empty" in empty.error
        assert embedded.verdict == "watermarked"
        assert "simple method" in embedded.text

        texts = {"first": first.text, "second": second.text, "embedded": embedded.text, "plain": ANSWER}
        found = client.detect([Text(id=id, text=text) for id, text in texts.items()])
        assert [(row.id, row.verdict == "watermarked") for row in found] == [
            (id, id != "plain") for id in texts
        ]
        assert [row.profile for row in found[:3]] == ["news", "news", "default-synonym"]
        assert found[0].z_score == first.z_score
        assert [row.kind for row in client.history(Filter(sha256=first.sha256))] == ["detect", "generate"]

        (folder := tmp_path / "corpus").mkdir()
        for id, text in texts.items():
            (folder / f"{id}.txt").write_text(text)
        client.add_corpus(NewCorpus(name="shared", location=str(folder)))
        assert client.audit("shared").report.flagged == 3

    with httpx2.Client(
        base_url=f"{url}/v1", headers={"authorization": f"Bearer {token}"}, timeout=90
    ) as http:
        job = http.post("/jobs/detect", params={"wait": 60}, json={"items": [first.text]}).json()
        assert http.get(f"/jobs/{job['id']}/results").json()["rows"][0]["verdict"] == "watermarked"

    monkeypatch.setenv("WIREMARK_URL", url)
    monkeypatch.setenv("WIREMARK_TOKEN", token)
    lines = [json.dumps({"id": "007", "text": second.text}), "{broken", json.dumps({"text": ANSWER})]
    (folder / "rows.jsonl").write_text("\n".join(lines))
    rows = cli("detect", folder / "rows.jsonl", "--json", status=1).rows
    assert [(row["line"], row["verdict"]) for row in rows[:2]] == [(1, "watermarked"), (2, "error")]
    assert cli("history", "--id", "007", "--json").rows[0]["caller"] == "ops"

    with connect(url, token) as client:
        created = client.create_profile(NewProfile(name="spare", scheme="ssgw", settings={"model": MODEL}))
    assert (created.name, created.scheme) == ("spare", "ssgw")
