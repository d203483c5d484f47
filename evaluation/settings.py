"""What a user can change in an evaluation. No torch here."""

from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, HttpUrl, PositiveFloat

from ..core.generation.request import MAX_NEW_TOKENS


def _split(value: object) -> object:
    return [word.strip() for word in value.split(",") if word.strip()] if isinstance(value, str) else value


def _has_gap(prompt: str) -> str:
    if "{text}" not in prompt:
        raise ValueError("a prompt needs {text} where the sentence goes")
    return prompt


Commas = BeforeValidator(_split)
Prompt = Annotated[str, AfterValidator(_has_gap)]
Rate = Annotated[float, Field(gt=0, le=1)]

GenerationMethod = Literal["ssgw", "ssgw-paper", "kgw", "kgw-matched", "sweet", "dip", "atw"]
GenerationPart = Literal["main", "attacks", "ablations", "strength", "long", "agreement"]
PosthocMethod = Literal["synonym", "dependency", "wtgb"]
PosthocPart = Literal["main", "swords", "deletion", "substitution", "polishing", "translation"]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True, validate_default=True)

    samples: int = Field(default=50, ge=2, description="Texts from each data file, for its main table.")
    side_samples: int = Field(default=20, ge=2, description="The most texts for each attack and ablation.")
    seed: int = Field(default=0, ge=0, lt=2**32, description="Fixes the keys, the texts and the attacks.")
    device: str = Field(default="auto", description="`auto`, `cpu`, `cuda` or `cuda:N`.")
    precision: Literal["auto", "float32", "bfloat16"] = Field(
        default="auto", description="Of the models that judge and attack. `auto` is bfloat16 on a GPU."
    )
    embedders: Annotated[list[str], Commas] = Field(
        default=["sentence-transformers/all-MiniLM-L12-v2", "intfloat/e5-small-v2"],
        min_length=1,
        description="Sentence Transformers models that measure similarity.",
    )
    rewriter: str = Field(
        default="google/flan-t5-base",
        description="The attacker's model: sequence-to-sequence, chat, or one that `rewriter_url` serves.",
    )
    rewriter_url: HttpUrl | None = Field(
        default=None,
        description="An OpenAI-compatible base address, which is sent your texts. "
        "Its key is read from `WIREMARK_REWRITER_KEY`.",
    )

    @property
    def side(self) -> int:
        return min(self.samples, self.side_samples)

    @property
    def similarity_columns(self) -> dict[str, str]:
        """Each embedder, under its heading in a table."""
        return {f"Similarity, {Path(name).name}": name for name in self.embedders}


class GenerationSettings(Settings):
    parts: Annotated[list[GenerationPart], Commas] = Field(
        default=list(get_args(GenerationPart)),
        min_length=1,
        description="The experiments to run.",
    )
    methods: Annotated[list[GenerationMethod], Commas] = Field(
        default=list(get_args(GenerationMethod)),
        min_length=1,
        description="The methods to set beside unmarked text.",
    )
    model: str = Field(default="HuggingFaceTB/SmolLM2-135M", description="Continues texts.")
    chat_model: str = Field(
        default="HuggingFaceTB/SmolLM2-135M-Instruct",
        description="Answers the rows that have a `prompt`. Giving only `model` sets both.",
    )
    judge: str = Field(default="HuggingFaceTB/SmolLM2-360M", description="Measures perplexity.")
    tokens: int = Field(default=200, ge=16, le=MAX_NEW_TOKENS, description="The length of each text.")
    long_tokens: int = Field(default=500, ge=16, le=MAX_NEW_TOKENS, description="The same for `long`.")
    strengths: Annotated[list[PositiveFloat], Commas] = Field(
        default=[1, 3, 5], min_length=1, description="The values of `delta_gui` for `strength`."
    )
    paraphrase_prompt: Prompt = Field(
        default="Paraphrase: {text}",
        description="What the rewriter is asked.",
    )


class PosthocSettings(Settings):
    parts: Annotated[list[PosthocPart], Commas] = Field(
        default=list(get_args(PosthocPart)),
        min_length=1,
        description="The experiments to run. `swords` needs `--swords`.",
    )
    methods: Annotated[list[PosthocMethod], Commas] = Field(
        default=list(get_args(PosthocMethod)), min_length=1, description="The methods to compare."
    )
    synonym_model: str | None = Field(default=None, description="Replaces the `synonym` scheme's model.")
    dependency_model: str | None = Field(
        default=None, description="Replaces its paraphraser in `dependency`."
    )
    word_rates: Annotated[list[Rate], Commas] = Field(
        default=[0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5], min_length=1, description="Shares of words attacked."
    )
    sentence_rates: Annotated[list[Rate], Commas] = Field(
        default=[0.1, 0.3, 0.5, 0.7, 0.9], min_length=1, description="Shares of sentences attacked."
    )
    masked_model: str = Field(
        default="google-bert/bert-base-cased", description="Proposes words, to the attacker and to WTGB."
    )
    entailment_model: str = Field(
        default="cross-encoder/nli-MiniLM2-L6-H768", description="WTGB's check of a sentence's meaning."
    )
    wtgb_candidates: int = Field(default=8, ge=1, le=1000, description="Words that WTGB tries in each place.")
    # Its paper has 0.8, with GloVe. BERT's word vectors are less alike: at 0.8 they would refuse four in ten
    # of WTGB's published edits, and at 0.75 one in twenty.
    wtgb_threshold: Rate = Field(default=0.75, description="How like the word WTGB's substitute must be.")
    wtgb_precise: bool = Field(
        default=False, description="WTGB's precise detection, which is slower than its marking."
    )
    # Asked to "polish" a sentence, flan-t5 translates it into Polish.
    polish_prompt: Prompt = Field(
        default="Rewrite this sentence: {text}",
        description="What the rewriter is asked.",
    )
    outward_prompt: Prompt = Field(
        default="Translate English to German: {text}", description="The first half of a round trip."
    )
    return_prompt: Prompt = Field(
        default="Translate German to English: {text}", description="The second half."
    )
