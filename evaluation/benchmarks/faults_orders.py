"""The fault suite's jobs."""

import random
from dataclasses import dataclass
from pathlib import Path

from ...service import Client, Detect, Embed, Generate, JobQuery, NewCorpus, Text

PROSE = (
    "The harbour board met on Monday to decide whether the old ferry should run for another winter. Its "
    "engine has often failed, and many people need it to reach a doctor quickly. A new boat would be a big "
    "expense, so members began to look for help and agreed to talk about it again after the autumn storms."
)
ALPHA = 0.01  # So that unmarked texts come out with every verdict.


@dataclass
class Order:
    """A job to submit, whose texts follow from its number."""

    number: int
    kind: str
    size: int
    poison: str | None = None

    def texts(self) -> list[Text]:
        chance, words = random.Random(self.number), PROSE.split()
        texts = [
            PROSE if self.kind == "embed" else " ".join(chance.choices(words, k=30)) for _ in range(self.size)
        ]
        if self.poison:
            texts[self.size // 2] = self.poison
        return [Text(id=f"{number:05}.txt", text=text) for number, text in enumerate(texts)]

    def submit(self, client: Client, folder: Path) -> str:
        """Safe to repeat, as a caller who got no answer must."""
        key = f"order-{self.number}"
        if self.kind != "audit":
            specs = {
                "detect": Detect(alpha=ALPHA),
                "generate": Generate(profile="tiny", seed=1, min_new_tokens=40, max_new_tokens=40),
                "embed": Embed(profile="words"),
            }
            return client.submit(self.texts(), specs[self.kind], idempotency_key=key).id
        if not (corpus := folder / key).exists():
            corpus.mkdir()
            for text in self.texts():
                (corpus / str(text.id)).write_text(text.text)
        if key not in {known.name for known in client.list_corpora()}:
            client.add_corpus(NewCorpus(name=key, location=str(corpus), alpha=ALPHA))
        return (client.list_jobs(JobQuery(corpus=key)) or [client.queue_audit(key)])[0].id


def tiny_model(folder: Path) -> str:
    import torch
    from tokenizers import ByteLevelBPETokenizer
    from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

    learner = ByteLevelBPETokenizer()
    learner.train_from_iterator([PROSE], 500, 1, show_progress=False, special_tokens=["<end>"])
    PreTrainedTokenizerFast(tokenizer_object=learner._tokenizer, eos_token="<end>").save_pretrained(folder)
    shape = {"n_embd": 32, "n_layer": 1, "n_head": 2, "vocab_size": 500, "bos_token_id": 0, "eos_token_id": 0}
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(AutoConfig.for_model("gpt2", **shape)).save_pretrained(folder)
    return str(folder)
