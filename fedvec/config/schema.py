"""Every key of a run, with its default. docs/model.md gives the source of each."""

import math
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

Kind = Literal["vehicle", "rsu", "uav", "ugv"]
KINDS: tuple[Kind, ...] = get_args(Kind)
DECISIONS: dict[Kind, str] = {"vehicle": "offloading", "rsu": "procurement", "uav": "matching", "ugv": "supply"}


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("a number is needed")
    return value


def _as_span(value: object) -> object:
    return (value, value) if isinstance(value, int | float | str) else value


def _ordered(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError("the lower bound must come first")
    return span


Number = BeforeValidator(_not_a_switch)
Positive = Annotated[float, Field(gt=0), Number]
NonNegative = Annotated[float, Field(ge=0), Number]
Share = Annotated[float, Field(ge=0, le=1), Number]
Count = Annotated[int, Field(ge=0), Number]
AtLeastOne = Annotated[int, Field(ge=1), Number]
Seed = Annotated[int, Field(ge=0, lt=2**63), Number]
Span = Annotated[tuple[Positive, Positive], BeforeValidator(_as_span), AfterValidator(_ordered)]
"""A uniform draw between two bounds. One number stands for both."""


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Ppo(Section):
    """How the agents of one kind learn."""

    optimizer: Literal["sgd", "adam"] = "sgd"
    rate: Positive = 1.0
    final_rate_share: Share = 0.1
    epochs: AtLeastOne = 1
    minibatches: AtLeastOne = 1
    discount: Share = 0.0
    gae_lambda: Share = 0.9
    ratio_clip: Positive = 0.2
    value_weight: NonNegative = 0.5
    entropy_weight: NonNegative = 0.0


class Privacy(Section):
    epsilon: Annotated[float, Field(gt=0, allow_inf_nan=True), Number] = 4.0
    delta: Annotated[float, Field(gt=0, lt=1), Number] | None = None
    unit: Literal["trip"] = "trip"
    clip_norm: Positive = 1.0
    noise_seed: Seed | None = None


class Federation(Section):
    strategy: Literal["fedavg", "fedadam", "median", "trimmed-mean", "krum"] = "fedavg"
    server_rate: Positive = 0.1
    trim_share: Annotated[float, Field(ge=0, lt=0.5), Number] = 0.2
