"""What SWEET and ATW must know to detect: how unsure the model was of each token, without the prompt."""

import torch
from torch import Tensor

from ...core.generation.runner import Runner
from ...core.generation.ssgw import predict


def tokens_of(runner: Runner, text: str) -> list[int]:
    return list(runner.tokenizer(text, add_special_tokens=False, verbose=False).input_ids[: runner.longest])


@torch.inference_mode()
def entropies(runner: Runner, tokens: list[int]) -> Tensor:
    """In nats, for each token but the first."""
    if len(tokens) < 2:
        return torch.zeros(0)
    inputs = torch.tensor([tokens[:-1]], device=runner.device)
    return predict(runner.forward.model(input_ids=inputs, use_cache=False).logits[0].float()).entropy[:, 0]
