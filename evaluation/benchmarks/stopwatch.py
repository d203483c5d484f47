"""The time of every command and route, on one item and on many. Each way has a new store of its own."""

import io
import shlex
import subprocess
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import chdir
from datetime import UTC, datetime
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

import click
from pydantic import SecretStr

from ... import service as s
from ...core import signing
from ...service import Client, connect
from ...service.evidence import View
from ...service.remote import HttpClient
from .. import servers
from .common import data_option, texts, timed
from .installations import MODEL, installation, prose, served, write_rows
from .writers import WRITERS

MANY, FILES, FEW, TOKENS = 20_000, 2000, 8, 16
PHRASE = "a passphrase of some length"


class Step(NamedTuple):
    name: str
    command: str | None
    call: Callable[[], object] | None


def _route(client: Client, method: str, path: str, **request: Any) -> Callable[[], object] | None:
    """For what the Python client does by another route, or not at all."""
    if not isinstance(client, HttpClient):
        return None
    url = client._http.base_url.join(path)
    return lambda: client._http.request(method, url, **request).raise_for_status()


def _last_job(client: Client) -> str:
    return client.list_jobs(s.JobQuery(limit=1))[0].id


def _profiles(client: Client) -> Iterator[Step]:
    for name, settings in (("ssgw", {"model": MODEL}), ("synonym", {})):
        new = s.NewProfile.model_validate({"name": name, "scheme": name, "settings": settings})
        command = f"profile create {name} --scheme {name}" + f" --model {MODEL}" * bool(settings)
        yield Step(f"profile create, {name}", command, partial(client.create_profile, new))
        yield Step("profile default", f"profile default {name}", partial(client.make_default_profile, name))
    yield Step("profile list", "profile list", client.list_profiles)


def _marking(client: Client, data: Path) -> Iterator[Step]:
    answers = iter([" ".join(text.split()[:150]) for text in texts(data, "llm/hc3*")[::7]])
    prompts = iter([" ".join(text.split()[:30]) for text in texts(data, "human/c4_real*")])
    spec = s.Generate(seed=1, min_new_tokens=TOKENS, max_new_tokens=TOKENS)
    generate = f"generate --seed 1 --min-new-tokens {TOKENS} --max-new-tokens {TOKENS} --json --input"
    for number, size in enumerate((1, 1, FEW)):
        name = f"{size}, loading the model" if number == 0 else size
        write_rows(path := Path(f"prompts{number}.jsonl"), prompts, count=size)
        yield Step(f"generate {name}", f"{generate} {path}", partial(client.generate, path, spec))
        write_rows(path := Path(f"answers{number}.jsonl"), answers, count=size)
        yield Step(f"embed {name}", f"embed {path} --json", partial(client.embed, path))
    body = spec.model_dump() | {"items": [next(prompts)]}
    yield Step("POST generate 1", None, _route(client, "POST", "jobs/generate?wait=60", json=body))
    body = {"items": [next(answers)]}
    yield Step("POST embed 1", None, _route(client, "POST", "jobs/embed?wait=60", json=body))


def _scanning(client: Client, unseen: Iterator[str]) -> Iterator[Step]:
    for size in (1, MANY):
        body = {"items": list(islice(unseen, size))}
        yield Step(f"POST detect {size:,}", None, _route(client, "POST", "jobs/detect?wait=60", json=body))
        write_rows(path := Path(f"upload{size}.jsonl"), unseen, count=size)
        upload = _route(
            client, "POST", "jobs/detect/files?wait=60", files={"files": (path.name, path.read_bytes())}
        )
        yield Step(f"POST detect/files {size:,}", None, upload)
        write_rows(path := Path(f"rows{size}.jsonl"), unseen, count=size)
        yield Step(f"detect {size:,}", f"detect {path}", partial(client.run, path, s.Detect()))
        yield from _reading(client, _last_job(client), size)
    Path("one.pdf").write_bytes(WRITERS["pdf"](next(unseen)))
    yield Step("detect 1 PDF", "detect one.pdf", partial(client.detect, Path("one.pdf")))
    job = _last_job(client)
    yield Step("job show", f"job show {job}", partial(client.job, job))
    yield Step("job wait", f"job wait {job}", partial(client.wait, job))
    yield Step("job cancel", f"job cancel {job}", partial(client.cancel, job))
    yield Step("job retry", f"job retry {job}", partial(client.retry, job))
    yield Step("job list", "job list", partial(client.list_jobs, s.JobQuery()))
    yield Step("an item's units", None, partial(client.evidence, job, "0", View(units="ssgw")))
    yield Step("history --count-by", "history --count-by z", partial(client.counts, s.Tally(by="z")))


