"""Matrix products for a small batch, eight sums at a time, which is what the processor's registers hold.

BLAS first copies both matrices into a layout of its own. With few rows or outputs that takes as long as the product.
All matrices here are flat, with rows of `width` numbers. `picked` chooses rows of `a`; None takes the first `count`.
"""

from .._jit import kernel
from .._jit.vectors import add_scaled
from ..arrays import Array


@kernel
def dots(a: Array, picked: Array | None, count: int, w: Array, outputs: int, width: int, z: Array) -> None:
    """z[i, k] = a_i . w_k. A tile that hangs over an edge takes the last row again."""
    for k0 in range(0, outputs, 4):
        k1, k2, k3 = min(k0 + 1, outputs - 1), min(k0 + 2, outputs - 1), min(k0 + 3, outputs - 1)
        w0, w1, w2, w3 = w[k0 * width :], w[k1 * width :], w[k2 * width :], w[k3 * width :]
        for i in range(0, count, 2):
            other = min(i + 1, count - 1)
            u, v = a[_row(picked, i) * width :], a[_row(picked, other) * width :]
            u0 = u1 = u2 = u3 = v0 = v1 = v2 = v3 = z.dtype.type(0)
            for j in range(width):
                u0, u1, u2, u3 = u0 + u[j] * w0[j], u1 + u[j] * w1[j], u2 + u[j] * w2[j], u3 + u[j] * w3[j]
                v0, v1, v2, v3 = v0 + v[j] * w0[j], v1 + v[j] * w1[j], v2 + v[j] * w2[j], v3 + v[j] * w3[j]
            of_u, of_v = z[i * outputs :], z[other * outputs :]
            of_u[k0], of_u[k1], of_u[k2], of_u[k3] = u0, u1, u2, u3
            of_v[k0], of_v[k1], of_v[k2], of_v[k3] = v0, v1, v2, v3


@kernel
def add_blends(
    a: Array,
    picked: Array | None,
    count: int,
    shares: tuple[Array, int, int],
    scale: float,
    out: Array,
    outputs: int,
    width: int,
) -> None:
    """out_k += scale sum_i s[i, k] a_i, where `shares` is s with its strides in i and in k."""
    (s, di, dk), scale = shares, out.dtype.type(scale)
    for k in range(0, outputs, 2):
        u, v, tiled = out[k * width :], out[(k + 1) * width :], count & ~3 if k + 1 < outputs else 0
        for i in range(0, tiled, 4):
            a0, a1 = a[_row(picked, i) * width :], a[_row(picked, i + 1) * width :]
            a2, a3 = a[_row(picked, i + 2) * width :], a[_row(picked, i + 3) * width :]
            of_u, of_v = s[i * di + k * dk :], s[i * di + (k + 1) * dk :]
            u0, u1, u2, u3 = scale * of_u[0], scale * of_u[di], scale * of_u[2 * di], scale * of_u[3 * di]
            v0, v1, v2, v3 = scale * of_v[0], scale * of_v[di], scale * of_v[2 * di], scale * of_v[3 * di]
            for j in range(width):
                u[j], v[j] = (
                    u[j] + u0 * a0[j] + u1 * a1[j] + u2 * a2[j] + u3 * a3[j],
                    v[j] + v0 * a0[j] + v1 * a1[j] + v2 * a2[j] + v3 * a3[j],
                )
        for left in range(k, min(k + 2, outputs)):
            for i in range(tiled, count):
                add_scaled(a[_row(picked, i) * width :][:width], scale * s[i * di + left * dk], out[left * width :])


@kernel
def _row(picked: Array | None, i: int) -> int:
    return i if picked is None else picked[i]
