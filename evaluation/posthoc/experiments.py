"""`wiremark evaluate posthoc`: each of the paper's experiments, as tables."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from random import Random

from ...core.documents import ReadOptions
from ...core.profile import Profile
from ...core.scores import DEFAULT_ALPHA
from .. import attacks, metrics
from ..findings import Found, seeded_profile
from ..judges import similarities
from ..report import Plot, Row, Table
from ..samples import documents, enough, names
from ..settings import PosthocSettings
from ..study import Study
from . import swords
from .methods import Editing, Embedding
from .wtgb import Wtgb

LEVEL = 0.05
PAPERS_Z = 1.645
"""The paper flags a text whose z is above the normal quantile of its level."""
SWORDS_KEYS = {"synonym": 8}
"""It seldom edits a target, so more keys are tried. The other methods get one."""

DETECTION = {
    "False positives": ".0%",
    "Misses": ".0%",
    "Accuracy": ".1%",
    "F1": ".2f",
    "AUC": ".3f",
    "Detected at 1% false positives": ".0%",
    "At the default alpha": ".0%",
}
ATTACKS = {
    "deletion": "Words are deleted.",
    "substitution": "Words become the likeliest other word of {0.masked_model}.",
    "polishing": "{0.rewriter} polishes sentences.",
    "translation": "{0.rewriter} translates sentences there and back.",
}


def detection(marked: Found, unmarked: Found) -> Row:
    hits, false = marked.flagged(LEVEL), unmarked.flagged(LEVEL)
    cells = (
        metrics.share(false),
        metrics.share([not hit for hit in hits]),
        metrics.share([*hits, *(not flag for flag in false)]),
        metrics.f1(hits, false),
        metrics.auc(marked.z, unmarked.z),
        metrics.detected_at(0.01, marked.z, unmarked.z),
        metrics.share(marked.flagged(DEFAULT_ALPHA)),
    )
    return dict(zip(DETECTION, cells, strict=True))


def main(
    study: Study, settings: PosthocSettings, methods: list[Editing], name: str, texts: list[str]
) -> Iterator[Table]:
    rows, costs, curves = list[Row](), list[Row](), {}
    words = [len(text.split()) for text in texts]
    columns = settings.similarity_columns
    for method in methods:
        marked = method.mark(study, texts)
        found, unmarked = method.detect(study, marked.texts), method.detect(study, texts)
        curves[method.name] = [rates.tolist() for rates in metrics.roc(found.z, unmarked.z)[:2]]
        papers = [[finding.papers_z > PAPERS_Z for finding in each.findings] for each in (unmarked, found)]
        rows.append(
            {
                "Method": method.name,
                "z": metrics.mean(found.z),
                **detection(found, unmarked),
                "False positives, paper's test": metrics.share(papers[0]),
                "Detected, paper's test": metrics.share(papers[1]),
            }
        )
        costs.append(
            {
                "Method": method.name,
                **{
                    column: metrics.mean(similarities(study, settings, embedder, texts, marked.texts))
                    for column, embedder in columns.items()
                },
                "Edits in 100 words": metrics.ratio([100 * len(edits) for edits in marked.edits], words),
                "Words marked a second": metrics.ratio(words, marked.seconds),
                "Words scanned a second": metrics.ratio(words, unmarked.seconds),
            }
        )
    note = (
        f"{len(texts)} texts, each marked and unmarked. Errors, accuracy and F1 are for an exact p ≤ {LEVEL} "
        f"over distinct words. The paper's test is z > {PAPERS_Z}, with repeats counted."
    )
    formats = dict.fromkeys(rows[0], ".0%") | {"Method": "", "z": ".1f", **DETECTION}
    plot = Plot("steps", "False-positive rate", "True-positive rate", curves)
    yield Table(f"Detection: {name}", note, formats, rows, [plot])
    note = "Similarity is to the original, and hardly moves when a single word changes a fact."
    formats = dict(zip(costs[0], ("", *[".4f"] * len(columns), ".1f", ",.0f", ",.0f"), strict=True))
    yield Table(f"Change and speed: {name}", note, formats, costs)


def acceptability(study: Study, methods: list[Editing], targets: list[swords.Target]) -> Table:
    rows: list[Row] = []
    for method in methods:
        keys = SWORDS_KEYS.get(method.name, 1)
        verdicts = swords.judge(study, method, targets, keys)
        rows.append(
            {
                "Method": method.name,
                "Keys": keys,
                "Distinct edits of targets": len(verdicts),
                "Unlabelled": verdicts.count(None),
                "Acceptable": metrics.share([bool(verdict) for verdict in verdicts]) if verdicts else None,
            }
        )
    note = (
        f"{len(targets)} targets of Swords (Lee et al. 2021), labelled by people. A substitute is acceptable "
        "if at least half of them accepted it, and an unlabelled one is not."
    )
    return Table("Acceptability", note, dict(zip(rows[0], ("", "d", "d", "d", ".0%"), strict=True)), rows)


def _plans(
    study: Study, settings: PosthocSettings, attack: str, most: float, texts: Sequence[str]
) -> list[attacks.Plan]:
    if attack == "deletion":
        return attacks.deletion(settings, texts)
    if attack == "substitution":
        return attacks.substitution(study, settings, settings.masked_model, most, texts)
    if attack == "polishing":
        return attacks.rewriting(study, settings, [settings.polish_prompt], most, texts, freely=True)
    prompts = [settings.outward_prompt, settings.return_prompt]
    return attacks.rewriting(study, settings, prompts, most, texts, freely=False)


def robustness(
    study: Study, settings: PosthocSettings, methods: list[Editing], attack: str, texts: list[str]
) -> Table:
    unit = "Words" if attack in ("deletion", "substitution") else "Sentences"
    rates = settings.word_rates if unit == "Words" else settings.sentence_rates
    column, rows = f"{unit} attacked", list[Row]()
    for method, versions in [(method, (method.mark(study, texts).texts, texts)) for method in methods]:
        plans = [_plans(study, settings, attack, max(rates), version) for version in versions]
        after = [
            [attacks.attacked(text, plan, rate) for rate in rates for text, plan in zip(*each, strict=True)]
            for each in zip(versions, plans, strict=True)
        ]
        found = [method.detect(study, copies) for copies in after]
        for index, rate in enumerate(rates):
            own = slice(index * len(texts), (index + 1) * len(texts))
            rows.append(
                {
                    "Method": method.name,
                    column: rate,
                    "Words changed": metrics.mean(list(map(metrics.changed, versions[0], after[0][own]))),
                    **detection(*(Found(each.findings[own], each.seconds[own]) for each in found)),
                }
            )
    note = (
        f"{ATTACKS[attack].format(settings)} {len(texts)} texts, whose unmarked copies are attacked too. "
        "Words changed is how much the attack really did."
    )
    formats = {"Method": "", column: ".1%", "Words changed": ".1%", **DETECTION}
    table = Table(f"Attack: {attack}", note, formats, rows)
    table.plots = [Plot("lines", column, y, table.series("Method", column, y)) for y in ("AUC", "F1")]
    return table


def _method(name: str, settings: PosthocSettings, profile: Profile | None) -> Editing:
    if name == "wtgb":
        return Wtgb(name, Random(settings.seed).randbytes(32), settings)
    if profile and profile.scheme == name:
        return Embedding(name, profile)
    model = settings.synonym_model if name == "synonym" else settings.dependency_model
    return Embedding(name, seeded_profile(name, settings.seed, {"model": model} if model else {}))


def run(
    study: Study,
    settings: PosthocSettings,
    paths: list[str],
    read: ReadOptions,
    profile: Profile | None,
    swords_path: Path | None,
) -> Iterator[Table]:
    """Every file is read, and every profile made, before any text is marked."""
    files = {}
    for path, name in zip(paths, names(paths), strict=True):
        files[name] = [document.text for document in islice(documents(path, read), settings.samples)]
        enough(path, len(files[name]), settings.samples, "texts")
    targets = swords.targets(swords_path) if swords_path else []
    methods = [_method(name, settings, profile) for name in settings.methods]
    in_turn = list(chain.from_iterable(zip(*files.values(), strict=True)))

    for part in settings.parts:
        if part == "main":
            for name, texts in ({"all files": in_turn, **files} if len(files) > 1 else files).items():
                yield from main(study, settings, methods, name, texts)
        elif part != "swords":
            yield robustness(study, settings, methods, part, in_turn[: settings.side])
        elif targets:
            yield acceptability(study, methods, targets[: 8 * settings.samples])
        else:
            yield Table("Acceptability", "Not measured: give the Swords data set with --swords.", {}, [])
