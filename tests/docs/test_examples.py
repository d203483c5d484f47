"""Runs each page's examples in order, in a real shell, on an installation of its own.

Starting Python and loading models for each command would take minutes. So the shell hands its `wiremark`
commands, and the page's Python and SQL, back to this process, which runs them in the shell's environment.
"""

import json
import os
import re
import shutil
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from harness import ANSWER, MODEL, marked, plain
from manual import PAGES, ROOT, blocks
from wiremark.cli.main import main
from wiremark.evaluation import servers
from wiremark.service import NewProfile, Text, connect

PRELUDE = r"""
set -euo pipefail
exec 3>&1 4<&0 >&2 </dev/null
hand_back() {
    env -0 > "$EXCHANGE/environment"
    printf '%s\0' "$PWD" "$@" > "$EXCHANGE/words"
    echo >&3
    read -r -u 4
    cat "$EXCHANGE/output"
}
wiremark() { hand_back wiremark "$@"; }
"""


def examples(page):
    return [block for block in blocks(page) if block.runs and block.language in ("sh", "python", "sql")]


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    """The files that the pages name, a small default model, and a job that flagged "essay-17"."""
    folder = tmp_path_factory.mktemp("installation")
    with patch.dict(os.environ, WIREMARK_HOME=str(folder / "home")), connect() as client:
        small = NewProfile(name="default-ssgw", scheme="ssgw", settings={"model": f"{MODEL}-Instruct"})
        client.make_default_profile(client.create_profile(small).name)
        flagged = marked(client.store, small.name, 17)
        files = {
            "answer.txt": ANSWER,
            "answer.md": ANSWER,
            "answers/diet.md": ANSWER,
            "essay.txt": flagged,
            "essays/essay-17.txt": flagged,
            "essays/drafts/essay-18.txt": plain(18),
            "rows.jsonl": json.dumps({"id": 1, "text": plain(1)}),
            "table.csv": f"key,body\n1,{plain(2)}\n",
            "passphrase.txt": "four words will do\n",
            **{f"forms/{number}.txt": f"{ANSWER} {plain(number)}" for number in range(5)},
        }
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        shutil.copytree(ROOT / "examples", folder / "examples", ignore=shutil.ignore_patterns("*.py*"))
        [row] = client.detect(Text(id="essay-17", text=flagged))
    return folder, row.job


class Reader:
    """Does what one page says."""

    def __init__(self, page, exchange, running):
        self.page, self.exchange, self.running = page, exchange, running
        self.port, self.names = str(servers.free_port()), {}

    def follow(self, variables):
        script = PRELUDE + "".join(
            block.code.replace(":8000", f":{self.port}")
            if block.language == "sh"
            else f"hand_back {block.language} {at}\n"
            for at, block in enumerate(examples(self.page))
        )
        environment = os.environ | variables | {"EXCHANGE": str(self.exchange)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        with subprocess.Popen(["bash", "-c", script], env=environment, **pipes) as shell:
            while shell.stdout.readline():
                (self.exchange / "output").write_bytes(self.handle() or b"")
                shell.stdin.write(b"\n")
        assert shell.returncode == 0

    def handle(self):
        folder, kind, *words = (self.exchange / "words").read_text().split("\0")[:-1]
        pairs = (self.exchange / "environment").read_text().split("\0")[:-1]
        os.chdir(folder)
        with patch.dict(os.environ, (pair.split("=", 1) for pair in pairs), clear=True):
            return getattr(self, kind)(*words)

    def wiremark(self, *words):
        if words[0] == "serve":  # As if in a second terminal.
            log = self.exchange / "serve.log"
            command = (*servers.WIREMARK, *words, "--port", self.port)
            server = self.running.enter_context(servers.process(*command, log=log))
            servers.eventually(lambda: servers.listens(int(self.port)) or server.poll() is not None)
            assert server.poll() is None, log.read_text()
            return None
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        # By chance, a small model's text can be too short or plain to carry a mark.
        unmarked = result.exit_code == 1 and re.search(r"done: \d+ (weak|too_short)\.", result.stderr)
        assert result.exit_code == 0 or unmarked, (words, result.stdout_bytes, result.stderr)
        return result.stdout_bytes

    def python(self, at):
        block = examples(self.page)[int(at)]
        exec(compile("\n" * block.line + block.code, self.page, "exec"), self.names)

    def sql(self, at):
        with closing(sqlite3.connect(Path(os.environ["WIREMARK_HOME"], "wiremark.db"))) as database:
            assert database.execute(examples(self.page)[int(at)].code).fetchall()


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, installation, home, tmp_path, tmp_path_factory):
    folder, job = installation
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    with ExitStack() as running:
        Reader(page, tmp_path_factory.mktemp("exchange"), running).follow({"JOB": job})
