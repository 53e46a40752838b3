"""exp and log1p without branches or calls. The library's versions would make these loops four times slower."""

from typing import Any

import numpy as np

from ..._jit import kernel, same_bits

f32, i32 = np.float32, np.int32
_LN2, _ROOT_HALF_BITS = 0.6931471805599453, 0x3F3504F3


@kernel
def exp_of_minus(x: Any) -> Any:
    """e^-x for x >= 0, and 0 from x = 50 on, before products of it become denormal and slow."""
    t = min(x, f32(50)) * f32(-1 / _LN2)
    whole = np.rint(t)
    r = (t - whole) * f32(_LN2)
    series = f32(1 / 24) + r * (f32(1 / 120) + r * (f32(1 / 720) + r * f32(1 / 5040)))
    series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * (f32(1 / 6) + r * series)))
    return series * same_bits(i32((i32(whole) + 127) << 23)) if x < f32(50) else f32(0)


@kernel
def log1p(x: Any) -> Any:
    """For x >= 0, to a few parts in 10^7 even where 1 + x rounds to 1."""
    bits = same_bits(f32(1) + x)
    exponent = i32(i32(bits - i32(_ROOT_HALF_BITS)) >> 23)
    m = x if exponent == 0 else same_bits(i32(bits - i32(exponent << 23))) - f32(1)
    s = m / (f32(2) + m)  # log(1 + m) = 2 artanh(s), and |s| < 0.172
    q = s * s
    return f32(exponent) * f32(_LN2) + s * (f32(2) + q * (f32(2 / 3) + q * (f32(2 / 5) + q * f32(2 / 7))))
