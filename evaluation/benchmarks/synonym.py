"""The `synonym` scheme: how often it is detected, how much it edits, what it survives and what people accept.

The lexicon was written with the even rows of each file in view, so only the odd rows are measured.
"""

import math
import random
from collections.abc import Sequence
from contextlib import closing
from itertools import chain, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

from ...core.detection.detector import Detector
from ...core.posthoc.embedding import embed
from ...core.posthoc.request import Embedded, EmbedOptions
from ...core.profile import Profile
from ...core.profiles import create_profile
from ...core.scores import DEFAULT_ALPHA
from ..metrics import auc
from ..posthoc import swords
from ..posthoc.methods import Embedding
from ..study import Study
from .common import data_option, texts

SETS = ("medicine", "open_qa", "reddit_eli5", "wiki_csai")
LENGTHS = (0, 50, 100, 150, 200, 250, 400)
SWORDS_KEYS = 16


def mark(profile: Profile, originals: list[str]) -> list[Embedded]:
    return [result for result in embed(profile, originals, EmbedOptions()) if isinstance(result, Embedded)]


def words(result: Embedded) -> int:
    return len(result.text.split()) + sum(
        len(edit.old.split()) - len(edit.new.split()) for edit in result.edits
    )


def report(name: str, results: list[Embedded], z_at_one_percent: float) -> None:
    if not results:
        return
    shares = [np.mean([result.score.z_score > z_at_one_percent for result in results])]
    shares += [
        np.mean([result.score.log_p <= math.log(p) for result in results]) for p in (0.01, DEFAULT_ALPHA)
    ]
    rates = [sum(len(result.edits) for result in results), sum(result.score.scored for result in results)]
    cells = [f"{share:.1%}" for share in shares] + [
        f"{100 * n / sum(map(words, results)):.1f}" for n in rates
    ]
    print("|", " | ".join([name, str(len(results)), *cells]), "|", flush=True)


def attack(text: str, vocabulary: list[str] | None, chance: random.Random) -> str:
    """A tenth of the words deleted, or replaced by words drawn from `vocabulary`."""
    parts = text.split()
    for at in chance.sample(range(len(parts)), round(len(parts) / 10)):
        parts[at] = chance.choice(vocabulary) if vocabulary else ""
    return " ".join(parts)


def robustness(profiles: Sequence[Profile], originals: list[str], marked: list[list[Embedded]]) -> None:
    """`marked` has the results of each key."""
    chance, detectors = random.Random(0), [Detector([profile]) for profile in profiles]
    unmarked = [score.z_score for detector in detectors for score in detector.check(originals)]
    for name, vocabulary in (("deleted", None), ("replaced", " ".join(originals).split())):
        attacked = [
            score.z_score
            for detector, results in zip(detectors, marked, strict=True)
            for score in detector.check([attack(result.text, vocabulary, chance) for result in results])
        ]
        print(f"10% of words {name}: AUC {auc(attacked, unmarked).value:.3f}")


def acceptability(profile: Profile, data: Path) -> None:
    targets = swords.targets(data / "swords-v1.1_dev.json.gz")
    with TemporaryDirectory() as folder, closing(Study(Path(folder))) as study:
        verdicts = swords.judge(study, Embedding("synonym", profile), targets, SWORDS_KEYS)
    print(
        f"Swords: {len(verdicts)} distinct edits on targets, {verdicts.count(True)} acceptable, "
        f"{verdicts.count(None)} unlabelled"
    )


@click.command(help=__doc__)
@data_option
@click.option("--keys", default=2, show_default=True, help="How many new keys mark each text.")
def main(data: Path, keys: int) -> None:
    profiles = [create_profile("benchmark", "synonym") for _ in range(keys)]
    answers = {name: texts(data, f"llm/hc3_{name}.jsonl")[1::2] for name in SETS}
    # As in the paper, the 1% point is read off unmarked answers. The columns for p need no such sample.
    detections = Detector(profiles).detect(texts(data, "llm/hc3_*.jsonl"))
    z = float(np.quantile([s.z_score for each in detections for s in each.scores], 0.99, method="higher"))
    print(f"1% of unmarked HC3 answers have z > {z:.2f}")
    print(
        "| Texts | Marks | At 1% false positives | p ≤ 0.01 | `watermarked` | Edits in 100 words | Scored |"
    )
    marked = [{name: mark(profile, answers[name]) for name in SETS} for profile in profiles]
    by_key = [list(chain(*sets.values())) for sets in marked]
    hc3 = list(chain(*by_key))
    gpt4 = [result for profile in profiles for result in mark(profile, texts(data, "llm/gpt4.jsonl")[1::2])]
    groups = {
        **{name: [result for sets in marked for result in sets[name]] for name in SETS},
        "HC3": hc3,
        "HC3, 150 words or more": [r for r in hc3 if words(r) >= 150],
        "GPT-4": gpt4,
    }
    for low, high in pairwise(LENGTHS):
        groups[f"{low}-{high - 1} words"] = [result for result in hc3 + gpt4 if low <= words(result) < high]
    for name, results in groups.items():
        report(name, results, z)

    robustness(profiles, list(chain(*answers.values())), by_key)
    acceptability(profiles[0], data)


if __name__ == "__main__":
    main()
