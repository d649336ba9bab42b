"""Elementary functions in plain arithmetic, each within a relative 1e-8 of the C library's.

A loop that calls the library takes one number at a time. A loop that calls these takes a vector register's.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import float64
from numba.extending import intrinsic

from fedvec.arrays import Floats
from fedvec.kernel import in_place_kernel


def _fit(function: Callable[[Floats], Floats], low: float, high: float, degree: int) -> tuple[float, ...]:
    """The coefficients, highest power first, of the polynomial through a function's Chebyshev points."""
    series = np.polynomial.Chebyshev.interpolate(function, degree, (low, high))
    return tuple(series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist())


_EXP2 = _fit(np.exp2, -0.5, 0.5, 6)
_ARTANH = _fit(lambda square: np.arctanh(square**0.5) / square**0.5, 0, 0.03, 3)
_ARCTAN = _fit(lambda square: np.arctan(square**0.5) / square**0.5, 0, 1, 10)
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
_ROOT_HALF_BITS = int(np.float64(0.5**0.5).view(np.int64))


def _horner(typing: Any, coefficients: Any, x: Any) -> Any:
    """Horner's rule, written out term by term. Numba would leave a loop, which stops its caller's vectors."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        terms, at = arguments
        total = builder.extract_value(terms, 0)
        for term in range(1, len(coefficients)):
            product = builder.fmul(total, at, flags=["contract"])
            total = builder.fadd(product, builder.extract_value(terms, term), flags=["contract"])
        return total

    return float64(coefficients, float64), emit


_polynomial: Any = intrinsic(_horner)


@in_place_kernel
def exp(x: float) -> float:
    """Zero below -709, and infinite above 709."""
    power = min(max(x * (1 / math.log(2)), -_EXPONENT_BIAS), _EXPONENT_BIAS + 1)
    whole = np.rint(power)
    scale = np.int64((np.int64(whole) + _EXPONENT_BIAS) << _MANTISSA_BITS).view(np.float64)
    return scale * _polynomial(_EXP2, power - whole)


@in_place_kernel
def log(x: float) -> float:
    """For x from 1e-307 to 1e308. Beyond those, it stays near the value at the bound."""
    word = np.float64(x).view(np.int64)
    whole = (word - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    near_one = np.int64(word - (whole << _MANTISSA_BITS)).view(np.float64)
    ratio = (near_one - 1) / (near_one + 1)
    return whole * math.log(2) + 2 * ratio * _polynomial(_ARTANH, ratio * ratio)


@in_place_kernel
def elevation(up: float, along: float) -> float:
    """atan(up / along) for two lengths, within 1e-8 radians."""
    tangent = (up - along) / (up + along)
    return math.pi / 4 + tangent * _polynomial(_ARCTAN, tangent * tangent)
