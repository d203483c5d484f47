"""Crashes, hangs and signals in real processes."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from sqlalchemy import select

from harness import plain
from wiremark.db import schema
from wiremark.evaluation.benchmarks.faults_stage import alive
from wiremark.evaluation.benchmarks.faults_traps import CRASH, HANG, SPIN, plant
from wiremark.evaluation.servers import WIREMARK, eventually, process
from wiremark.service import Detect, JobQuery


@pytest.fixture
def traps(tmp_path, monkeypatch):
    def set_traps(pause=0):
        monkeypatch.setenv("PYTHONPATH", plant(tmp_path / "traps", pause)["PYTHONPATH"])

    return set_traps


def chunk_states(client):
    with client.store.db.read() as connection:
        return connection.execute(select(schema.chunks.c.state, schema.chunks.c.attempts)).all()


def running_a_chunk(client, parent):
    eventually(lambda: ("leased", 1) in chunk_states(client))
    return psutil.Process(parent.pid).children(recursive=True)


@pytest.mark.parametrize("poison", [CRASH, HANG, SPIN])
def test_without_a_server_a_file_that_breaks_its_parser_fails_alone(client, cli, traps, monkeypatch, poison):
    traps()
    monkeypatch.setenv("WIREMARK_STALL_SECONDS", "0.3" if poison == SPIN else "1")
    Path("bad.pdf").write_text(poison)
    [bad] = cli("detect", "bad.pdf", "--json", status=1).rows
    assert (bad["id"], bad["error"]) == ("bad.pdf", "processing it ended in a crash or hang of its worker")


def test_a_killed_command_leaves_no_process_and_can_be_resumed(client, traps, monkeypatch, tmp_path):
    traps(pause=600)
    Path("page.html").write_text(plain(1))
    with process(*WIREMARK, "detect", "page.html", log=tmp_path / "log") as command:
        children = running_a_chunk(client, command)
        command.kill()
    eventually(lambda: not any(map(alive, children)))
    assert (len(children), chunk_states(client)) == (1, [("pending", 0)])

    traps()
    assert client.wait(client.list_jobs(JobQuery())[0].id).verdicts == {"not_detected": 1}


@pytest.mark.parametrize(("pause", "drain", "left"), [(2, "60", ("done", 1)), (600, "0.5", ("pending", 0))])
def test_sigterm_finishes_the_chunk_or_hands_it_back(client, traps, tmp_path, pause, drain, left):
    traps(pause)
    job, log = client.submit(plain(1), Detect()), tmp_path / "log"
    command = (*WIREMARK, "serve", "--port", "0", "--device", "cpu", "--cpu-workers", "1")
    with process(*command, env={"WIREMARK_DRAIN_SECONDS": drain}, log=log) as server:
        children = running_a_chunk(client, server)
        for child in children:  # As systemd does by default.
            child.terminate()
    assert (server.returncode, chunk_states(client)) == (0, [left])
    assert not any(map(alive, children))
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert (job.id in {line.get("job") for line in lines}) == (left[0] == "done")


def test_a_worker_with_the_wrong_secret_is_refused(client):
    environment = os.environ | {"WIREMARK_MASTER_SECRET": "x" * 40}
    ended = subprocess.run(
        [*WIREMARK, "worker", "--queue", "cpu"], env=environment, capture_output=True, text=True
    )
    assert (ended.returncode, "does not open" in ended.stderr) == (2, True)


def test_the_watchdog_spares_slow_work_and_waiting(tmp_path):
    program = """
import os, signal, subprocess, time
from wiremark.service.watchdog import watched
with watched(1):
    for _ in range(3):
        time.sleep(0.3)
        time.sleep(0.3)
    subprocess.run(["sleep", "1.5"])
time.sleep(1.2)
os.kill(os.getpid(), signal.SIGUSR1)
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == -signal.SIGUSR1
