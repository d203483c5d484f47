"""Substitutes from a sequence-to-sequence paraphraser, after ParaLS (Qiang et al. 2023).

The decoder is forced to repeat the sentence up to a word. What it would write next are the candidates, and
each is scored together with the tokens that follow the word. One pass over the sentence serves all its words.
"""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForSeq2SeqLM, DynamicCache, EncoderDecoderCache

from ..models import load_pretrained, prepack

LOOK_AHEAD = 2
# A word in more pieces than this is a rare term, whose neighbours in the model are guesses.
MAX_PIECES = 2


class Candidate(NamedTuple):
    word: str
    tokens: list[int]
    loss: float
    """How much less likely than the original the paraphraser finds it, in nats."""
    similarity: float
    """The cosine of its first token's embedding and the original's."""


class Paraphraser:
    def __init__(self, name: str, revision: str | None, int8: bool, dictionary: Iterable[str]) -> None:
        """It proposes only words of `dictionary`, which keeps out its other languages."""
        model, self.tokenizer = load_pretrained(AutoModelForSeq2SeqLM, name, revision, dtype=torch.float32)
        words = list(dictionary)
        encoded = self.tokenizer([f" {word}" for word in words], add_special_tokens=False).input_ids
        self.words: dict[tuple[bool, int], list[tuple[str, list[int]]]] = defaultdict(list)
        for word, ids in zip(words, encoded, strict=True):
            if len(ids) <= MAX_PIECES:
                self.words[word.islower(), ids[0]].append((word, ids))
        self.firsts = {
            case: torch.tensor([at for lower, at in self.words if lower == case]) for case in (False, True)
        }
        vocabulary = self.tokenizer.get_vocab().items()
        self.endings = torch.tensor([at for token, at in vocabulary if re.fullmatch("[a-z]+", token)])
        self.embeddings = model.get_input_embeddings().weight.detach()
        self.start = model.config.decoder_start_token_id
        # transformers renamed this argument within the versions that we support.
        renamed = "cache" in inspect.signature(model.forward).parameters
        self.cache_name = "cache" if renamed else "past_key_values"
        self.model = prepack(model, int8)

    def decode(self, ids: torch.Tensor, encoded: torch.Tensor, cache: Any) -> torch.Tensor:
        """Log-probabilities of the token after each of `ids`: [rows, length, vocabulary]."""
        inputs = {"decoder_input_ids": ids, "encoder_outputs": (encoded,), self.cache_name: cache}
        logits: torch.Tensor = self.model(**inputs, use_cache=True).logits
        return logits.log_softmax(-1)


class Sentence:
    """A sentence as the paraphraser reads it, and repeats it as far as the character `upto` needs."""

    @torch.inference_mode()
    def __init__(self, paraphraser: Paraphraser, prompt: str, text: str, upto: int) -> None:
        self.paraphraser, self.text = paraphraser, text
        source = paraphraser.tokenizer(prompt + text, return_tensors="pt").input_ids
        self.encoded = paraphraser.model.get_encoder()(input_ids=source).last_hidden_state
        # With a space before it, the first word is spelt like any other.
        target = paraphraser.tokenizer(" " + text, return_offsets_mapping=True)
        self.ids: list[int] = target.input_ids
        self.ends = [end - 1 for _, end in target.offset_mapping]
        needed = self.pieces(0, upto).stop + LOOK_AHEAD
        forced = torch.tensor([[paraphraser.start, *self.ids][: min(needed, len(self.ids))]])
        self.cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        self.log_p = paraphraser.decode(forced, self.encoded, self.cache)[0]  # row i predicts ids[i]

    def pieces(self, start: int, end: int) -> range:
        """The tokens of `text[start:end]`, with a token that holds only the space before it."""
        inside = [at for at, stop in enumerate(self.ends) if start <= stop <= end]
        return range(inside[0], inside[-1] + 1) if inside else range(0)

    @torch.inference_mode()
    def candidates(self, start: int, end: int, count: int) -> list[Candidate]:
        """The words that begin with the `count` likeliest tokens at `start`, scored on that token alone."""
        model, pieces, lower = self.paraphraser, self.pieces(start, end), self.text[start].islower()
        if not 0 < len(pieces) <= MAX_PIECES or self.text[start - 1 : start].strip():
            return []
        firsts = model.firsts[lower]
        log_p, best = self.log_p[pieces.start, firsts].topk(min(count, len(firsts)))
        original = self.ids[pieces.start]
        similarity = torch.cosine_similarity(model.embeddings[firsts[best]], model.embeddings[original][None])
        rows = zip(
            firsts[best].tolist(), (self.score(pieces) - log_p).tolist(), similarity.tolist(), strict=True
        )
        return [
            Candidate(word, tokens, loss, cosine)
            for first, loss, cosine in rows
            if first != original
            for word, tokens in model.words[lower, first]
        ]

    @torch.inference_mode()
    def look_ahead(self, start: int, end: int, candidates: Sequence[Candidate]) -> list[Candidate]:
        """The candidates with the following tokens' loss added. Scraps of longer words are dropped."""
        pieces, count = self.pieces(start, end), len(candidates)
        following = range(pieces.stop, min(pieces.stop + LOOK_AHEAD, len(self.ids)))
        rows = [candidate.tokens + self.ids[following.start : following.stop] for candidate in candidates]
        width = max(map(len, rows))
        ids = torch.tensor([row + row[-1:] * (width - len(row)) for row in rows])  # padding is never scored
        cache = EncoderDecoderCache(
            shared(self.cache.self_attention_cache, count, pieces.start + 1),
            shared(self.cache.cross_attention_cache, count, None),
        )
        log_p = self.paraphraser.decode(ids[:, :-1], self.encoded.expand(count, -1, -1), cache)
        original = self.score(following)
        return [
            candidate._replace(
                loss=candidate.loss + original - float(steps[range(len(row) - 1), row[1:]].sum())
            )
            for candidate, row, steps in zip(candidates, rows, log_p, strict=True)
            if steps[len(candidate.tokens) - 1, self.paraphraser.endings].exp().sum() < 0.2
        ]

    def score(self, tokens: range) -> float:
        return float(self.log_p[tokens, self.ids[tokens.start : tokens.stop]].sum())


def shared(cache: Any, rows: int, length: int | None) -> DynamicCache:
    """The first `length` steps of a one-row cache, for `rows` continuations."""
    return DynamicCache(
        tuple(states[:, :, :length].expand(rows, -1, -1, -1) for states in (layer.keys, layer.values))
        for layer in cache.layers
    )