def _reading(client: Client, job: str, size: int) -> Iterator[Step]:
    def verify() -> None:
        signing.verify(signing.from_pem(client.report_key().pem.encode()), io.BytesIO(file.read_bytes()))

    file, by = Path(f"report{size}.json"), s.Filter(job=job)
    yield Step(f"job results {size:,}", f"job results {job} --json", lambda: deque(client.results(job), 0))
    yield Step(f"history {size:,}", f"history --job {job} --json", lambda: deque(client.history(by), 0))
    export = _route(client, "GET", f"history/export?job={job}")
    yield Step(f"history as CSV {size:,}", f"history --job {job} --csv", export)
    report = f"report {job} --output {file}"
    yield Step(f"report {size:,}", report, lambda: file.write_bytes(b"".join(client.report(job))))
    page = s.ReportOptions(format="html")
    yield Step(
        f"report as HTML {size:,}", f"report {job} --format html", lambda: list(client.report(job, page))
    )
    yield Step(f"verify {size:,}", f"verify {file}", verify)


def _auditing(client: Client, unseen: Iterator[str]) -> Iterator[Step]:
    for size in (1, FILES):
        (folder := Path(name := f"files{size}")).mkdir()
        for number in range(size):
            (folder / f"{number}.txt").write_text(next(unseen))
        new = s.NewCorpus(name=name, location=str(folder.absolute()))
        yield Step("corpus add", f"corpus add {name} {name}", partial(client.add_corpus, new))
        yield Step(f"corpus scan {size:,}", f"corpus scan {name}", partial(client.audit, name))
    yield Step(f"corpus scan {FILES:,}, unchanged", f"corpus scan {name}", partial(client.audit, name))
    yield Step("corpus list", "corpus list", client.list_corpora)
    changes = f"corpus changes {name}"
    yield Step("corpus changes", changes, lambda: list(client.changes(str(client.corpus(name).last_audit))))
    yield Step("corpus flags", f"corpus flags {name}", lambda: list(client.flags(name)))
    yearly = s.NewSchedule(name="a", corpus=name, cron="0 0 1 1 *")
    add = f"schedule add a --corpus {name} --cron '{yearly.cron}'"
    yield Step("schedule add", add, partial(client.add_schedule, yearly))
    yield Step("schedule list", "schedule list", client.list_schedules)
    for verb in ("pause", "resume", "remove"):
        yield Step(
            f"schedule {verb}", f"schedule {verb} a", partial(getattr(client, f"{verb}_schedule"), "a")
        )
    yield Step("corpus remove", f"corpus remove {name}", partial(client.remove_corpus, name))


