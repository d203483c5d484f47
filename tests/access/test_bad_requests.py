import io
import json
import tempfile
import zipfile
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import plain
from wiremark.api import forms, gate
from wiremark.core import spool
from wiremark.core.documents import Part, ReadOptions, plan_stream
from wiremark.core.spool import Spool
from wiremark.service import Detect, Generate, JobQuery, Prompt, Text, Upload, inputs, wire

JSON = {"content-type": "application/json"}
READ = {"text_column": "t", "id_column": "i", "encoding": "utf-8", "include": ["*"], "exclude": ["x"]}
BODIES = {
    "POST /jobs/detect": {"items": ["a", {"id": "i", "text": "t"}], "profiles": ["main"], "read": READ},
    "POST /jobs/embed": {"items": ["a"], "profile": "words", "protect": ["a"]},
    "POST /jobs/generate": {
        "items": [
            {"id": "i", "prompt": "p", "system": "s", "stop": ["x"]},
            {"messages": [{"role": "user", "content": "c"}]},
        ],
        "profile": "main",
        "system": "s",
        "stop": ["x"],
    },
    "POST /profiles": {
        "name": "words",
        "scheme": "synonym",
        "preset": "default",
        "calibrate_on": ["a b"],
        "settings": {"revision": "r"},
    },
    "PATCH /profiles/main": {"settings": {"precision": "int8"}},
    "POST /profiles/main/export": {"passphrase": "twelve or more letters"},
    "POST /profiles/import": {
        "passphrase": "twelve or more",
        "name": "n",
        "file": {"wiremark_profile": 2, "name": "n", "encrypted": ""},
    },
    "POST /tokens": {"name": "n", "role": "admin"},
    "POST /corpora": {"name": "c", "location": "corpus", "read": READ},
    "POST /schedules": {"name": "s", "corpus": "c", "cron": "0 2 * * *", "timezone": "UTC"},
    "POST /webhooks": {"name": "w", "url": "http://127.0.0.1:9/x", "audits_only": True},
    "POST /purge": {"before": "2001-01-01"},
}


def spoiled(value, bad):
    """The value with `bad` added to each of its strings and keys in turn."""
    if isinstance(value, str):
        yield value + bad
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from ([*value[:at], other, *value[at + 1 :]] for other in spoiled(item, bad))
    elif isinstance(value, dict):
        yield value | {bad: "x"}
        for name, item in value.items():
            yield from (value | {name: other} for other in spoiled(item, bad))


def test_nul_and_lone_surrogates_in_every_string(client, database, http, app, tmp_path):
    (tmp_path / "corpus").mkdir()
    api, statuses = http(), set()
    api.post("/profiles", json={"name": "words", "scheme": "synonym"})
    for request, body in BODIES.items():
        for content in (*spoiled(body, "\0"), *spoiled(body, "\ud800"), body):
            statuses.add(api.request(*request.split(), content=json.dumps(content), headers=JSON).status_code)
    for path, methods in app.openapi()["paths"].items():
        for parameter in methods.get("get", {}).get("parameters", ()):
            for bad in ("%00", "%ED%A0%80"):
                filled = path.format(job=bad, name=bad, position=bad).removeprefix("/v1")
                statuses.add(api.get(f"{filled}?{parameter['name']}={bad}").status_code)
    assert statuses == {200, 202, 400, 404, 422}
    for job in client.list_jobs(JobQuery(kind="detect")):
        assert client.wait(job.id).done == 2
    for listing in ("jobs", "log", "history", "profiles", "corpora", "webhooks"):
        assert api.get(f"/{listing}").status_code == 200


def test_the_python_client_carries_them_too(client, remote):
    server = remote()
    job = server.submit([Text(id="\0\ud800", text=f"\0\udfff {plain(1)}")], Detect())
    assert client.wait(job.id).verdicts.keys() <= {"not_detected", "possible"}
    assert server.submit(Prompt(prompt="\ud800", system="\0\ud800"), Generate(profile="main")).total == 1


@pytest.mark.parametrize(
    "body", [b"[" * 100_000, b'{"items": ' + b"[" * 500 + b"]" * 500 + b"}", b"\xff", b"1" * 5000, b"null"]
)
def test_deep_or_broken_json_is_refused(http, body):
    api = http()
    assert api.post("/jobs/detect", content=body, headers=JSON).status_code in (400, 422)
    assert api.post("/jobs/detect/parts", content=framed(body)).status_code == 400
    form = {"files": ("a.txt", "a"), "options": (None, body)}
    assert api.post("/jobs/detect/files", files=form).status_code == 400


def test_limits_hold_without_a_declared_length(http, monkeypatch):
    api = http()
    for name, path in (("JSON_MARKS", ""), ("JSON_BYTES", ""), ("UPLOAD_BYTES", "/parts")):
        monkeypatch.setattr(gate, name, 100)
        reply = api.post(f"/jobs/detect{path}", content=iter([b"[" + b"1," * 100]), headers=JSON)
        assert (reply.status_code, "limit" in reply.text) == (413, True)


def test_a_flood_of_wrong_values_is_one_error(http):
    api, flood = http(), dict.fromkeys(map(str, range(30_000)))
    for body in (flood, {"items": ["a", flood]}, {"items": ["a"], "read": {"include": [0] * 30_000}}):
        assert "more than 25,000 values" in api.post("/jobs/detect", json=body).text
    assert api.post("/jobs/detect", json={"items": [{"text": "a"}] * 30_000}).json()["total"] == 30_000


