"""Substitutes from a sequence-to-sequence paraphraser, after ParaLS (Qiang et al. 2023).

The decoder is forced to repeat the sentence up to a word. What it would write next are the candidates, and each
is scored together with the tokens that follow the word. One pass over the sentence serves all of its words.
"""

import inspect
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForSeq2SeqLM, DynamicCache, EncoderDecoderCache

from ..errors import WiremarkError
from ..models import cached, load_pretrained, prepack

LOOK_AHEAD = 2
# A word in more pieces than this is a rare term, whose neighbours in the model are guesses.
MAX_PIECES = 2
WHOLE_WORD = re.compile(r"[▁Ġ]([A-Za-z][a-z]+)")


class Candidate(NamedTuple):
    word: str
    token: int
    loss: float
    """How much less likely than the original the paraphraser finds it, in nats."""
    similarity: float
    """The cosine of its embedding and the original's."""


class Paraphraser:
    def __init__(self, name: str, revision: str | None, int8: bool) -> None:
        model, self.tokenizer = load_pretrained(AutoModelForSeq2SeqLM, name, revision, dtype=torch.float32)
        tokens = self.tokenizer.convert_ids_to_tokens(range(len(self.tokenizer)))
        self.words = {
            at: match[1] for at, token in enumerate(tokens) if (match := WHOLE_WORD.fullmatch(token))
        }
        if not self.words:
            raise WiremarkError(
                f"the model {name!r} has no whole English words; use a T5 or BART paraphraser"
            )
        self.lower = torch.tensor([at for at, word in self.words.items() if word.islower()])
        self.capitalised = torch.tensor([at for at, word in self.words.items() if not word.islower()])
        self.endings = torch.tensor([at for at, token in enumerate(tokens) if re.fullmatch("[a-z]+", token)])
        self.embeddings = model.get_input_embeddings().weight
        self.start = model.config.decoder_start_token_id
        # transformers renamed this argument within the versions that we support.
        self.cache_name = (
            "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
        )
        self.model = prepack(model, int8)
        for layer in self.model.modules():
            if not hasattr(layer, "weight"):
                layer.weight = None  # T5 looks at a layer's weight, and a packed layer has none

    def decode(self, ids: torch.Tensor, encoded: torch.Tensor, cache: Any) -> torch.Tensor:
        """Log-probabilities of the token after each of `ids`: [rows, length, vocabulary]."""
        inputs = {"decoder_input_ids": ids, "encoder_outputs": (encoded,), self.cache_name: cache}
        logits: torch.Tensor = self.model(**inputs, use_cache=True).logits
        return logits.log_softmax(-1)


def load_paraphraser(name: str, revision: str | None, int8: bool) -> Paraphraser:
    return cached(("paraphraser", name, revision, int8), "cpu", lambda: Paraphraser(name, revision, int8))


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
        """The likeliest whole words in place of `text[start:end]`, judged on what precedes it alone."""
        model, pieces = self.paraphraser, self.pieces(start, end)
        if not 0 < len(pieces) <= MAX_PIECES or self.text[start - 1 : start].strip():
            return []
        allowed = model.lower if self.text[start].islower() else model.capitalised
        log_p, best = self.log_p[pieces.start, allowed].topk(min(count, len(allowed)))
        tokens = allowed[best]
        original = model.embeddings[max(self.ids[pieces.start : pieces.stop], key=lambda t: t in model.words)]
        similarity = torch.cosine_similarity(model.embeddings[tokens], original[None])
        rows = zip(tokens.tolist(), (self.score(pieces) - log_p).tolist(), similarity.tolist(), strict=True)
        return [Candidate(model.words[token].lower(), token, loss, cosine) for token, loss, cosine in rows]

    @torch.inference_mode()
    def look_ahead(self, start: int, end: int, candidates: Sequence[Candidate]) -> list[Candidate]:
        """The candidates with the next tokens' loss added. Those that only begin a word are dropped."""
        pieces, rows = self.pieces(start, end), len(candidates)
        following = range(pieces.stop, min(pieces.stop + LOOK_AHEAD, len(self.ids)))
        ahead = self.ids[following.start : following.stop]
        ids = torch.tensor([[candidate.token, *ahead[:-1]] for candidate in candidates])
        cache = EncoderDecoderCache(
            shared(self.cache.self_attention_cache, rows, pieces.start + 1),
            shared(self.cache.cross_attention_cache, rows, None),
        )
        log_p = self.paraphraser.decode(ids, self.encoded.expand(rows, -1, -1), cache)
        losses = self.score(following) - log_p[:, range(len(ahead)), ahead].sum(1)
        unfinished = log_p[:, 0, self.paraphraser.endings].exp().sum(1) > 0.2
        return [
            candidate._replace(loss=candidate.loss + loss)
            for candidate, loss, scrap in zip(candidates, losses.tolist(), unfinished.tolist(), strict=True)
            if not scrap
        ]

    def score(self, tokens: range) -> float:
        return float(self.log_p[tokens, self.ids[tokens.start : tokens.stop]].sum())


def shared(cache: Any, rows: int, length: int | None) -> DynamicCache:
    """The first `length` steps of a one-row cache, for `rows` continuations."""
    return DynamicCache(
        tuple(states[:, :, :length].expand(rows, -1, -1, -1) for states in (layer.keys, layer.values))
        for layer in cache.layers
    )
