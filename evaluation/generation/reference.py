"""KGW as transformers implements it, to check ours against."""

from typing import Any

import torch
from transformers import (
    AutoModelForCausalLM,
    LogitsProcessorList,
    WatermarkDetector,
    WatermarkingConfig,
)

from ...core.detection import statistics
from ...core.generation.chat import encode
from ...core.generation.engine import Engine
from ...core.generation.request import Request
from ...core.models import load_pretrained
from ..findings import Detect, Finding
from ..study import digest
from .entropy import tokens_of
from .methods import Comparison, Write


class TransformersKgw(Comparison):
    def _config(self) -> WatermarkingConfig:
        key = int.from_bytes(digest(["transformers", self.profile.key.hex()])[:3]) | 1
        return WatermarkingConfig(self.profile.format["gamma"], self.profile.settings["delta"], key)

    def writer(self) -> Write:
        runner, settings = Engine(self.profile, self.device).runner, self.profile.settings
        model, tokenizer = load_pretrained(
            AutoModelForCausalLM,
            settings["model"],
            settings["revision"],
            dtype=runner.forward.model.dtype,
            device_map=runner.device,
        )
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        # As a processor, the bias comes before top-k, as in KGW's paper. `watermarking_config` puts it after.
        bias = LogitsProcessorList([self._config().construct_processor(runner.width, runner.device)])

        def write(requests: list[dict[str, Any]]) -> list[dict[str, Any]]:
            asked = [Request(**request) for request in requests]
            prompts = [encode(tokenizer, request, runner.longest) for request in asked]
            inputs = tokenizer.pad({"input_ids": prompts}, padding_side="left", return_tensors="pt")
            names = {"temperature", "top_k", "top_p", "min_new_tokens", "max_new_tokens"}
            torch.manual_seed(asked[0].seed or 0)
            written = model.generate(
                **inputs.to(model.device),
                **asked[0].model_dump(include=names),
                do_sample=True,
                logits_processor=bias,
                pad_token_id=tokenizer.pad_token_id,
            )[:, inputs.input_ids.shape[1] :]
            texts = tokenizer.batch_decode(written, skip_special_tokens=True)
            return [{"text": text, "tokens": written.shape[1], "guided": 0} for text in texts]

        return write

    def detector(self) -> Detect:
        runner, config = Engine(self.profile, self.device).runner, self._config()
        detectors = [
            WatermarkDetector(runner.config, str(runner.device), config, ignore_repeated_ngrams=distinct)
            for distinct in (True, False)
        ]

        def find(text: str) -> Finding:
            if len(tokens := tokens_of(runner, text)) < 3:
                return Finding(0, 0, 0)
            ids: Any = torch.tensor([tokens], device=runner.device)
            distinct, every = list[Any](detector(ids, return_dict=True) for detector in detectors)
            counts = int(distinct.num_green_tokens[0]), int(distinct.num_tokens_scored[0])
            return Finding(
                float(distinct.z_score[0]),
                float(every.z_score[0]),
                statistics.log_tail(*counts, config.greenlist_ratio),
            )

        return lambda texts: [find(text) for text in texts]
