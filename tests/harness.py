"""Texts and shortcuts that the tests of the service share."""

import os
import random
import shutil
from pathlib import Path

import pytest

from wiremark.core.scheme import get_scheme
from wiremark.evaluation import servers
from wiremark.service import profiles

MODEL = "HuggingFaceTB/SmolLM2-135M"

ANSWER = Path(__file__).with_name("answer.txt").read_text().strip()
WORDS = sorted({word for word in ANSWER.split() if word.isalpha() and word.islower()})


def plain(seed, words=60):
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def marked(store, name, seed, words=60):
    """Random words, each chosen to be green after the one before under a stored token profile's key."""
    profile, chance = profiles.load(store, name), random.Random(seed)
    reader, colouring = (
        _reader(profile.scheme, profile.tokenizer, profile),
        get_scheme(profile.scheme).colouring(profile),
    )
    chosen = [chance.choice(WORDS)]
    while len(chosen) < words:
        options = chance.sample(WORDS, 12)
        units = reader.read([f"{chosen[-1]} {word}" for word in options])
        chosen.append(
            max(zip(options, units, strict=True), key=lambda pair: colouring.green(pair[1]).all())[0]
        )
    return " ".join(chosen)


_readers = {}


def _reader(scheme, tokenizer, profile):
    if tokenizer not in _readers:
        _readers[tokenizer] = get_scheme(scheme).reader(profile)
    return _readers[tokenizer]


def need(program):
    """Skips a test whose server is not installed, except in CI."""
    if not (servers.postgres_programs() if program == "initdb" else shutil.which(program)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
