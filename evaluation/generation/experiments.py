"""`wiremark evaluate generation`: each of the paper's experiments, as tables."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from random import Random

from scipy import stats
from tokenizers import Tokenizer

from ...core.documents import ReadOptions
from ...core.profile import Profile
from ...core.profiles import tune_profile
from .. import attacks, metrics
from ..findings import seeded_profile
from ..report import Plot, Row, Table
from ..samples import documents, names
from ..settings import GenerationSettings
from ..study import Study
from .methods import Generating
from .prompts import Prompts, instruction
from .reference import TransformersKgw
from .trials import DETECTION, Trial, detection

ABLATIONS = {"wlr": "no WLR", "dscu": "no DSCU", "mps": "no MPS", "guidance": "no guidance pass"}


def _size(trial: Trial) -> str:
    return (
        f"{trial.profile.settings['model']} writes {trial.count} texts of {trial.tokens} tokens. "
        f"Thresholds on z are read off {len(trial.samples)} human texts."
    )


def _compare(trial: Trial, title: str, methods: list[Generating]) -> Table:
    texts = {method.name: trial.write(method).texts for method in methods}
    rows = [trial.row(method) for method in methods]
    human = trial.human[: trial.count]
    rows.insert(0, trial.row(replace(methods[0], name="human"), human))
    column = trial.similarity_columns[0]
    alike = {name: trial.similarities(each)[column] for name, each in texts.items() if name != "unmarked"}
    perplexities = {name: trial.perplexities(each) for name, each in {"human": human, **texts}.items()}
    note = (
        f"{_size(trial)} z counts a repeated unit once, and the papers' z every time. Perplexity is under "
        f"{trial.settings.judge}, and rewards loops, so read it beside repetition. Similarity is to the "
        "unmarked text."
    )
    plots = [Plot("boxes", "Perplexity", "", perplexities), Plot("boxes", column, "", alike)]
    return Table(f"{title}: {trial.name}", note, trial.formats, rows, plots)


def main(trial: Trial) -> Iterator[Table]:
    methods = [trial.method(name) for name in ("unmarked", *trial.settings.methods)]
    yield _compare(trial, "Detection and quality", methods)
    rows: list[Row] = []
    for method in methods:
        made = trial.write(method).made
        human = method.detect(trial.study, trial.human)
        guided = [value["guided"] for value in made.values]
        rows.append(
            {
                "Method": method.name,
                "Seconds to generate": metrics.mean(made.seconds),
                "Milliseconds to detect": metrics.mean([1000 * seconds for seconds in human.seconds]),
                "Guided steps": metrics.mean(guided) if method.profile.scheme == "ssgw" else None,
                "Human texts with p ≤ 0.05": metrics.share(human.flagged(0.05)),
                "With p ≤ 0.01": metrics.share(human.flagged(0.01)),
            }
        )
    formats = dict(zip(rows[0], ("", ".2f", ".2f", ".0%", ".1%", ".1%"), strict=True))
    note = "Times are a text's share of a batch, without loading models. p is exact, over distinct units."
    yield Table(f"Time and false positives: {trial.name}", note, formats, rows)


def _among(trial: Trial, *wanted: str) -> list[Generating]:
    return [trial.method(name) for name in trial.settings.methods if name in wanted]


def attacked(trial: Trial) -> Iterator[Table]:
    study, settings, rows = trial.study, trial.settings, list[Row]()
    for method in _among(trial, "ssgw", "ssgw-paper", "kgw"):
        texts = trial.write(method).texts
        plans = attacks.rewriting(study, settings, [settings.paraphrase_prompt], 1, texts, freely=True)
        chance = Random(settings.seed)
        copies = {
            "copy-paste": [
                attacks.copy_paste(*pair, chance) for pair in zip(texts, trial.human, strict=False)
            ],
            "paraphrase": [attacks.attacked(*pair, 1) for pair in zip(texts, plans, strict=True)],
        }
        rows += [
            {
                "Attack": attack,
                "Method": method.name,
                "Words changed": metrics.mean(list(map(metrics.changed, texts, after))),
                **detection(method.detect(study, after), method.detect(study, trial.human)),
            }
            for attack, after in copies.items()
        ]
    note = (
        f"{_size(trial)} Copy-paste keeps three fifths of the words, in three pieces among human text. "
        f"{settings.rewriter} paraphrases every sentence; a share of detections says little unless it "
        "changed many words."
    )
    formats = {"Attack": "", "Method": "", "Words changed": ".0%", **DETECTION}
    yield Table(f"Attacks: {trial.name}", note, formats, sorted(rows, key=lambda row: str(row["Attack"])))


def _tuned(method: Generating, name: str, **values: object) -> Generating:
    return replace(method, name=name, profile=tune_profile(method.profile, values))


def ablations(trial: Trial) -> Iterator[Table]:
    rows: list[Row] = []
    for method in _among(trial, "ssgw", "ssgw-paper"):
        without = (
            _tuned(method, f"{method.name}, {text}", **{key: False}) for key, text in ABLATIONS.items()
        )
        rows += map(trial.row, [method, *without])
    yield Table(f"Ablations: {trial.name}", _size(trial), trial.formats, rows)


def strength(trial: Trial) -> Iterator[Table]:
    rows = [
        {"δ_gui": delta, **trial.row(_tuned(method, method.name, delta_gui=delta))}
        for method in _among(trial, "ssgw", "ssgw-paper")
        for delta in trial.settings.strengths
    ]
    formats = {"Method": "", "δ_gui": "g", **trial.formats}
    table = Table(f"Guidance strength: {trial.name}", _size(trial), formats, rows)
    for column in ("z", "Perplexity", trial.similarity_columns[0]) if rows else ():
        table.plots.append(Plot("lines", "δ_gui", column, table.series("Method", "δ_gui", column)))
    yield table


def long(trial: Trial) -> Iterator[Table]:
    names = [name for name in trial.settings.methods if name != "kgw-matched"]
    yield _compare(trial, "Long texts", [trial.method(name) for name in ("unmarked", *names)])


def agreement(trial: Trial) -> Iterator[Table]:
    ours = trial.method("kgw")
    methods = [ours, TransformersKgw("transformers' KGW", ours.profile, ours.device)]
    texts = [trial.write(method).texts for method in methods]
    z = [method.detect(trial.study, each).z for method, each in zip(methods, texts, strict=True)]
    human = [metrics.mean(method.detect(trial.study, trial.human).z) for method in methods]
    above = [[value - lean.value for value in each] for each, lean in zip(z, human, strict=True)]
    tests = (stats.ttest_rel(*pair).pvalue for pair in (map(trial.perplexities, texts), z, above))
    note = _size(trial) + (
        " Paired t-tests of equal means give p = {:.2g} for perplexity and {:.2g} for z. Each has its own "
        "key, which shifts the z of every text, and ours is chosen to shift it down. For z above that of "
        "human texts, p = {:.2g}."
    ).format(*tests)
    rows = [
        {
            **trial.row(method),
            "Human texts' z": lean,
            "Seconds to generate": metrics.mean(trial.write(method).made.seconds),
        }
        for method, lean in zip(methods, human, strict=True)
    ]
    formats = {**trial.formats, "Human texts' z": ".1f", "Seconds to generate": ".2f"}
    yield Table(f"Our KGW and transformers': {trial.name}", note, formats, rows)


EXPERIMENTS: dict[str, Callable[[Trial], Iterator[Table]]] = {
    "main": main,
    "attacks": attacked,
    "ablations": ablations,
    "strength": strength,
    "long": long,
    "agreement": agreement,
}
ON_EVERY_FILE = ("main", "attacks")
IN_FULL = ("main", "agreement")


def run(
    study: Study, settings: GenerationSettings, paths: list[str], read: ReadOptions, profile: Profile | None
) -> Iterator[Table]:
    """Every file is read, and every profile made, before any text is written."""
    trials = []
    for path, name in zip(paths, names(paths), strict=True):
        instructions = any(map(instruction, islice(documents(path, read), 10)))
        given = settings.model_fields_set
        chats = instructions and ("chat_model" in given or "model" not in given)
        own = profile or seeded_profile(
            "ssgw", settings.seed, {"model": settings.chat_model if chats else settings.model}
        )
        tokenizer = Tokenizer.from_str(own.tokenizer or "")
        first = cache(Prompts(path, read, instructions, tokenizer).first)  # Most parts ask for the same.
        for part in settings.parts:
            if part in ON_EVERY_FILE or path == paths[0]:
                count = settings.samples if part in IN_FULL else settings.side
                tokens = settings.long_tokens if part == "long" else settings.tokens
                samples = first(count if part == "long" else settings.samples, tokens)
                trial = Trial(study, settings, name, own, tokenizer, instructions, samples, count, tokens)
                trials.append((part, trial))
    for part, trial in sorted(trials, key=lambda each: settings.parts.index(each[0])):
        yield from EXPERIMENTS[part](trial)
