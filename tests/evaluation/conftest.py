import json
import random
import re

import pytest

from harness import ANSWER
from wiremark.evaluation.study import Study

SENTENCES = re.split(r"(?<=\.) ", ANSWER)


@pytest.fixture
def study(tmp_path):
    made = Study(tmp_path / "study")
    yield made
    made.close()


@pytest.fixture
def data(home, tmp_path):
    """Writes a file of texts, each a few of the sample answer's sentences in some order."""

    def write(name, count=8, sentences=6, **fields):
        texts = (" ".join(random.Random(seed).sample(SENTENCES, sentences)) for seed in range(count))
        path = tmp_path / name
        path.write_text("".join(json.dumps({"text": text, **fields}) + "\n" for text in texts))
        return path

    return write
