import json
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

from harness import ANSWER, MODEL, marked, plain

SHARED_FIELDS = {
    "id",
    "job",
    "verdict",
    "profile",
    "z_score",
    "p_value",
    "alpha",
    "scored",
    "green",
    "sha256",
    "error",
}


def test_generate_rows_fail_alone_and_seeds_repeat(cli):
    cli("profile", "create", "chat", "--scheme", "kgw", "--model", f"{MODEL}-Instruct", "--set", "delta=3")
    rows = [
        {
            "id": "chat",
            "messages": [{"role": "user", "content": "Name a river."}],
            "system": "Be brief.",
            "seed": 5,
        },
        {"id": "hot", "prompt": "Hello", "temperature": -1},
        {"id": "plain", "prompt": "Name a tree.", "topic": "nature"},
    ]
    Path("prompts.jsonl").write_text("\n".join([*map(json.dumps, rows), '{"prompt": ']))
    options = ("--profile", "chat", "--max-new-tokens", 6, "--seed", 7, "--json")
    chat, hot, tree, broken = cli("generate", "--input", "prompts.jsonl", *options, status=1).rows

    assert chat.keys() >= SHARED_FIELDS | {"text", "tokens", "finish_reason", "guided_share", "seed"}
    assert (chat["seed"], tree["seed"]) == (5, 7)
    assert tree["verdict"] in ("weak", "too_short")
    assert "temperature" in hot["error"]
    assert (broken["verdict"], broken["line"]) == ("error", 4)
    assert cli("generate", "Name a tree.", *options, status=1).rows[0]["text"] == tree["text"]


def test_notes_beside_the_prompts_are_not_generated_from(client, cli):
    book = openpyxl.Workbook()
    book.active.append(["Ask Legal before sharing these."])
    sheet = book.create_sheet("Prompts")
    for row in (["prompt", "temperature"], ["The river", "0,7"]):
        sheet.append(row)
    book.save("prompts.xlsx")
    notes, river = cli("generate", "--input", "prompts.xlsx", "--json", status=1).rows
    assert (notes["verdict"], notes["error"]) == ("skipped", "a table with no 'prompt' column")
    assert "written like 0.7" in river["error"]


def test_detect_reads_standard_input_and_says_what_clean_means(client, cli):
    [row] = cli("detect", "-", "--json", input=marked(client.store, "main", 1)).rows
    assert row.keys() >= SHARED_FIELDS | {"q_value", "spans", "scores"}
    assert (row["verdict"], "text" in row) == ("watermarked", False)
    assert "not that a person wrote" in cli("detect", "-", "--alpha", "1e-9", input=plain(1, 200)).stderr


def test_a_queued_job_is_run_by_wait_without_a_server(client, cli):
    Path("a.txt").write_text(plain(1))
    job = cli("detect", "a.txt", "--no-wait").rows[0]["job"]
    Path("a.txt").unlink()
    assert cli("job", "show", job, "--json").rows[0]["state"] == "queued"
    assert cli("job", "wait", job, "--json").rows == cli("job", "results", job, "--json").rows != []


def test_ids_cannot_steer_the_terminal(client, cli):
    Path("a.jsonl").write_text(json.dumps({"id": "\x1b[2J[red]x", "text": plain(1)}))
    assert "\\x1b[2J[red]x" in cli("detect", "a.jsonl").stdout


def test_embed_keeps_the_input_and_its_encoding(cli):
    original = ("Café\r\n\r\n" + ANSWER.replace(". ", ".\r\n")).encode("utf-16")
    Path("in").mkdir()
    (source := Path("in/answer.md")).write_bytes(original)
    for output in (source, "in"):
        assert (
            "is an input"
            in cli("embed", "in" if output == "in" else source, "--output", output, status=2).stderr
        )

    assert "{+" in cli("embed", "in", "--output", "out").stderr
    [row] = cli("embed", source, "--output", "rows.jsonl", "--json").rows
    text = original.decode("utf-16")
    for edit in reversed(row["edits"]):
        text = text[: edit["start"]] + edit["new"] + text[edit["end"] :]
    assert Path("out/answer.md").read_bytes() == text.encode("utf-16")
    assert (source.read_bytes(), json.loads(Path("rows.jsonl").read_text())) == (original, row)

    cli("embed", source, "--output", "new/")
    assert Path("new/answer.md").read_bytes() == text.encode("utf-16")

    cli("embed", source, "--in-place")
    assert source.read_bytes() == text.encode("utf-16")
    assert cli("detect", source, "--json").rows[0]["verdict"] == "watermarked"


def test_a_text_that_cannot_be_marked_comes_back_with_the_reason(cli):
    [row] = cli("embed", "-", "--json", input="Too few words.", status=1).rows
    assert (row["text"], row["edits"], "too short" in row["error"]) == ("Too few words.", [], True)


