import random

import numpy as np
import pytest

from wiremark.core.green import GreenFunction
from wiremark.core.profile import Profile
from wiremark.core.tokens import TokenReader, fetch_tokenizer, token_format

PROSE = """
The harbour office opened late on the morning after the storm. "We can't count the boats yet," the clerk
said, and she went back to drying the first of the ledgers by the stove. Outside, two men were pulling weed
from a winch while a third wrote figures on the back of a tide table. Nobody had been hurt, which surprised
everyone who had heard the wind. The café on the corner lost its awning and most of its flour, but it sold
coffee through the window until noon. By then the ferry company had sent a diver, who found the missing
mooring under a heap of gravel. It's hard to say what the repairs will cost. The council meets on Friday,
and the fishermen want a higher wall before winter comes, though the engineer thinks that a longer one would
serve them better. Children spent the afternoon collecting floats, rope and a single yellow boot from the
field behind the church.
"""
WORDS = sorted({word.strip('.,"').lower() for word in PROSE.split()})


@pytest.fixture(scope="session")
def prose():
    return " ".join(PROSE.split())


@pytest.fixture(scope="session")
def make_profile():
    tokenizer = fetch_tokenizer("HuggingFaceTB/SmolLM2-135M")

    def make(number=0, name="main", gamma=0.25, tokenizer=tokenizer):
        return Profile(name, "ssgw", bytes([number]) * 32, token_format(gamma), tokenizer, b"", {})

    return make


@pytest.fixture(scope="session")
def profile(make_profile):
    return make_profile()


@pytest.fixture(scope="session")
def write(profile):
    """Writes random words, of which `share` are chosen to be green under a profile's key."""
    reader = TokenReader(profile.tokenizer)
    pairs = reader.read([f"{first} {second}" for first in WORDS for second in WORDS])

    def write(words, seed=0, share=0.0, profile=profile):
        function = GreenFunction(profile.key, profile.format["gamma"])
        single = [at for at, units in enumerate(pairs) if len(units.ids) == 1]
        green = np.zeros(len(pairs), bool)
        green[single] = function.is_green(np.concatenate([pairs[at].ids for at in single]).view(np.int64))
        green = green.reshape(len(WORDS), len(WORDS))
        chance = random.Random(seed)
        chosen = [chance.randrange(len(WORDS))]
        while len(chosen) < words:
            followers = np.flatnonzero(green[chosen[-1]]).tolist() if chance.random() < share else []
            chosen.append(chance.choice(followers or range(len(WORDS))))
        return " ".join(WORDS[at] for at in chosen)

    return write
