"""Units and colours of the schemes that mark while generating.

A unit is a pair of neighbouring tokens. Copying changes white space, so a token is known by its spelling
without the space before it, and tokens of white space alone are passed over.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import lru_cache
from itertools import chain, count, islice, pairwise
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from .arrays import ranges, starts_of
from .canonical import canonical, slices
from .errors import WiremarkError
from .green import GreenFunction, pair_ids, stable_hash
from .profile import FORMAT_VERSION, Profile
from .scheme import Scheme, Units

if TYPE_CHECKING:
    import torch

_LONGEST = 512  # longer words are cut, so that no text makes the tokenizer slow or large
_SLICE = 600_000  # a long text is never held as a list of all its words
SPACE_MARKS = " Ġ▁"
_BLANK = stable_hash("")
_CACHED_WORDS = 400_000
_CACHED_TOKENS = 2_000_000


def token_format(gamma: float) -> dict[str, Any]:
    return {"version": FORMAT_VERSION, "gamma": gamma}


def fetch_tokenizer(model: str, revision: str | None = None) -> str:
    """The tokenizer.json of a local folder or a model on the hub."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HFValidationError, RemoteEntryNotFoundError

    try:
        try:
            if Path(model).is_dir():
                return (Path(model) / "tokenizer.json").read_text("utf-8")
            return Path(hf_hub_download(model, "tokenizer.json", revision=revision)).read_text("utf-8")
        except (RemoteEntryNotFoundError, FileNotFoundError):
            # Older models keep a vocabulary and merges, which only transformers can convert.
            from transformers import AutoTokenizer

            converted = AutoTokenizer.from_pretrained(model, revision=revision, trust_remote_code=False)
            if not converted.vocab_size:
                raise ValueError("it has no vocabulary") from None
            return str(converted.backend_tokenizer.to_str())
    except Exception as error:
        misnamed = isinstance(error, HFValidationError)
        cause = "there is no such folder" if misnamed else str(error).strip().partition("\n")[0]
        raise WiremarkError(
            f"could not load the tokenizer of model {model!r} ({cause}); "
            "give a model's name on huggingface.co, or a folder that holds one"
        ) from None


def _load(tokenizer_json: str) -> Tokenizer:
    """The tokenizer without what serves a model's input, and with special tokens read as plain text."""
    tokenizer = Tokenizer.from_str(tokenizer_json)
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True
    if getattr(tokenizer.model, "dropout", None):
        tokenizer.model.dropout = None
    return tokenizer