def test_forms(client, http, monkeypatch):
    api, path = http(), "/jobs/detect/files"
    many = [("files", (f"{at}.txt", plain(at))) for at in range(1001)]
    assert api.post(path, files=many).json()["total"] == 1001
    monkeypatch.setattr(forms, "FILES", 2)
    whole = api.build_request("POST", path, files=many[:1])
    for request, message in (
        ({"files": many[:3]}, "Too many files"),
        ({"files": [("file", ("a.txt", "a"))]}, "named `files`"),
        ({"files": many[:1], "data": {"alpha": "0.1"}}, "named `options`"),
        ({"json": {}}, "not multipart"),
        (
            {"content": whole.read()[:-60], "headers": {"content-type": whole.headers["content-type"]}},
            "cut short",
        ),
    ):
        reply = api.post(path, **request)
        assert (reply.status_code, message in reply.text) == (400, True), reply.text


def framed(*records):
    return b"".join(wire.LENGTH.pack(len(record)) + record for record in (*records, b""))


def items(*rows, count=None):
    data = json.dumps(rows, separators=(",", ":"))[1:-1].encode()
    return Part("items", count or len(rows), len(data), data=data)


def text_file(**changes):
    return Part(**{"form": "file", "count": 1, "size": 1, "format": "text", "data": b"a"} | changes)


DOCUMENT = [True, "id", "", None, "text", None, None, None]
FORGED = {
    "a file of the server": text_file(location="secret.txt"),
    "a verdict": items([False, "id", "", None, "watermarked", "", ""]),
    "more items than stated": items(DOCUMENT, DOCUMENT, count=1),
    "more lines than stated": text_file(form="lines", data=b"{}\n{}", size=5),
    "a false size": text_file(data=b"a" * 100),
    "more nesting": text_file(depth=-100),
    "a huge line number": text_file(line=2**70),
    "an unknown format": text_file(format=["text"]),
    "a NUL in the source": text_file(source="\0"),
    "a NUL in an id": items([True, "\0", *DOCUMENT[2:]]),
    "a long id": items([True, "x" * 5000, *DOCUMENT[2:]]),
    "no text": items([*DOCUMENT[:4], 5, None, None, None]),
    "an empty text": items([*DOCUMENT[:4], "", None, None, None]),
    "a false hash": items([*DOCUMENT[:5], "hash", None, None]),
    "fields that are no object": items([*DOCUMENT[:6], "[1]", None]),
    "a short row": items([False, "id", "", None]),
    "tiny values": items([*DOCUMENT[:7], [[]] * 10**6]),
}


def test_a_part_that_planning_could_not_give_is_refused(client, http, tmp_path):
    (tmp_path / "secret.txt").write_text(plain(1))
    api = http("submitter")

    def status(body):
        return api.post("/jobs/detect/parts", content=body).status_code

    assert [name for name, part in FORGED.items() if status(framed(b"{}", part.dump())) != 400] == []
    sound = framed(b"{}", items(DOCUMENT).dump(), text_file().dump())
    assert {status(sound[:length]) for length in range(0, len(sound), 7)} == {400}
    assert (client.list_jobs(JobQuery()), status(sound)) == ([], 202)


@given(
    st.lists(st.text()),
    st.sampled_from(["a.txt", "a.jsonl", "a.csv", "a.json", "a.zip", "a.png", "\0"]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
)
def test_whatever_planning_gives_is_taken(texts, name, end):
    data = end.join(
        json.dumps({"text": text}) if at % 3 < 2 else text for at, text in enumerate(texts)
    ).encode()
    check_round_trip([*texts, Upload(name, io.BytesIO(data))])


def test_large_parts_are_taken():
    text = 'a "quoted" \\ line\n' * 200_000
    check_round_trip(
        [
            Prompt(prompt=text, seed=1),
            "",
            text,
            Upload("a.jsonl", io.BytesIO(json.dumps({"text": text}).encode())),
        ]
    )


def test_large_files_are_stored_one_by_one(client, remote):
    texts = ["word " * 10**6, "short", "other " * 10**6]
    assert [remote(name=str(size)).submit(texts[:size], Detect()).total for size in (1, 3)] == [1, 3]


def check_round_trip(sent):
    parts = list(inputs.parts(sent, ReadOptions(), carry=True))
    with Spool() as written:
        wire.write(written, Detect(), parts)
        wire.read_spec(body := written.reader())
        assert list(wire.read_parts(body)) == parts


@given(
    st.lists(st.lists(st.binary(max_size=70), max_size=4), max_size=3),
    st.integers(0, 200),
    st.integers(0, 50),
)
def test_spools_read_back_from_anywhere(files, start, length):
    with Spool() as first:
        spools = [Spool(after=first) for _ in files]
        for each, pieces in zip(spools, files, strict=True):
            for piece in pieces:
                each.write(piece)
        for each, pieces in zip(spools, files, strict=True):
            (reader := each.reader()).seek(start)
            assert reader.read(length) == b"".join(pieces)[start : start + length]


def test_no_temporary_file_holds_plain_text(client, remote, http, cli, monkeypatch, tmp_path):
    """Temporary files have no name, so they are given one here and kept."""
    (folder := tmp_path / "temporary").mkdir()
    kept = partial(tempfile.NamedTemporaryFile, dir=folder, delete=False)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: kept())
    monkeypatch.setattr(spool, "IN_MEMORY", 1000)
    content = (text := "confidential " * 100_000).encode()
    for name in ("a.txt", "inner.zip"):
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            archive.writestr(name, content)
        content = packed.getvalue()
    assert [part.data for part in plan_stream("outer.zip", packed, ReadOptions())] == [text.encode()]
    assert http("submitter").post("/jobs/detect/files", files={"files": ("a.txt", text)}).status_code == 202
    remote().submit(text, Detect())
    cli("detect", "-", "--no-wait", input=text)
    assert [b"confidential" in path.read_bytes() for path in folder.iterdir()] == [False] * 5
