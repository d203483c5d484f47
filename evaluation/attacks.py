"""Edits that try to remove a mark.

An attack is planned once for each text, as changes that each have a random draw. At a rate, those whose draw
is below it are made, so a higher rate only adds changes, and a model is asked about each place once.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from random import Random
from typing import Any

import torch
from transformers import AutoModelForMaskedLM

from ..core.posthoc.editing import splice
from ..core.posthoc.request import Edit
from .judges import dtype_of, load
from .rewriting import rewrite
from .samples import sentences
from .settings import Settings
from .study import Study

Plan = list[tuple[float, Edit]]

WORD = re.compile(r"(?<![\w'’])[^\W\d_]+(?![\w'’])")
MASKED_SHARE = 0.1
"""Of a sentence's words, about this many are masked in one pass."""


def attacked(text: str, plan: Plan, rate: float) -> str:
    return splice(text, [edit for draw, edit in plan if draw < rate])


def _draws(text: str, spans: Sequence[tuple[int, int]], seed: int, index: int) -> Plan:
    """The draws follow a text's number, so that every method's copy of it meets much the same attack."""
    chance = Random(f"{seed} {index}")
    return [(chance.random(), Edit(start, end, text[start:end], "")) for start, end in spans]


def deletion(settings: Settings, texts: Sequence[str]) -> list[Plan]:
    spans = ([word.span() for word in re.finditer(r"\S+ ?", text)] for text in texts)
    return [_draws(texts[index], each, settings.seed, index) for index, each in enumerate(spans)]


def substitution(
    study: Study, settings: Settings, name: str, most: float, texts: Sequence[str]
) -> list[Plan]:
    """Each word becomes the masked model's likeliest other word. The plans serve rates up to `most`."""
    plans, questions = [], list[list[Any]]()
    for index, text in enumerate(texts):
        drawn = _draws(text, [word.span() for word in WORD.finditer(text)], settings.seed, index)
        plan: Plan = []
        for start, end in sentences(text):
            own = sorted((draw, edit) for draw, edit in drawn if start <= edit.start < end and draw < most)
            for _, band in groupby(own, lambda change: change[0] // MASKED_SHARE):
                together = sorted(band, key=lambda change: change[1])
                questions.append([text[start:end], [[e.start - start, e.end - start] for _, e in together]])
                plan += together
        plans.append(plan)
    recipe = ["substitute", name, str(dtype_of(settings))]
    made = study.each("Substituting", recipe, questions, partial(_filler, name, settings), 16)
    words = (word for answer in made.values for word in answer)
    return [[(draw, Edit(e.start, e.end, e.old, next(words))) for draw, e in plan] for plan in plans]


def _filler(name: str, settings: Settings) -> Callable[[list[list[Any]]], list[list[str]]]:
    model, tokenizer = load(AutoModelForMaskedLM, name, settings)

    def other(old: str, tokens: list[int]) -> str:
        words = (str(tokenizer.decode([token])).strip() for token in tokens)
        return next((word for word in words if word.isalpha() and word.lower() != old.lower()), old)

    @torch.inference_mode()
    def fill(questions: list[list[Any]]) -> list[list[str]]:
        masked = [
            splice(text, [Edit(start, end, "", tokenizer.mask_token) for start, end in spans])
            for text, spans in questions
        ]
        inputs = tokenizer(masked, padding=True, truncation=True, return_tensors="pt").to(model.device)
        answers = []
        for (text, spans), ids, logits in zip(
            questions, inputs.input_ids, model(**inputs).logits, strict=True
        ):
            # A word beyond the model's context stays as it is.
            best = iter(logits[ids == tokenizer.mask_token_id].topk(20).indices.tolist())
            answers.append([other(text[start:end], next(best, [])) for start, end in spans])
        return answers

    return fill


def rewriting(
    study: Study,
    settings: Settings,
    prompts: Sequence[str],
    most: float,
    texts: Sequence[str],
    *,
    freely: bool,
) -> list[Plan]:
    """Each sentence goes through the prompts in turn. The plans serve rates up to `most`."""
    drawn = (_draws(text, sentences(text), settings.seed, index) for index, text in enumerate(texts))
    plans = [[(draw, edit) for draw, edit in plan if draw < most] for plan in drawn]
    latest = {edit.old: edit.old for plan in plans for _, edit in plan}
    for prompt in prompts:
        rewritten = rewrite(study, settings, prompt, list(latest.values()), freely=freely)
        latest = {old: rewritten[text] for old, text in latest.items()}
    return [[(draw, Edit(e.start, e.end, e.old, latest[e.old])) for draw, e in plan] for plan in plans]


def copy_paste(marked: str, human: str, chance: Random) -> str:
    """Three separate fifths of the marked text, each at a random place in two fifths as much human text."""
    words = marked.split()
    size = len(words) // 5
    around = human.split()[: len(words) - 3 * size]
    skips = sorted(chance.randint(0, len(words) - 3 * size) for _ in range(3))
    places = sorted(chance.randint(0, len(around)) for _ in range(3))
    for number in (2, 1, 0):
        start = skips[number] + number * size
        around[places[number] : places[number]] = words[start : start + size]
    return " ".join(around)
