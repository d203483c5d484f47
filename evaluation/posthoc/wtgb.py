"""WTGB (Yang et al. 2023), for comparison: red content words become green ones that BERT finds alike."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import partial
from hashlib import blake2b
from typing import Any, Self

import torch
from spacy.lang.en.stop_words import STOP_WORDS
from spacy.tokens import Doc, Token
from torch import Tensor
from transformers import AutoModelForMaskedLM, AutoModelForSequenceClassification

from ...core.errors import WiremarkError
from ...core.posthoc.pipeline import parse
from ...core.posthoc.request import Edit
from ..findings import Detect, Finding, tally
from ..judges import dtype_of, load
from ..settings import PosthocSettings
from ..study import digest
from .methods import WARM_UP, Editing, Mark

TAGS = re.compile(r"MD|NNS?|UH|VB.?|RP|RB.?|JJ.?")
LAMBDA, SENTENCE_THRESHOLD = 0.83, 0.8
LAYERS = 8
REACH = 40
"""Tokens on each side of a word that the models read, where its sentence is longer."""


def _content(word: str) -> bool:
    return word.isalpha() and word.lower() not in STOP_WORDS


class Substitutes:
    def __init__(self, settings: PosthocSettings) -> None:
        self.count, self.threshold = settings.wtgb_candidates, settings.wtgb_threshold
        self.bert, self.tokenizer = load(AutoModelForMaskedLM, settings.masked_model, settings)
        self.nli, self.pairs = load(AutoModelForSequenceClassification, settings.entailment_model, settings)
        labels = {label.lower(): index for index, label in self.nli.config.id2label.items()}
        if "entailment" not in labels:
            raise WiremarkError(f"the model {settings.entailment_model!r} has no label for entailment")
        self.entailment, self.vectors = labels["entailment"], self.bert.get_input_embeddings().weight
        self._sentence: tuple[str, Any, Any] = ("", None, None)

    def positions(self, doc: Doc) -> list[Token]:
        words = [token for token in doc[1:] if TAGS.fullmatch(token.tag_) and _content(token.text)]
        return [word for word in words if len(self.tokenizer.tokenize(f" {word.text}")) == 1]

    def _read(self, sentence: str) -> tuple[Any, Any]:
        """Unmasked, BERT proposes words near the one that it sees, for a whole sentence in one pass."""
        if sentence != self._sentence[0]:
            inputs = self.tokenizer(sentence, truncation=True, return_tensors="pt").to(self.bert.device)
            self._sentence = sentence, inputs, self.bert(**inputs, output_hidden_states=True)
        return self._sentence[1:]

    @torch.inference_mode()
    def __call__(self, word: Token, wanted: Callable[[str], bool]) -> Iterator[str]:
        """The wanted substitutes that pass both checks, the most alike first."""
        span = word.sent
        if len(span) > 2 * REACH:
            span = word.doc[max(span.start, word.i - REACH) : min(span.end, word.i + REACH)]
        start = word.idx - span.start_char
        inputs, output = self._read(span.text)
        if (at := inputs.char_to_token(start)) is None:
            return
        spelt = {
            token: self.tokenizer.decode([token]).strip()
            for token in output.logits[0, at].topk(self.count).indices.tolist()
        }
        tokens = [t for t, new in spelt.items() if _content(new) and _differs(word.text, new) and wanted(new)]
        for score, token in sorted(zip(self._alike(inputs, output, at, tokens), tokens, strict=True))[::-1]:
            changed = span.text[:start] + spelt[token] + span.text[start + len(word) :]
            if score >= self.threshold and self._entails(span.text, changed) >= SENTENCE_THRESHOLD:
                yield spelt[token]

    def _alike(self, inputs: Any, output: Any, at: int, tokens: list[int]) -> list[float]:
        if not tokens:
            return []
        ids = inputs.input_ids.repeat(len(tokens), 1)
        ids[:, at] = torch.tensor(tokens)
        new = self.bert.base_model(input_ids=ids, output_hidden_states=True)

        def states(read: Any) -> Tensor:
            return torch.stack([layer[:, at] for layer in read.hidden_states[-LAYERS:]]).float()

        in_context = torch.cosine_similarity(states(new), states(output), dim=-1).mean(0)
        alone = torch.cosine_similarity(self.vectors[tokens], self.vectors[inputs.input_ids[:, at]])
        return (LAMBDA * in_context + (1 - LAMBDA) * alone).tolist()

    def _entails(self, first: str, second: str) -> float:
        inputs = self.pairs(first, second, truncation=True, return_tensors="pt").to(self.nli.device)
        return float(self.nli(**inputs).logits[0].softmax(-1)[self.entailment])


def _differs(old: str, new: str) -> bool:
    """Another form of the same word is no substitute."""
    return SequenceMatcher(None, old.lower(), new.lower()).ratio() <= 0.6


@dataclass(frozen=True)
class Wtgb(Editing):
    name: str
    key: bytes
    settings: PosthocSettings

    @property
    def detecting(self) -> Any:
        return [
            "wtgb",
            self.key.hex(),
            self.settings.masked_model,
            self.settings.wtgb_precise and self.marking,
        ]

    @property
    def marking(self) -> Any:
        s = self.settings
        return [s.entailment_model, s.wtgb_candidates, s.wtgb_threshold, str(dtype_of(s))]

    def rekeyed(self, number: int) -> Self:
        return replace(self, key=digest([self.key.hex(), number]))

    def _green(self, before: str, word: str) -> bool:
        return blake2b(f"{before} {word}".encode(), key=self.key).digest()[0] % 2 == 1

    def places(self, texts: Sequence[str]) -> list[list[tuple[int, int]]]:
        positions = map(Substitutes(self.settings).positions, parse(texts))
        return [[(word.idx, word.idx + len(word)) for word in words] for words in positions]

    def marker(self) -> Mark:
        substitutes = Substitutes(self.settings)

        def mark(doc: Doc) -> list[Edit]:
            edits: dict[int, Edit] = {}
            for word in substitutes.positions(doc):
                before = edits[word.i - 1].new if word.i - 1 in edits else word.nbor(-1).text
                green = partial(self._green, before)
                if not green(word.text) and (new := next(substitutes(word, green), None)):
                    edits[word.i] = Edit(word.idx, word.idx + len(word), word.text, new)
            return list(edits.values())

        return lambda texts: [mark(doc) for doc in parse(texts)]

    def detector(self) -> Detect:
        substitutes = Substitutes(self.settings)
        parse([WARM_UP])

        def find(doc: Doc) -> Finding:
            words = substitutes.positions(doc)
            if self.settings.wtgb_precise:  # Only the words that could have been replaced count.
                words = [word for word in words if any(substitutes(word, bool))]
            pairs = [(word.nbor(-1).text, word.text) for word in words]
            return tally([(pair, self._green(*pair)) for pair in pairs], 0.5)

        return lambda texts: [find(doc) for doc in parse(texts)]
