"""The kinds of value that keys take."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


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
Positive = Annotated[float, Field(gt=0, le=1e15), Number]
NonNegative = Annotated[float, Field(ge=0, le=1e15), Number]
Share = Annotated[float, Field(ge=0, le=1), Number]
Count = Annotated[int, Field(ge=0, le=10**9), Number]
AtLeastOne = Annotated[int, Field(ge=1, le=10**9), Number]
Seed = Annotated[int, Field(ge=0, lt=2**63), Number]
Span = Annotated[tuple[Positive, Positive], BeforeValidator(_as_span), AfterValidator(_ordered)]
"""A uniform draw between two bounds. One number stands for both."""
Cores = Annotated[AtLeastOne, Field(le=256)]
CoreSpan = Annotated[tuple[Cores, Cores], BeforeValidator(_as_span), AfterValidator(_ordered)]
Listed = BeforeValidator(lambda value: (value,) if isinstance(value, str) else value)
"""One name stands for a list of one."""


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )
