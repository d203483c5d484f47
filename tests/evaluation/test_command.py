import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import MODEL
from wiremark.evaluation.posthoc.methods import WARM_UP

MINI = "embedders=sentence-transformers/all-MiniLM-L12-v2"


def settings(*pairs):
    return [word for pair in pairs for word in ("--set", pair)]


def tables(folder):
    return {
        table["title"]: table["rows"] for table in json.loads((folder / "results.json").read_text())["tables"]
    }


def column(rows, name):
    return {row["Method"]: row[name]["value"] for row in rows}


def test_every_generation_experiment_runs_and_a_second_run_only_reads(cli, data, tmp_path):
    news, questions = data("<b>news.jsonl"), data("questions.jsonl", Prompt="Why do ferries run late?")
    command = [
        "evaluate",
        "generation",
        "--data",
        news,
        "--data",
        questions,
        "--samples",
        4,
        "--output",
        "out",
    ]
    command += settings(
        "tokens=24", "long_tokens=32", "side_samples=2", "strengths=1,3", f"judge={MODEL}", MINI
    )
    assert "Writing ssgw" in cli(*command).stderr
    found = tables(tmp_path / "out")
    assert len(found) == 10
    for name in ("<b>news", "questions"):
        z = column(found[f"Detection and quality: {name}"], "z")
        assert len(z) == 9
        assert min(z["ssgw"], z["kgw"]) > max(z["human"], z["unmarked"]) + 1
    assert len(found["Ablations: <b>news"]) == 10
    assert found["Attacks: questions"][0]["Words changed"]["value"] > 0.2

    page = (tmp_path / "out/report.html").read_text()
    assert "<b>" not in page
    assert page.count("<img") == 9
    assert "Writing" not in cli(*command).stderr
    assert (tmp_path / "out/report.html").read_text() == page


def test_every_posthoc_experiment_runs(cli, data, tmp_path):
    swords = {
        "contexts": {"c": {"context": WARM_UP}},
        "targets": {"t": {"context_id": "c", "offset": WARM_UP.index("often")}},
        "substitutes": {"s": {"target_id": "t", "substitute": "frequently"}},
        "substitute_labels": {"s": ["TRUE", "UNSURE", "FALSE"]},
    }
    (tmp_path / "swords.json.gz").write_bytes(gzip.compress(json.dumps(swords).encode()))
    command = ["evaluate", "posthoc", "--data", data("answers.jsonl", sentences=4), "--samples", 4]
    quick = settings("side_samples=2", "word_rates=0.1,0.5", "sentence_rates=0.5", MINI)
    cli(*command, "--swords", "swords.json.gz", "--output", "out", *quick)
    found = tables(tmp_path / "out")
    area = column(found["Detection: answers"], "AUC")
    assert list(area) == ["synonym", "dependency", "wtgb"]
    assert min(area.values()) > 0.8
    assert all(
        1 < rate < 20 for rate in column(found["Change and speed: answers"], "Edits in 100 words").values()
    )
    assert found["Acceptability"][0]["Acceptable"]["value"] == 1
    for attack in ("deletion", "substitution", "polishing", "translation"):
        assert column(found[f"Attack: {attack}"], "Words changed")["synonym"] > 0


def test_a_stored_profile_is_measured_with_its_own_key_and_settings(cli, client, data, tmp_path):
    cli("profile", "set", "main", "delta_base=9")
    quick = settings("parts=main", "methods=ssgw", "tokens=32", f"judge={MODEL}", MINI)
    command = [
        "evaluate",
        "generation",
        "--data",
        data("news.jsonl"),
        "--samples",
        2,
        "--output",
        "out",
        *quick,
    ]
    cli(*command)
    seeded = column(tables(tmp_path / "out")["Detection and quality: news"], "z")
    cli(*command, "--profile", "main")
    assert column(tables(tmp_path / "out")["Detection and quality: news"], "z")["human"] != seeded["human"]
    assert json.loads((tmp_path / "out/results.json").read_text())["setup"]["profile"]["delta_base"] == 9
    refused = cli(
        "evaluate", "posthoc", "--data", "news.jsonl", "--output", "o", "--profile", "main", status=2
    )
    assert "evaluate generation" in refused.stderr


class Reverser(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        allowed = (self.path, self.headers["authorization"]) == ("/v1/chat/completions", "Bearer sesame")
        answer = " ".join(reversed(asked["messages"][-1]["content"].split()))
        self.send_response(200 if allowed and asked["model"] == "big" else 401)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": answer}}]}).encode())

    def log_message(self, *_):
        pass


def test_the_rewriter_can_be_served(cli, data, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Reverser) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = ["evaluate", "posthoc", "--data", data("a.jsonl"), "--samples", 2, "--output", "out"]
        command += settings("parts=polishing", "methods=synonym", "sentence_rates=1", "polish_prompt={text}")
        command += settings("rewriter=big", f"rewriter_url=http://127.0.0.1:{server.server_port}/v1")
        assert "status 401" in cli(*command, status=2).stderr
        monkeypatch.setenv("WIREMARK_REWRITER_KEY", "sesame")
        cli(*command)
        server.shutdown()
    assert column(tables(tmp_path / "out")["Attack: polishing"], "Words changed")["synonym"] > 0.7
    assert not any(b"sesame" in path.read_bytes() for path in (tmp_path / "out").iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["generation", "--samples", 9], "has 8 texts of more than three sentences, and 9 are needed"),
        (["posthoc", "--samples", 9], "has 8 texts, and 9 are needed"),
        (["posthoc", "--text-column", "body"], "body"),
        (["posthoc", "--samples", 2, "--swords", "a.jsonl"], "not a Swords data set"),
        (["posthoc", "--set", "methods=wtgb,sweet"], "'synonym', 'dependency' or 'wtgb'"),
        (["generation", "--set", "colour=red"], "unknown option"),
        (["generation", "--profile", "nobody"], "nobody"),
        (["generation", "--data", "missing.csv"], "missing.csv"),
    ],
)
def test_mistakes_are_named(cli, data, arguments, message):
    refused = cli("evaluate", *arguments, "--data", data("a.jsonl"), "--output", "out", status=2)
    assert message in refused.stderr
