"""The spaCy pipeline: where it comes from, and parsing in bounded pieces. spaCy is imported on first use."""

import os
import shutil
import subprocess
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from io import BytesIO
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from ..errors import WiremarkError
from ..profile import Profile

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.tokens import Doc

NAME, VERSION = "en_core_web_sm", "3.8.0"
PIPELINE = f"{NAME}-{VERSION}"
"""What a profile records as `format["pipeline"]`."""
SETTING = "WIREMARK_SPACY_MODEL"

# Where a text is cut decides how it parses, so this is part of the `dependency` format.
PIECE = 10_000
# The network's working memory grows with the characters in a batch, and its speed stops growing here.
BATCH = 20_000


def check_pipeline(profile: Profile) -> None:
    needed = profile.format.get("pipeline", PIPELINE)
    if needed != PIPELINE:
        raise WiremarkError(
            f"profile {profile.name!r} was made with the spaCy pipeline {needed}, and this version of "
            f"Wiremark uses {PIPELINE}; use the version that made the profile"
        )


@cache
def load_pipeline() -> "Language":
    """Sentences, tags, parts of speech, dependency labels and entities. There are no lemmas."""
    import spacy

    source = os.environ.get(SETTING) or (NAME if find_spec(NAME) else cached_pipeline())
    try:
        nlp = spacy.load(source, exclude=["lemmatizer", "senter"])
    except (OSError, ValueError) as error:
        raise WiremarkError(
            f"cannot load the spaCy pipeline at {str(source)!r}; set {SETTING} to the folder of {PIPELINE} "
            "that holds config.cfg, or unset it to have the pipeline fetched"
        ) from error
    found = f"{nlp.meta['lang']}_{nlp.meta['name']}-{nlp.meta['version']}"
    if found != PIPELINE:
        raise WiremarkError(
            f"found the spaCy pipeline {found}, and marks are made and read with {PIPELINE}; "
            f"install that one, or set {SETTING} to its folder"
        )
    return nlp


def cached_pipeline() -> Path:
    """The pipeline's folder in the user's cache. It appears whole or not at all."""
    from filelock import FileLock

    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wiremark" / PIPELINE
    if folder.exists():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"), TemporaryDirectory(dir=folder.parent) as scratch:
            if not folder.exists():
                fetch(Path(scratch, "download")).rename(folder)
    except (OSError, subprocess.SubprocessError, zipfile.BadZipFile) as error:
        raise WiremarkError(
            f"cannot fetch the spaCy pipeline {PIPELINE} into {folder.parent} ({error}); run "
            f"`python -m spacy download {PIPELINE} --direct`, or set {SETTING} to a copy's folder"
        ) from error
    return folder


def fetch(into: Path) -> Path:
    if conda := shutil.which("micromamba") or shutil.which("conda"):
        channel = ["--override-channels", "-c", "conda-forge"]
        package = f"spacy-model-{NAME}={VERSION}"
        command = [conda, "create", "-y", "-p", str(into), *channel, "--no-deps", package]
        subprocess.run(command, check=True, capture_output=True, stdin=subprocess.DEVNULL, timeout=600)
    else:
        from urllib.request import urlopen

        from spacy.about import __download_url__ as releases

        with urlopen(f"{releases}/{PIPELINE}/{PIPELINE}-py3-none-any.whl", timeout=60) as reply:
            zipfile.ZipFile(BytesIO(reply.read())).extractall(into)
    # Each installer has its own idea of where a package without a Python belongs.
    for config in into.rglob(f"{PIPELINE}/config.cfg"):
        return config.parent
    raise FileNotFoundError("the download holds no pipeline")


def pieces(text: str) -> Iterator[str]:
    """Parts that add up to `text`, cut after a sentence where there is one, or else after a word."""
    start = 0
    while len(text) - start > PIECE:
        low, high = start + PIECE // 2, start + PIECE
        cuts = (at + len(mark) for mark in (". ", " ") if (at := text.rfind(mark, low, high)) >= 0)
        end = next(cuts, high)
        yield text[start:end]
        start = end
    yield text[start:]


def batches(texts: Iterable[str], characters: int) -> Iterator[list[str]]:
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        size += len(text)
        if size >= characters:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def parse_pieces(texts: Iterable[str], *, entities: bool = True) -> Iterator["Doc"]:
    """A `Doc` for each text, none of which is longer than `PIECE`."""
    nlp = load_pipeline()
    for batch in batches(texts, BATCH):
        for doc in nlp.pipe(batch, batch_size=len(batch), disable=[] if entities else ["ner"]):
            doc.tensor = doc.tensor[:0].copy()  # 384 bytes a token, which nothing reads again
            yield doc


def parse(texts: Sequence[str]) -> list["Doc"]:
    """One `Doc` for each text, however long; `token.idx` is an offset into the text."""
    from spacy.tokens import Doc

    parts = [list(pieces(text)) for text in texts]
    stream = parse_pieces(piece for part in parts for piece in part)
    groups = (list(islice(stream, len(part))) for part in parts)
    return [docs[0] if len(docs) == 1 else Doc.from_docs(docs, ensure_whitespace=False) for docs in groups]