def _administering(client: Client) -> Iterator[Step]:
    token = s.NewToken(name="a", role=s.Role.AUDITOR)
    yield Step("token create", "token create a --role auditor", partial(client.create_token, token))
    limit = partial(client.limit_token, "a", s.Limits(queued_jobs=5))
    yield Step("token limit", "token limit a --queued-jobs 5", limit)
    yield Step("token list", "token list", client.list_tokens)
    yield Step("token revoke", "token revoke a", partial(client.revoke_token, "a"))
    # It is removed before any job ends, so nothing is sent.
    hook = s.NewWebhook.model_validate({"name": "a", "url": f"http://127.0.0.1:{servers.free_port()}/"})
    yield Step("webhook add", f"webhook add a {hook.url}", partial(client.add_webhook, hook))
    yield Step("webhook list", "webhook list", client.list_webhooks)
    yield Step("webhook remove", "webhook remove a", partial(client.remove_webhook, "a"))
    tune = partial(client.tune_profile, "ssgw", s.Tuning(settings={"precision": "int8"}))
    yield Step("profile set", "profile set ssgw precision=int8", tune)
    for verb in ("rotate", "disable", "enable"):
        yield Step(
            f"profile {verb}", f"profile {verb} ssgw", partial(getattr(client, f"{verb}_profile"), "ssgw")
        )
    Path("phrase").write_text(PHRASE)
    phrase, file, locked = (
        s.Passphrase(passphrase=SecretStr(PHRASE)),
        Path("saved"),
        "saved --passphrase-file phrase",
    )
    yield Step(
        "profile export",
        f"profile export ssgw --output {locked}",
        lambda: file.write_text(client.export_profile("ssgw", phrase).model_dump_json()),
    )
    saved = s.ProfileImport(
        passphrase=phrase.passphrase, file=s.ProfileFile.model_validate_json(file.read_text())
    )
    yield Step("profile import", f"profile import {locked}", partial(client.import_profile, saved))
    yield Step("public-key", "public-key", client.report_key)
    yield Step("log", "log", lambda: list(client.log()))
    yield Step("status", None, client.status)
    for path in ("/health", "/ready", "/openapi.json", "/report-key.pem", "/v1/metrics"):
        yield Step(f"GET {path}", None, _route(client, "GET", path))
    for command in ("--help", "doctor", "backup store", "restore store", "secret rotate"):
        yield Step(command.removesuffix(" store"), command, None)
    everything = s.Purge(before=datetime.now(UTC))
    yield Step("purge, all of the above", "purge --before 0s", partial(client.purge, everything))


def _steps(client: Client, data: Path) -> Iterator[Step]:
    """Each is made only when those before it have been done."""
    pieces = [text[at : at + 400] for text in prose(data) for at in range(0, len(text) - 400, 400)]
    unseen = (f"{number} {pieces[number % len(pieces)]}" for number in count())
    yield from _profiles(client)
    yield from _marking(client, data)
    yield from _scanning(client, unseen)
    yield from _auditing(client, unseen)
    yield from _administering(client)


def _run(command: str) -> None:
    words, elsewhere = shlex.split(command), []
    if words[0] == "restore":  # Into an empty store with the same master secret.
        secret = Path("home/master.key").read_text().strip()
        elsewhere = ["env", "WIREMARK_HOME=restored", f"WIREMARK_MASTER_SECRET={secret}"]
    done = subprocess.run(
        [*elsewhere, *servers.WIREMARK, *words], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    if done.returncode > 1 or b"Traceback" in done.stderr:
        raise click.ClickException(f"wiremark {command}: {done.stderr.decode()}")


def _timings(way: str, data: Path) -> Iterator[tuple[str, float]]:
    with installation() as folder, chdir(folder), served() if way == "HTTP" else connect() as client:
        for name, command, call in _steps(client, data):
            if way == "Command":
                call = partial(_run, command) if command else None
            yield name, timed(call)[1] if call else 0


@click.command()
@data_option
@click.argument("ways", nargs=-1, type=click.Choice(["Command", "Python", "HTTP"]))
def main(data: Path, ways: tuple[str, ...]) -> None:
    """Command and Python work on the store with no server. HTTP is the Python client against `serve`."""
    table: dict[str, dict[str, float]] = defaultdict(dict)
    for way in (ways := ways or ("Command", "HTTP", "Python")):
        for name, seconds in _timings(way, data.absolute()):
            table[name][way] = seconds
    print(f"| Milliseconds | {' | '.join(ways)} |\n|---|{'--:|' * len(ways)}")
    for name, row in table.items():
        print(f"| {name} |", *(f"{row[way] * 1000:,.0f} |" if row[way] else "|" for way in ways))


if __name__ == "__main__":
    main()
