"""How fast files are read, and how much of a mark survives each format."""

import email
import io
import statistics
import tempfile
import zipfile
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import click
import orjson
import pypdfium2
from lxml import etree
from selectolax.lexbor import LexborHTMLParser

from ...core.detection.detector import Detector
from ...core.documents import Document, Part, ReadOptions, plan, plan_stream, read, walk
from ...core.profiles import create_profile
from ...core.scores import Verdict
from .common import data_option, texts, timed
from .writers import WRITERS, pdf

OPTIONS = ReadOptions()


def _bare_docx(data: bytes) -> str:
    root = etree.fromstring(zipfile.ZipFile(io.BytesIO(data)).read("word/document.xml"))
    return "".join(run.text or "" for run in root.iter("{*}t"))


# The least that each format's library can do, with no checks and no mending of the layout.
BARE: dict[str, Callable[[bytes], object]] = {
    "txt": bytes.decode,
    "md": bytes.decode,
    "html": lambda data: LexborHTMLParser(data).text(),
    "pdf": lambda data: [page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(data)],
    "docx": _bare_docx,
    "eml": lambda data: email.message_from_bytes(data).get_payload(decode=True),
}


def read_all(location: Path) -> int:
    parts = (part for file in walk(str(location), OPTIONS) for part in plan(file, OPTIONS, carry=False))
    return sum(isinstance(item, Document) for part in parts for item in read(Part.load(part.dump()), OPTIONS))


def read_bare(folder: Path) -> int:
    return sum(bool(BARE[path.suffix[1:]](path.read_bytes())) for path in sorted(folder.rglob("*.*")))


def speed(samples: list[str], folder: Path, files: int) -> None:
    block = b"".join(orjson.dumps({"id": n, "text": text}) + b"\n" for n, text in enumerate(samples))
    size = (path := folder / "rows.jsonl").write_bytes(block * (10**8 // len(block) + 1))
    print(f"JSON Lines: {size / 1e6 / timed(partial(read_all, path))[1]:.0f} MB/s")
    path.unlink()

    writers = WRITERS | {"pdf": partial(pdf, width=90, lines_per_page=50)}
    contents = [(suffix, writers[suffix](text)) for text in samples[:25] for suffix in BARE]
    for number, (suffix, content) in enumerate(islice(cycle(contents), files)):
        (folder / suffix).mkdir(exist_ok=True)
        (folder / suffix / f"{number}.{suffix}").write_bytes(content)
    print(f"walk: {files / timed(lambda: list(walk(str(folder), OPTIONS)))[1]:,.0f} files/s")
    totals = [0.0, 0.0]
    for suffix in BARE:
        (count, ours), (_, bare) = (timed(partial(run, folder / suffix)) for run in (read_all, read_bare))
        totals = [totals[0] + ours, totals[1] + bare]
        print(f"{suffix}: {count:,} read, {ours / count * 1e6:.0f} µs each, bare {bare / count * 1e6:.0f} µs")
    print(f"mixed: {files / totals[0]:,.0f} files/s, {totals[1] / totals[0]:.0%} of bare extraction's rate")


def survival(samples: list[str], model: str) -> None:
    from ...core.generation.engine import Engine
    from ...core.generation.request import Generated, Request

    profile = create_profile("formats", "ssgw", values={"model": model})
    requests = [
        Request(prompt=" ".join(text.split()[:30]), seed=seed, min_new_tokens=200)
        for seed, text in enumerate(samples)
    ]
    marked = [result.text for result in Engine(profile).generate(requests) if isinstance(result, Generated)]
    detector = Detector([profile])
    before = detector.check(marked)
    flagged = [(text, s) for text, s in zip(marked, before, strict=True) if s.verdict is Verdict.WATERMARKED]
    for suffix, write in WRITERS.items():
        parts = (
            part
            for text, _ in flagged
            for part in plan_stream(f"a.{suffix}", io.BytesIO(write(text)), OPTIONS)
        )
        after = detector.check(getattr(read(part, OPTIONS)[0], "text", "") for part in parts)
        kept = [new.z_score / old.z_score for new, (_, old) in zip(after, flagged, strict=True)]
        mean = statistics.mean(kept)
        still = sum(score.verdict is Verdict.WATERMARKED for score in after)
        print(f"{suffix}: {still}/{len(flagged)} flagged, z kept {mean:.1%}, least {min(kept):.1%}")


@click.command()
@data_option
@click.option("--files", default=20_000, show_default=True, help="Files to time; 0 leaves that out.")
@click.option("--marked", default=32, show_default=True, help="Texts to mark and save; 0 leaves that out.")
@click.option("--model", default="HuggingFaceTB/SmolLM2-135M", show_default=True)
def main(data: Path, files: int, marked: int, model: str) -> None:
    samples = texts(data, "human/c4_realnewslike.jsonl")
    if files:
        with tempfile.TemporaryDirectory() as folder:
            speed(samples, Path(folder), files)
    if marked:
        survival(samples[:marked], model)


if __name__ == "__main__":
    main()
