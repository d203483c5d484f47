"""The service's speed through the command line and HTTP, each beside what bounds it."""

import random
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path

import click
import numpy as np
from tokenizers import Tokenizer

from ...core.tokens import fetch_tokenizer
from ...service import (
    Client,
    Detect,
    Generate,
    NewCorpus,
    Tally,
    connect,
    profiles,
)
from ...service.local import LocalClient
from .common import data_option, texts, timed
from .documents import BARE
from .installations import MB, MODEL, command, installation, prose, served, write_rows
from .writers import WRITERS


@click.group()
def main() -> None: ...


@main.command()
@data_option
@click.option("--megabytes", default=100)
def bulk(data: Path, megabytes: int) -> None:
    """One large JSON Lines file."""
    documents = prose(data)
    tokenizer = Tokenizer.from_str(fetch_tokenizer(MODEL))
    seconds = min(
        timed(lambda: tokenizer.encode_batch_fast(documents, add_special_tokens=False))[1] for _ in range(2)
    )
    bare = sum(map(len, documents)) / seconds
    print(f"bare tokenizer: {bare / MB:.1f} MB/s")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.jsonl")
        size = write_rows(path, cycle(documents), size=megabytes * MB)

        def report(name: str, seconds: float) -> None:
            print(
                f"{name}: {seconds:.1f} s, {size / seconds / MB:.1f} MB/s, {size / seconds / bare:.0%}",
                flush=True,
            )

        with installation("ssgw"):
            report("detect", command("detect", path)[0])
            report("detect --json", command("detect", path, "--json")[0])
        with installation("ssgw", "synonym"):
            report("detect, both default schemes", command("detect", path)[0])
        # In turns, since the machine's speed drifts by more than the ratio's last digit.
        runs = [[_upload_and_scan(path, workers) for workers in (1, 2)] for _ in range(3)]
        one, two = np.median(runs, axis=0)
        for workers, (upload, scan) in enumerate((one, two), 1):
            report(f"API, Redis and PostgreSQL, {workers} workers (upload {upload:.1f} s)", upload + scan)
        ratios = ", ".join(f"{alone[1] / both[1]:.2f}" for alone, both in runs)
        print(f"two workers scan {one[1] / two[1]:.2f} times as fast as one ({ratios})")
        print(f"with the upload, {one.sum() / two.sum():.2f}")


def _upload_and_scan(path: Path, workers: int) -> tuple[float, float]:
    with served("ssgw", production=True, workers=workers) as client:
        job, upload = timed(partial(client.submit, path, Detect()))
        return upload, timed(partial(client.wait, job.id))[1]


@main.command()
@data_option
def million(data: Path) -> None:
    """Short documents, to show that the cost of each doesn't grow."""
    sentences = [text[at : at + 200] for text in prose(data) for at in range(0, len(text) - 200, 200)]
    for count in (100_000, 1_000_000):
        with installation("ssgw") as folder, connect() as client:
            write_rows(folder / "rows.jsonl", cycle(sentences), count=count)
            seconds, peak = command("detect", folder / "rows.jsonl")
            stored = sum(row.total for row in client.counts(Tally()))
            print(
                f"{stored:,} results in {seconds:.1f} s: {seconds / count * 1e6:.0f} µs each, {peak:.0f} MB",
                flush=True,
            )


@main.command()
@data_option
@click.option("--files", default=20_000)
def folder(data: Path, files: int) -> None:
    """Small files of mixed formats: a scan, an audit, and a repeat audit with 1% changed."""
    documents = [text[:3000] for text in prose(data)[:700]]
    kinds = cycle(BARE)
    samples = [(suffix, WRITERS[suffix](text)) for suffix, text in zip(kinds, documents, strict=False)]
    with installation("ssgw") as home, connect() as client:
        (root := home / "files").mkdir()
        paths = [root / f"{number}.{suffix}" for number, (suffix, _) in zip(range(files), cycle(samples))]
        for path, (_, content) in zip(paths, cycle(samples)):
            path.write_bytes(content)
        bare = timed(lambda: [BARE[path.suffix[1:]](path.read_bytes()) for path in paths])[1]
        scan = command("detect", root)[0]
        print(
            f"bare extraction, one process: {files / bare:,.0f} files/s; detect: {files / scan:,.0f} files/s"
        )

        def audits(name: str, client: Client, audit: Callable[[], object]) -> None:
            client.add_corpus(NewCorpus(name="files", location=str(root)))
            first = timed(audit)[1]
            for path in paths[::100]:
                path.write_bytes(WRITERS[path.suffix[1:]](f"Changed. {random.choice(documents)}"))
            repeat = timed(audit)[1]
            print(f"{name}: first audit {first:.1f} s; repeat {repeat:.2f} s, {repeat / first:.1%}")

        audits("no server", client, lambda: command("corpus", "scan", "files"))
        with served("ssgw") as remote:
            audits("server", remote, lambda: remote.audit("files").check())


@main.command()
@data_option
def latency(data: Path) -> None:
    """One text: with no server, with an idle one, and during a bulk scan."""
    documents = prose(data)

    def report(name: str, seconds: list[float]) -> None:
        print(
            f"{name}: median {statistics.median(seconds) * 1000:.0f} ms, slowest {max(seconds) * 1000:.0f} ms"
        )

    with installation("ssgw", "synonym") as home:
        (home / "one.txt").write_text(documents[0])
        report("detect one.txt", [command("detect", home / "one.txt")[0] for _ in range(5)])
    for name, production in (("embedded", False), ("Redis and PostgreSQL", True)):
        with (
            served("ssgw", "synonym", production=production) as client,
            tempfile.TemporaryDirectory() as folder,
        ):

            def one(text: str) -> float:
                time.sleep(0.1)
                return timed(lambda: client.detect(text))[1]

            report(f"{name}, idle", [one(text) for text in documents[:30]])
            write_rows(path := Path(folder, "rows.jsonl"), cycle(documents), size=50 * MB)
            job = client.submit(path, Detect())
            report(
                f"{name}, during a scan",
                [one(text) for text in documents[:200] if not client.job(job.id).ended],
            )


@main.command()
@data_option
def generation(data: Path) -> None:
    """32 prompts through the queue, beside the engine alone."""
    from ...core.generation.engine import Engine
    from ...core.generation.request import Request

    prompts = [" ".join(text.split()[:55]) for text in texts(data, "human/c4_realnewslike*")[-32:]]
    spec = Generate(profile="ssgw", seed=1, min_new_tokens=200, max_new_tokens=200)
    with served("ssgw") as client, LocalClient() as local:
        engine = Engine(profiles.load(local.store, "ssgw"), "cpu")
        engine.generate([Request(prompt=prompt, max_new_tokens=8) for prompt in prompts[:4]])
        client.generate(prompts[:4], Generate(profile="ssgw", max_new_tokens=8))
        requests = [Request(prompt=prompt, seed=1, min_new_tokens=200) for prompt in prompts]
        alone, queued = (
            timed(lambda: engine.generate(requests))[1],
            timed(lambda: client.generate(prompts, spec))[1],
        )
    print(
        f"engine: {6400 / alone:.0f} tokens/s; through the queue: {6400 / queued:.0f}, {alone / queued:.0%}"
    )


if __name__ == "__main__":
    main()
