"""The `synonym` scheme: how often it is detected, how much it edits, what it survives and what people accept.

The lexicon was written with the even rows of each file in view, so only the odd rows are measured.
"""

import gzip
import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import click
import numpy as np
import orjson

from ...core.canonical import canonical
from ...core.detection.detector import Detector
from ...core.posthoc.embedding import embed, prepare
from ...core.posthoc.lexicon import load_lexicon
from ...core.posthoc.protection import lock_structure
from ...core.posthoc.request import Edit, Embedded, EmbedOptions
from ...core.posthoc.synonym import Synonym
from ...core.profile import Profile
from ...core.profiles import create_profile
from ...core.scores import DEFAULT_ALPHA
from .common import data_option, texts

SETS = ("medicine", "open_qa", "reddit_eli5", "wiki_csai")
LENGTHS = (0, 50, 100, 150, 200, 250, 400)
SWORDS_KEYS = 8


def mark(profiles: Sequence[Profile], originals: list[str]) -> list[Embedded]:
    """Each text under every key, key after key."""
    results = [result for profile in profiles for result in embed(profile, originals, EmbedOptions())]
    return [result for result in results if isinstance(result, Embedded)]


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


def robustness(profile: Profile, originals: list[str], marked: list[Embedded]) -> None:
    chance, detector = random.Random(0), Detector([profile])
    unmarked = np.array([score.z_score for score in detector.check(originals)])
    for name, vocabulary in (("deleted", None), ("replaced", " ".join(originals).split())):
        scores = detector.check([attack(result.text, vocabulary, chance) for result in marked])
        gaps = np.array([score.z_score for score in scores])[:, None] - unmarked
        print(f"10% of words {name}: AUC {np.mean(gaps > 0) + np.mean(gaps == 0) / 2:.3f}")


def swords_edits(profile: Profile, swords: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each target that some key edits, with each of its substitutes."""
    reader, targets = Synonym().reader(profile), defaultdict(list)
    for name, target in swords["targets"].items():
        context = swords["contexts"][target["context_id"]]["context"]
        form = canonical(context)
        places = (form.original(*place) for place in reader.locate(form.text).tolist())
        if any(start <= target["offset"] < end for start, end in places):
            targets[context].append((name, target))
    options = EmbedOptions(target_p=1e-300)
    parsed = prepare([(text, lock_structure(text)) for text in targets], options)
    for _ in range(SWORDS_KEYS):
        keyed = replace(profile, key=random.randbytes(32))
        for text, edits in zip(parsed, Synonym().edits(keyed, parsed, options), strict=True):
            moved = [Edit(*text.form.original(edit.start, edit.end), edit.old, edit.new) for edit in edits]
            for name, target in targets[text.original]:
                yield from ((name, edit.new) for edit in moved if edit.start <= target["offset"] < edit.end)


def acceptability(profile: Profile, data: Path) -> None:
    """Substitutes are listed as lemmas, and one that nobody labelled counts as not acceptable."""
    swords = orjson.loads(gzip.decompress((data / "swords-v1.1_dev.json.gz").read_bytes()))
    accepted = set()
    for name, substitute in swords["substitutes"].items():
        labels = [
            label.startswith("TRUE") for label in swords["substitute_labels"][name] if label != "UNSURE"
        ]
        if labels and 2 * sum(labels) >= len(labels):
            accepted.add((substitute["target_id"], substitute["substitute"].lower()))
    lemmas = defaultdict(set)
    for form in load_lexicon().forms():
        lemmas[form.text].add(form.entry.members[form.member])
        if form.entry.kind in ("noun", "adjective"):  # some plurals and comparatives are sets of their own
            lemmas[form.text].update(form.text.removesuffix(end) for end in ("s", "r", "er", "st", "est"))
    edits = set(swords_edits(profile, swords))
    listed = {(each["target_id"], each["substitute"].lower()) for each in swords["substitutes"].values()}
    spellings = [{(target, word) for word in {new.lower(), *lemmas[new.lower()]}} for target, new in edits]
    good, labelled = (sum(bool(each & known) for each in spellings) for known in (accepted, listed))
    print(f"Swords: {len(edits)} distinct edits on targets, {labelled} labelled, {good} acceptable")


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
    marked = {name: mark(profiles, answers[name]) for name in SETS}
    hc3 = [result for name in SETS for result in marked[name]]
    gpt4 = mark(profiles, texts(data, "llm/gpt4.jsonl")[1::2])
    groups = {
        **marked,
        "HC3": hc3,
        "HC3, 150 words or more": [r for r in hc3 if words(r) >= 150],
        "GPT-4": gpt4,
    }
    for low, high in pairwise(LENGTHS):
        groups[f"{low}-{high - 1} words"] = [result for result in hc3 + gpt4 if low <= words(result) < high]
    for name, results in groups.items():
        report(name, results, z)

    first = [result for name in SETS for result in marked[name][: len(answers[name])]]
    robustness(profiles[0], [text for name in SETS for text in answers[name]], first)
    acceptability(profiles[0], data)


if __name__ == "__main__":
    main()
