"""exp and log1p in double precision, without calls or branches, so that a loop over them vectorises."""

import math

import numpy as np

from .._jit import fused, kernel, same_bits

_LN2, _LEAST = math.log(2), -700.0
_E = tuple(1 / math.factorial(k) for k in range(13))
_ARTANH = tuple(2 / (2 * k + 1) for k in range(10))


@kernel
def exp(x: float) -> float:
    """For x <= 0. It is 0 below -700, before numbers become denormal and slow."""
    whole = np.rint(x * (1 / _LN2))
    r = fused(whole, -_LN2, np.float64(x))
    q = r * r
    low = fused(q, fused(q, _E[4] + _E[5] * r, _E[2] + _E[3] * r), 1 + r)
    high = fused(q, fused(q, fused(q, _E[12], _E[10] + _E[11] * r), _E[8] + _E[9] * r), _E[6] + _E[7] * r)
    two_to_the_whole = same_bits(same_bits(whole + (2.0**52 + 1023)) << 52)
    return 0.0 if x < _LEAST else float(fused(q * q * q, high, low) * two_to_the_whole)


@kernel
def log1p(x: float) -> float:
    """For 0 <= x <= 1, from log(1 + x) = 2 artanh(x / (2 + x)), with 1 + x halved if it is above the root of 2."""
    halved = 1.0 if x > math.sqrt(2) - 1 else 0.0
    s = (x - halved) / (x + 2 + halved)
    series = 0.0
    for k in range(len(_ARTANH)):
        series = fused(series, s * s, _ARTANH[-1 - k])
    return halved * _LN2 + s * series