class TokenReader:
    """Tokenizes each word on its own and remembers it, so that most words cost one lookup."""

    def __init__(self, tokenizer_json: str) -> None:
        self.tokenizer = _load(tokenizer_json)
        self._spellings = np.zeros(0, np.uint64)
        self._lock = Lock()
        self._forget()

    def _forget(self) -> None:
        self._numbers: defaultdict[str, int] = defaultdict(count().__next__)
        self._bounds = np.zeros(1, np.int64)  # word w has the tokens _hashes[_bounds[w] : _bounds[w + 1]]
        self._hashes = np.zeros(0, np.uint64)

    def read(self, texts: Sequence[str]) -> list[Units]:
        hashes, sizes = self._tokens(texts)
        word_counts = np.array([text.count(" ") + 1 for text in texts], np.int64)
        ids = pair_ids(hashes[:-1], hashes[1:])
        bounds = starts_of(sizes)[starts_of(word_counts)].tolist()
        return [Units(ids[start : max(start, end - 1)]) for start, end in pairwise(bounds)]

    def locate(self, text: str) -> NDArray[np.int64]:
        """A unit runs from the word of its first token to the word of its second."""
        sizes = self._tokens([text])[1]
        lengths = np.fromiter(
            (len(word) for part in slices(text, _SLICE) for word in part.split(" ")), np.int64
        )
        start, length = np.repeat(starts_of(lengths + 1)[:-1], sizes), np.repeat(lengths, sizes)
        # In scripts without spaces a "word" is a paragraph, so its characters are shared among its tokens.
        parts = np.repeat(np.where(lengths > 40, sizes, 1), sizes)
        start += ranges(np.zeros_like(sizes), sizes) % parts * length // parts
        length = -(-length // parts)
        return np.stack([start[:-1], (start + length)[1:]], axis=1)

    def _tokens(self, texts: Sequence[str]) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
        """The hash of each token of the texts, end to end, and the number of tokens in each word."""
        hashes, sizes = zip(*map(self._look_up, slices(" ".join(texts), _SLICE)), strict=True)
        return np.concatenate(hashes), np.concatenate(sizes)

    def _look_up(self, text: str) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
        words = text.split(" ")
        with self._lock:
            if len(self._numbers) > _CACHED_WORDS or len(self._hashes) > _CACHED_TOKENS:
                self._forget()
            numbers = np.fromiter(map(self._numbers.__getitem__, words), np.int64, len(words))
            if new := len(self._numbers) + 1 - len(self._bounds):
                self._learn(list(islice(reversed(self._numbers), new))[::-1])
            starts = self._bounds[numbers]
            sizes = self._bounds[numbers + 1] - starts
            return self._hashes[ranges(starts, sizes)], sizes

    def _learn(self, words: list[str]) -> None:
        try:
            hashes, sizes = self.spell([" " + word for word in words])
        except BaseException:
            self._forget()  # or the word at fault would be tried again with every later text
            raise
        self._hashes = np.concatenate([self._hashes, hashes])
        self._bounds = np.concatenate([self._bounds, self._bounds[-1] + np.cumsum(sizes)])

    def spell(self, words: list[str]) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
        """The hashes of the words' tokens, blank ones left out, and how many each word has."""
        pieces = [word[at : at + _LONGEST] for word in words for at in range(0, len(word), _LONGEST)]
        parts = [np.zeros(0, np.uint64)]
        counts: list[int] = []
        for at in range(0, len(pieces), 1024):
            encodings = self.tokenizer.encode_batch_fast(pieces[at : at + 1024], add_special_tokens=False)
            counts += map(len, encodings)
            parts.append(
                self.hashes(np.fromiter(chain.from_iterable(each.ids for each in encodings), np.int64))
            )
        hashes = np.concatenate(parts)
        kept = hashes != _BLANK
        piece_counts = -(-np.fromiter(map(len, words), np.int64) // _LONGEST)
        bounds = starts_of(np.array(counts, np.int64))[starts_of(piece_counts)]
        return hashes[kept], np.diff(starts_of(kept)[bounds])

    def hashes(self, tokens: NDArray[np.int64]) -> NDArray[np.uint64]:
        if (missing := int(tokens.max(initial=0)) + 1 - len(self._spellings)) > 0:
            self._spellings = np.pad(self._spellings, (0, missing))
        for token in set(tokens[self._spellings[tokens] == 0].tolist()):
            self._spellings[token] = stable_hash(
                (self.tokenizer.id_to_token(token) or "").lstrip(SPACE_MARKS)
            )
        return self._spellings[tokens]


class TokenScheme(Scheme):
    kind = "generate"

    def reader_id(self, profile: Profile) -> Hashable:
        return ("tokens", profile.tokenizer)

    def reader(self, profile: Profile) -> TokenReader:
        return TokenReader(_tokenizer_of(profile))

    def colouring(self, profile: Profile) -> GreenFunction:
        return GreenFunction(profile.key, profile.format["gamma"])


def _tokenizer_of(profile: Profile) -> str:
    if profile.tokenizer is None:
        raise WiremarkError(f"profile {profile.name!r} holds no tokenizer, which {profile.scheme} needs")
    return profile.tokenizer


class GreenTable:
    """The detector's colours for a decode loop. Nothing here waits for the device."""

    def __init__(self, profile: Profile, width: int, device: "torch.device | str") -> None:
        import torch

        def fit(values: NDArray[Any]) -> torch.Tensor:
            return torch.tensor(np.pad(values, (0, max(0, width - len(values)))), device=device)

        first, last, blank, known = _as_detected(_tokenizer_of(profile))
        self._function = GreenFunction(profile.key, profile.format["gamma"])
        self._first, self._known = fit(first.view(np.int64))[:width], fit(known)[:width]
        self._last = fit(last.view(np.int64))
        self.blank = fit(blank)
        """The tokens of white space alone, which the detector passes over."""

    def __call__(self, prev: "torch.Tensor", among: "torch.Tensor | None" = None) -> "torch.Tensor":
        """Which tokens are green after `prev`, each row's last token that isn't blank.

        [rows, width], or only those `among` [rows, candidates].
        """
        chosen = slice(None) if among is None else among
        ids = pair_ids(self._last[prev][:, None], self._first[chosen])
        green: torch.Tensor = self._function.is_green(ids)
        return green.logical_and_(self._known[chosen])


@lru_cache(maxsize=4)
def _as_detected(
    tokenizer_json: str,
) -> tuple[NDArray[np.uint64], NDArray[np.uint64], NDArray[np.bool_], NDArray[np.bool_]]:
    """For each id: the first and last token that the detector will see for it, if it sees none, if it exists.

    A curly quote takes the colour of the straight one that it will become.
    """
    reader = TokenReader(tokenizer_json)
    vocabulary = list(reader.tokenizer.get_vocab().values())
    tokens = np.arange(max(vocabulary) + 1)
    first = reader.hashes(tokens)
    last, blank = first.copy(), first == _BLANK
    for token, text in enumerate(reader.tokenizer.decode_batch(tokens[:, None].tolist(), False)):
        # U+FFFD stands for part of a character, which only its neighbours complete.
        if "\ufffd" in text or (folded := canonical(text).text) == text.lstrip(" "):
            continue
        seen, _ = reader.spell([" " + folded if text[0].isspace() else folded])
        if len(seen):
            first[token], last[token] = seen[0], seen[-1]
        else:
            blank[token] = True
    return first, last, blank, np.isin(tokens, vocabulary)
