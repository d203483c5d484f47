"""The model that an attacker rewrites sentences with: a local one, or an OpenAI-compatible endpoint."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx2
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM

from ..core.errors import WiremarkError
from ..core.models import loading
from .judges import dtype_of, load
from .settings import Settings
from .study import Study

Answer = Callable[[list[str]], list[str]]


def rewrite(
    study: Study, settings: Settings, prompt: str, sentences: Sequence[str], *, freely: bool
) -> dict[str, str]:
    """Each sentence's rewriting: sampled if `freely`, and otherwise the likeliest."""
    distinct = sorted(set(sentences), key=lambda sentence: (len(sentence), sentence))
    where = str(settings.rewriter_url or dtype_of(settings))
    answers = study.each(
        "Rewriting",
        ["rewrite", settings.rewriter, where, freely and [settings.seed]],
        [prompt.replace("{text}", sentence) for sentence in distinct],
        partial(_served if settings.rewriter_url else _local, settings, freely),
        batch=64,
    )
    return {old: " ".join(new.split()) or old for old, new in zip(distinct, answers.values, strict=True)}


def _local(settings: Settings, freely: bool) -> Answer:
    with loading(settings.rewriter):
        two_part = AutoConfig.from_pretrained(settings.rewriter, trust_remote_code=False).is_encoder_decoder
    auto_class = AutoModelForSeq2SeqLM if two_part else AutoModelForCausalLM
    model, tokenizer = load(auto_class, settings.rewriter, settings)
    if not (two_part or tokenizer.chat_template):
        raise WiremarkError(
            f"the rewriter {settings.rewriter!r} follows no instructions; "
            "give a sequence-to-sequence model, or one with a chat template"
        )
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token

    def answer(prompts: list[str]) -> list[str]:
        longest = max(map(len, tokenizer(prompts).input_ids))
        if not two_part:
            chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
            prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
        padding = {"padding": True, "padding_side": "right" if two_part else "left"}
        inputs = tokenizer(prompts, add_special_tokens=two_part, return_tensors="pt", **padding)
        torch.manual_seed(settings.seed)
        written = model.generate(
            **inputs.to(model.device),
            do_sample=freely,
            max_new_tokens=3 * longest // 2,
            pad_token_id=tokenizer.pad_token_id,
        )
        start = 0 if two_part else inputs.input_ids.shape[1]
        return list(tokenizer.batch_decode(written[:, start:], skip_special_tokens=True))

    return answer


def _served(settings: Settings, freely: bool) -> Answer:
    assert settings.rewriter_url
    address, host = f"{str(settings.rewriter_url).rstrip('/')}/chat/completions", settings.rewriter_url.host
    key = os.environ.get("WIREMARK_REWRITER_KEY")

    def ask(client: httpx2.Client, prompt: str) -> str:
        messages = [
            {"role": "system", "content": "Reply with the new sentence alone."},
            {"role": "user", "content": prompt},
        ]
        asked = {"model": settings.rewriter, "temperature": int(freely), "seed": settings.seed}
        try:
            reply = client.post(address, json={**asked, "messages": messages})
            if reply.is_success:
                return str(reply.json()["choices"][0]["message"]["content"] or "")
            cause = f"status {reply.status_code}"
        except httpx2.HTTPError as error:
            cause = type(error).__name__
        except (ValueError, LookupError, TypeError):
            cause = "its reply is no chat completion"
        raise WiremarkError(
            f"the rewriter at {host} failed ({cause}); check rewriter_url, rewriter and "
            "WIREMARK_REWRITER_KEY, and run the same command to resume"
        )

    def answer(prompts: list[str]) -> list[str]:
        headers = {"authorization": f"Bearer {key}"} if key else {}
        with httpx2.Client(headers=headers, timeout=120) as client, ThreadPoolExecutor(4) as pool:
            return list(pool.map(partial(ask, client), prompts))

    return answer