def test_a_job_that_read_no_document_says_so(client, cli):
    Path("scan.png").write_bytes(b"\x89PNG")
    assert "says nothing" in cli("detect", "scan.png").stderr
    cli("embed", "scan.png", "--output", "marked.txt", status=1)
    assert not Path("marked.txt").exists()


def test_history_sorts_and_notes_an_unknown_name(client, cli):
    client.detect([plain(1), marked(client.store, "main", 2), plain(3)])

    def ids(*options):
        return [row["id"] for row in cli("history", *options, "--json").rows]

    assert (ids(), ids("--sort", "oldest")) == (["3", "2", "1"], ["1", "2", "3"])
    assert ids("--sort", "strongest", "--limit", 1) == ["2"]
    assert "unknown corpus 'esays'" in cli("history", "--corpus", "esays").stderr


def test_changes_are_those_of_the_named_corpus(client, cli):
    Path("a.txt").write_text(plain(1))
    for name in ("one", "other"):
        cli("corpus", "add", name, "a.txt")
    job = client.audit("one").id
    cli("corpus", "changes", "one", "--job", job)
    assert "not an audit of 'other'" in cli("corpus", "changes", "other", "--job", job, status=2).stderr


def test_a_report_or_public_key_replaces_only_its_like(client, cli):
    Path("mine").write_text(plain(1))
    job = client.detect(Path("mine"))[0].job
    for command in (["report", job], ["public-key"]):
        assert "exists and is not" in cli(*command, "--output", "mine", status=2).stderr
        for _ in range(2):
            cli(*command, "--output", command[0])
    assert Path("mine").read_text() == plain(1)
    Path("public-key").write_text(Path("public-key").read_text(), "utf-8-sig", newline="\r\n")
    cli("verify", "report", "--public-key", "public-key")


def test_a_passphrase_file_may_come_from_any_editor(client, cli):
    export = ("profile", "export", "main", "--output", "main.profile", "--passphrase-file", "phrase")
    for content, message in ((b"short", "has 5 characters"), ("a".encode("utf-16"), "not UTF-8")):
        Path("phrase").write_bytes(content)
        assert message in cli(*export, status=2).stderr
    Path("phrase").write_text("twelve letters")
    cli(*export)
    assert "choose another name" in cli(*export, status=2).stderr
    Path("phrase").write_text("twelve letters\r\n", "utf-8-sig")
    cli("profile", "import", "main.profile", "--passphrase-file", "phrase")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["detect", "missing.txt"], "missing.txt: no such file"),
        (["detect", "Was this written by a model?"], "pipe it in"),
        (["detect", "-", "--alpha", "5"], "--alpha: 5.0 is out of range"),
        (["detect", "-", "--alpha", "0.95"], "false-positive rate, such as 0.05"),
        (["detect", "-", "--encoding", "latin99"], "--encoding: unknown encoding"),
        (["generate", "Hi", "--top-p", "50"], "--top-p 50.0: should be"),
        (["embed", "-", "--output", "marked.docx"], "can't write a .docx"),
        (["generate", "Hi", "--profile", "nope"], "unknown profile 'nope'"),
        (["generate", ""], "empty"),
        (["profile", "create", "p", "--scheme", "ssgw", "--model", "./nowhere"], "no such folder"),
        (["profile", "create", "a/b", "--scheme", "synonym"], "not a name"),
        (["profile", "set", "main", "nonsense=1"], "nonsense"),
        (["history", "--since", "yesterday"], "not a time"),
        (["history", "--since", "1d", "--until", "7d"], "nothing can match"),
        (["history", "--profile", "mian"], "the profiles are main"),
        (["history", "--count-by", "day", "--limit", "3"], "leave out"),
        (["corpus", "scan", "nope"], "unknown corpus"),
        (["schedule", "add", "n", "--corpus", "c", "--cron", "0 25 * * *"], "(bad hour); write minute, hour"),
        (["report", "job", "--output", "report.pdf"], "a .html file to print"),
        (["backup", "nowhere/store.db"], "no folder nowhere"),
        (["worker", "--queue", "gpu", "--device", "cuda:99"], "device"),
    ],
)
def test_refusals(client, cli, arguments, message):
    assert message in cli(*arguments, status=2).stderr


def test_detection_and_the_api_load_no_model_library(client):
    Path("a.txt").write_text(plain(1))
    script = """
import sys, wiremark.api.app
from wiremark.cli.main import main
main(["profile", "create", "words", "--scheme", "synonym"], standalone_mode=False)
main(["detect", "a.txt"], standalone_mode=False)
print({"torch", "transformers", "spacy"} & sys.modules.keys())
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.endswith(
        "set()\n"
    )
