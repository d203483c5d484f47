"""From a request to tokens, and from tokens back to text."""

from typing import Any

from jinja2 import TemplateError

from ..errors import WiremarkError
from .request import MAX_PROMPT_CHARACTERS, Request
from .sequence import Sequence


def encode(tokenizer: Any, request: Request, longest: int) -> list[int]:
    messages = [message.model_dump() for message in request.messages or ()]
    if request.prompt is not None:
        messages.append({"role": "user", "content": request.prompt})
    if not any(message["content"].strip() for message in messages):
        raise WiremarkError("the prompt is empty")
    if request.system is not None:
        messages.insert(0, {"role": "system", "content": request.system})
    _check_text("".join(message["content"] for message in messages))

    if tokenizer.chat_template:
        tokens = tokenizer(_render(tokenizer, messages), add_special_tokens=False, verbose=False).input_ids
    elif request.prompt is None or request.system is not None:
        raise WiremarkError(
            "the model has no chat template, so it takes a prompt alone, without messages or system"
        )
    else:
        tokens = tokenizer(request.prompt, verbose=False).input_ids
    if not tokens:
        raise WiremarkError("the prompt holds nothing that the model's tokenizer can read")
    if len(tokens) + (needed := max(request.min_new_tokens, 1)) > longest:
        raise WiremarkError(
            f"the prompt has {len(tokens):,} tokens, and the model's context of {longest:,} must also hold "
            f"at least {needed:,} new; shorten the prompt"
        )
    return list(tokens)


def _check_text(text: str) -> None:
    if len(text) > MAX_PROMPT_CHARACTERS:
        raise WiremarkError(
            f"the prompt has {len(text):,} characters, and the limit is {MAX_PROMPT_CHARACTERS:,}; shorten it"
        )
    try:
        text.encode()
    except UnicodeEncodeError:
        raise WiremarkError("the prompt holds a lone surrogate, which is not valid Unicode") from None


def _render(tokenizer: Any, messages: list[dict[str, str]]) -> str:
    try:
        return str(tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False))
    except TemplateError as error:
        raise WiremarkError(f"the model's chat template refuses these messages: {error}") from None


def completion(tokenizer: Any, sequence: Sequence, last: int | None = None) -> str:
    """The text of the new tokens, or of the `last` of them."""

    def text(tokens: list[int]) -> str:
        return str(tokenizer.backend_tokenizer.decode(tokens, skip_special_tokens=True))

    # Some tokenizers drop the space that a text starts with, so a few earlier tokens go first.
    start = len(sequence.tokens) - min(last or sequence.written, sequence.written)
    lead, new = sequence.tokens[max(start - 4, 0) : start], sequence.tokens[start:]
    before, whole = text(lead), text(lead + new)
    return whole[len(before) :] if whole.startswith(before) else text(new)


def stop_at(text: str, stops: list[str]) -> int | None:
    return min((at for stop in stops if (at := text.find(stop)) >= 0), default=None)
