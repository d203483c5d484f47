"""The decode loop: requests join a running batch as others finish."""

import math
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Self

import torch
from torch import Tensor

from ..detection.detector import Detector
from ..errors import WiremarkError, validate
from ..models import out_of_memory, pick_device, release_memory
from ..profile import Profile
from .chat import completion, encode, stop_at
from .markers import Greens, KgwMarker, Marker
from .request import Generated, Request
from .rows import Context, Rows, upload
from .runner import Runner, load_runner
from .sampling import sample
from .schemes import check_tokenizer
from .sequence import Sequence
from .settings import KgwSettings, SsgwSettings
from .ssgw import SsgwMarker

Outcome = Generated | WiremarkError

CPU_BATCH = 32
"""A larger batch is no quicker on a CPU."""
GPU_BATCH = 128
STRIDE = 256


class Engine:
    """Writes marked texts for one profile. Not for several threads at once."""

    def __init__(self, profile: Profile, device: str = "auto", *, runner: Runner | None = None) -> None:
        settings = _settings(profile)
        picked = "" if runner else pick_device(device)
        # An idle engine holds no model, so that evicting one does free its memory.
        self._load: Callable[[], Runner] = lambda: runner or load_runner(settings, picked)
        loaded = self._load()
        check_tokenizer(profile, loaded.name, loaded.tokenizer_json)
        self.profile, self.detector = profile, Detector([profile])
        self.greens = Greens(profile, loaded.width, loaded.device)
        self.counts: Counter[str] = Counter()
        """How many `window prefills` and `resets` there have been."""
        self.marker: Marker
        """Replace it, while the engine is idle, to run another method on the same loop."""
        if isinstance(settings, SsgwSettings):
            self.marker = SsgwMarker(settings, self.greens, loaded, self.counts)
        else:
            self.marker = KgwMarker(settings.delta, self.greens)
        self.max_batch = CPU_BATCH if loaded.device.type == "cpu" else GPU_BATCH

        self._runner: Runner | None = None
        self._rows: Rows | None = None
        self._waiting: deque[Sequence] = deque()
        self._active: list[Sequence] = []
        self._refused: list[tuple[Hashable, Outcome]] = []
        self._contexts: dict[Hashable, Context] = {}
        self._fits: float = math.inf
        self._full = False

    @classmethod
    def from_model(cls, profile: Profile, model: Any, tokenizer: Any) -> Self:
        """Mark with a model that is already loaded, where it is. The model is left as it was."""
        return cls(profile, runner=Runner(model, tokenizer, int8=_settings(profile).precision == "int8"))

    def generate(self, requests: Iterable[Request | str]) -> list[Outcome]:
        """Write a text for each request or prompt, in batches. A bad one gives its error in its place."""
        if self.busy:
            raise WiremarkError("the engine is busy with submitted requests; step until it is idle")
        asked = [Request(prompt=request) if isinstance(request, str) else request for request in requests]
        outcomes: dict[Hashable, Outcome] = {}
        try:
            for index, request in enumerate(asked):
                self.submit(index, request)
            while self.busy:
                outcomes.update(self.step())
        finally:
            self._waiting, self._active, self._refused = deque(), [], []
            self._rest()
        return [outcomes[index] for index in range(len(asked))]

    @property
    def runner(self) -> Runner:
        self._runner = self._runner or self._load()
        return self._runner

    @property
    def busy(self) -> bool:
        return bool(self._active or self._waiting or self._refused)

    @property
    def room(self) -> int:
        """How many more requests could start now."""
        return max(self._places - len(self._waiting), 0)

    @property
    def _places(self) -> int:
        return 0 if self._full else max(int(min(self.max_batch, self._fits)) - len(self._active), 0)

    def submit(self, tag: Hashable, request: Request) -> None:
        try:
            prompt = encode(self.runner.tokenizer, request, self.runner.longest)
            if max(prompt) >= self.runner.readable:
                raise WiremarkError("the prompt holds a token that the tokenizer has and the model lacks")
        except WiremarkError as error:
            self._refused.append((tag, error))
            return
        sequence = Sequence(tag, request, prompt, self.runner.longest)
        self.marker.begin(sequence)
        self._waiting.append(sequence)

    def cancel(self, tag: Hashable) -> None:
        """Drop a request wherever it is. Nothing comes back for it."""
        self._waiting = deque(sequence for sequence in self._waiting if sequence.tag != tag)
        self._active = [sequence for sequence in self._active if sequence.tag != tag]
        self._refused = [refusal for refusal in self._refused if refusal[0] != tag]
        self._full = False
        self._rest()

    @torch.inference_mode()
    def step(self) -> list[tuple[Hashable, Outcome]]:
        """Write one token of every running text, and return those that finished."""
        finished = self._advance() if self._active or self._waiting else []
        finished, self._refused = self._refused + finished, []
        self._rest()
        return finished

    def _advance(self) -> list[tuple[Hashable, Outcome]]:
        rows = self._rows = self._rows or self.runner.rows()
        try:
            with self.runner.kernels():
                self._admit(rows)
                choices = self._choose(rows)
        except (RuntimeError, MemoryError) as error:
            # The cache may be half written. The sequences hold all that is needed to fill it again.
            rows.clear()
            if not out_of_memory(error):
                raise
            choices = []
        if not choices:
            return self._shrink()
        if any(token < 0 for token, *_ in choices):
            rows.clear()  # a NaN left in the cache would get through the mask to a later text
        outcomes = [
            self._accept(s, token, notes) for s, (token, *notes) in zip(self._active, choices, strict=True)
        ]
        finished = [(s.tag, outcome) for s, outcome in zip(self._active, outcomes, strict=True) if outcome]
        self._active = [s for s, outcome in zip(self._active, outcomes, strict=True) if not outcome]
        self._full &= not finished
        return finished

    def _admit(self, rows: Rows) -> None:
        """Start waiting requests while the cache could hold all of them at their full length."""
        budget = self.runner.budget(rows) if self._waiting and self._places else {}
        while self._waiting and self._places:
            batch = [*self._active, self._waiting[0]]
            needed = self.runner.cache_bytes(self.marker.rows * len(batch), max(s.limit for s in batch))
            self._full = any(needed[device] > budget[device] for device in needed)
            if not self._full or not self._active:
                self._active.append(self._waiting.popleft())
                if self._full:
                    raise MemoryError  # the host would sooner kill the process than refuse the allocation
        # Most texts end long before their limit, so the cache grows in strides.
        longest = max(min(s.limit, (len(s.tokens) // STRIDE + 2) * STRIDE) for s in self._active)
        rows.reserve(self.marker.rows * len(self._active), longest)

    def _shrink(self) -> list[tuple[Hashable, Outcome]]:
        """After running out of memory, the later half of the batch waits, keeping what it has written."""
        release_memory()
        self._full = False
        if len(self._active) == 1:
            alone = self._active.pop()
            self._fits = math.inf
            message = f"out of memory on {self.runner.device} with this request alone"
            return [(alone.tag, WiremarkError(f"{message}; shorten the prompt or lower max_new_tokens"))]
        self._fits = kept = len(self._active) // 2
        self._waiting.extendleft(reversed(self._active[kept:]))
        del self._active[kept:]
        return []

    def _rest(self) -> None:
        if not self._active and not self._waiting:
            if self._runner and self._rows:
                self._runner.keep(self._rows)
            self._runner, self._rows, self._contexts, self._fits, self._full = None, None, {}, math.inf, False

    def _choose(self, rows: Rows) -> list[list[int]]:
        """Each sequence's next token and the marker's notes. The last line is the step's only wait."""
        batch = self._active
        main, guide = self._logits(rows)
        bias = self.marker.bias(batch, main, guide)
        logits = (main + bias.values).index_fill_(1, self.runner.unknown, -math.inf)
        too_early = [[-math.inf if s.written < s.request.min_new_tokens else 0] for s in batch]
        logits[:, self.runner.endings] += upload(too_early, main.device, torch.float32)
        return torch.stack([sample(logits, batch), *(note.long() for note in bias.notes)], 1).tolist()

    def _logits(self, rows: Rows) -> tuple[Tensor, Tensor]:
        """A row is known by its start: a window that grows keeps its cache, and one that moves is new."""
        windows = [(sequence, self.marker.guide_start(sequence)) for sequence in self._active]
        keys = dict.fromkeys([(sequence, 0) for sequence in self._active] + windows)
        self.counts["window prefills"] += sum(key[1] > 0 and key not in self._contexts for key in windows)
        self._contexts = {key: Context(key[0].tokens, key[1]) for key in keys}
        logits = rows.logits(self._contexts).to(self.runner.device, torch.float32)
        if len(keys) == len(windows):
            return logits, logits
        places = {key: place for place, key in enumerate(keys)}
        guides = upload([places[key] for key in windows], logits.device)
        return logits[: len(windows)], logits.index_select(0, guides)

    def _accept(self, sequence: Sequence, token: int, notes: list[int]) -> Outcome | None:
        if token < 0:
            return WiremarkError("the model gave logits that are not numbers; try precision=float32")
        if token in self.runner.ends:
            return self._finish(sequence, "end")
        self.marker.advance(sequence, token, notes)
        sequence.append(token)
        if (stops := sequence.request.stop) and self._stopped(sequence, stops):
            return self._finish(sequence, "stop")
        if sequence.written == sequence.request.max_new_tokens:
            return self._finish(sequence, "length")
        return self._finish(sequence, "context") if len(sequence.tokens) == sequence.limit else None

    def _stopped(self, sequence: Sequence, stops: list[str]) -> bool:
        # A character takes four tokens at most. The tail may begin inside one, so the whole text decides.
        reach = 4 * max(map(len, stops))
        texts = (completion(self.runner.tokenizer, sequence, last) for last in (reach, None))
        return all(stop_at(text, stops) is not None for text in texts)

    def _finish(self, sequence: Sequence, reason: str) -> Generated:
        text = completion(self.runner.tokenizer, sequence)
        # A limit may fall inside a character.
        text = text[: stop_at(text, sequence.request.stop)] if reason == "stop" else text.rstrip("\ufffd")
        guided_share = sequence.guided / max(sequence.written, 1)
        [score] = self.detector.check([text])
        return Generated(text, sequence.written, reason, guided_share, sequence.seed, score)


def _settings(profile: Profile) -> SsgwSettings | KgwSettings:
    if profile.scheme == "ssgw":
        return validate(SsgwSettings, profile.settings)
    if profile.scheme == "kgw":
        return validate(KgwSettings, profile.settings)
    raise WiremarkError(
        f"profile {profile.name!r} has the scheme {profile.scheme}, which marks existing text; "
        "to generate, use an ssgw or kgw profile"
    )
