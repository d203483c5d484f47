"""The marking settings of the `ssgw` and `kgw` schemes. Detection depends on none of them."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

Precision = Literal["auto", "float32", "bfloat16", "int8"]


class ModelSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)

    model: str = Field(default=DEFAULT_MODEL, min_length=1)
    revision: str | None = None
    precision: Precision = "auto"
    device_map: Literal["none", "auto", "balanced", "sequential"] = "none"


class KgwSettings(ModelSettings):
    delta: float = Field(default=2.0, ge=0, le=100)


class SsgwSettings(ModelSettings):
    guidance: bool = True
    """Off: the main logits guide themselves, and there is no second pass."""

    # Algorithm 1
    delta_gui: float = Field(default=3.0, ge=0, le=100)
    mps: bool = True
    lambda0: float = Field(default=3.0, gt=0, le=100)
    dscu: bool = True
    theta: float = Field(default=1.0, ge=0)
    dscu_patience: int = Field(default=3, ge=1)
    restore_lambda: bool = True

    # Algorithm 2
    window: int = Field(default=32, ge=1)
    similarity: Literal["probabilities", "logits"] = "probabilities"
    similarity_threshold: float = Field(default=0.95, ge=-1, le=1)
    wait_to_start: bool = False
    delta_ini: float = Field(default=2.0, ge=0, le=100)
    wlr: bool = True
    wlr_patience: int = Field(default=32, ge=1)
    wlr_stride: int = Field(default=16, ge=1)
    """Resets wait for a step that is a multiple of this, so that a batch's prefills share a call."""

    # Beyond the paper
    delta_base: float = Field(default=4.0, ge=0, le=100)
    candidates: int = Field(default=50, ge=0)
    """Only this many of the model's likeliest tokens are biased; 0 means all."""
    plausibility: float = Field(default=0.08, ge=0, le=1)
    """Only tokens at least this likely, relative to the model's favourite, are biased."""
    forced: float = Field(default=0.8, gt=0, le=1)
    """A step whose favourite is likelier than this is forced text, and gets no bias."""
    skip_unscored: bool = True
    """No bias where the detector will count nothing: a repeated pair, and the first token."""
    keep_layout: bool = True
    """White space and the end of the text keep the probability that they had."""
    keep_numbers: bool = True
    """So do numerals: a key must not choose a dose or a date."""


SSGW_PAPER: dict[str, Any] = {
    "delta_gui": 3.0,
    "lambda0": 2.0,
    "restore_lambda": False,
    "window": 50,
    "similarity": "logits",
    "wait_to_start": True,
    "wlr_patience": 10,
    "wlr_stride": 1,
    "delta_base": 0.0,
    "candidates": 0,
    "plausibility": 0.0,
    "forced": 1.0,
    "skip_unscored": False,
    "keep_layout": False,
    "keep_numbers": False,
}
