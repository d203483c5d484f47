"""Oversized and malformed requests against a private server that may use 2 GB of memory. Linux only."""

import http.client
import io
import json
import re
import resource
import tempfile
import time
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, repeat
from pathlib import Path

import click
import psutil

from ...api.gate import JSON_MARKS
from ...core.documents.limits import MB
from ...service import NewProfile, NewToken, Role
from ...service.local import LocalClient
from ...service.settings import Settings
from .. import servers

CAP = 2048 * MB
JSON, FORM = "application/json", "multipart/form-data; boundary=edge"

Case = tuple[str, str, str, Iterable[bytes]]


def _form(*files: tuple[str, Iterable[bytes]]) -> Iterator[bytes]:
    for name, pieces in files:
        yield f'--edge\r\ncontent-disposition: form-data; name="files"; filename="{name}"\r\n\r\n'.encode()
        yield from chain(pieces, [b"\r\n"])
    yield b"--edge--\r\n"


def _cases() -> Iterator[Case]:
    words = (b"some words " * MB)[:MB]
    rows = b'{"text": "%b"}\n' % words[:1011]
    yield "NUL and lone surrogates", "", JSON, [json.dumps({"items": ["a\0b", "\ud800"]}).encode()]
    yield "JSON nested a million deep", "", JSON, [b"[" * 10**6]
    yield "1 GB of JSON", "", JSON, chain([b'{"items": ["'], repeat(words, 1024))
    yield "60 MB of empty lists", "", JSON, chain([b'{"items": ['], repeat(b"[], " * (MB // 4), 60))
    yield "2 million wrong items", "", JSON, [json.dumps({"items": [0] * (JSON_MARKS - 9)}).encode()]
    yield "2 million unknown options", "", JSON, [json.dumps(dict.fromkeys(range(JSON_MARKS - 9))).encode()]
    wrong = {"items": ["a"], "read": {"include": [0] * (JSON_MARKS - 9)}}
    yield "2 million wrong globs", "", JSON, [json.dumps(wrong).encode()]
    yield "1 GB that is no part", "/parts", JSON, repeat(words, 1024)
    yield "a text file of 1 GB", "/files", FORM, _form(("a.txt", repeat(words, 1024)))
    yield "four files of 255 MB", "/files", FORM, _form(*((f"{n}.pdf", repeat(words, 255)) for n in range(4)))
    yield "a million rows, 1 GB", "/files", FORM, _form(("a.jsonl", repeat(rows * 1024, 1024)))
    with (
        zipfile.ZipFile(bomb := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("a.jsonl", "w") as member,
    ):
        member.writelines(repeat(rows * 1024, 1024))
    yield "a zip that unpacks to 1 GB", "/files", FORM, _form(("a.zip", [bomb.getvalue()]))


def _send(port: int, token: str, path: str, kind: str, body: Iterable[bytes]) -> str:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)
    with suppress(ConnectionError):  # A refusal may come before the body's end.
        headers = {"authorization": f"Bearer {token}", "content-type": kind}
        connection.request("POST", f"/v1/jobs/detect{path}", iter(body), headers)
    reply = connection.getresponse()
    answer = json.loads(reply.read()) if reply.status < 500 else {}
    return f"{reply.status} {str(answer.get('detail') or answer.get('total'))[:70]}"


@click.command()
@click.option("--only", default="", help="Words from a case's name.")
def main(only: str) -> None:
    with tempfile.TemporaryDirectory() as folder, LocalClient(Settings(home=Path(folder))) as client:
        client.create_profile(NewProfile(name="main", scheme="synonym"))
        token = client.create_token(NewToken(name="load", role=Role.SUBMITTER)).token
        port = servers.free_port()
        command = (*servers.WIREMARK, "serve", "--no-workers", "--port", str(port))
        with servers.process(
            *command, env=client.store.settings.environment(), log=Path(folder, "log")
        ) as server:
            resource.prlimit(server.pid, resource.RLIMIT_DATA, (CAP, CAP))
            servers.eventually(lambda: servers.listens(port))
            for name, *request in (case for case in _cases() if re.search(only, case[0])):
                Path(f"/proc/{server.pid}/clear_refs").write_text("5")  # Resets the peak.
                start, used = time.perf_counter(), sum(psutil.Process(server.pid).cpu_times()[:2])
                answer = _send(port, token, *request)  # type: ignore[arg-type]
                peak = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[0])
                took = time.perf_counter() - start
                used = sum(psutil.Process(server.pid).cpu_times()[:2]) - used
                click.echo(f"{name:28} {took:5.1f} s, {used:4.1f} s of CPU, {peak >> 10:4} MB: {answer}")


if __name__ == "__main__":
    main()
