"""Bounds that are tighter than the paper's, and that cover private shards and any SVRG epoch.

Each sums a one-step inequality over the steps taken, applies optional stopping, and keeps only the
gradients at failed checks, where the squared training gradient exceeds e. docs/guarantees.md outlines the proofs.
"""

import math
from typing import Any

import numpy as np

from ..arrays import Array


def least_gradient_sq(*, eps: float, D: float) -> float:
    """What a failed check implies, by the triangle inequality.

    Args: the symbols of `dsgd_mpi.theory`.
    Returns: e = (sqrt(eps) - D)^2, which the squared training gradient then exceeds; 0 unless eps > D^2.
    """
    return max(0.0, math.sqrt(eps) - D) ** 2 if D else eps


def sgd_tau(*, L: float, v: float, F: float, e: float, m: int, eta: float, growth: float = 0) -> float:
    """SGD's bound, which takes the place of Proposition 10.

    Args: L is the smoothness of f_T alone, and a batch's variance is at most v + growth |grad f_T|^2.
    Returns: a bound on the mean number of steps.
    """
    return _tau(m * F, eta * (1 - L * eta * (1 + growth) / 2) * e - L * eta**2 * m * v / 2 if e else 0)


def sgd_step(*, L: float, v: float, e: float, m: int, growth: float = 0) -> float:
    """The best step size under the bound for SGD.

    Args: those of `sgd_tau`.
    Returns: e / (L (e (1 + growth) + m v)), which makes `sgd_tau` least.
    """
    return e / (L * (e * (1 + growth) + m * v)) if e else 0.0


def dsgd_tau(*, F: float, m: int, eta: float, **rest: Any) -> float:
    """DSGD's bound for workers that start together, which takes the place of Proposition 16.

    Args: F, and those of `dsgd_gain`.
    Returns: 1 + 2 m F / gain, a bound on the mean number of steps.
    """
    return _tau(2 * m * F, float(dsgd_gain(np.array(eta), m=m, **rest)))


def dsgd_step(*, L: float, rho: float, **rest: Any) -> float:
    """The best step size under the bound for DSGD, by a search over a grid.

    Args: those of `dsgd_gain`, but for eta.
    Returns: the step size that makes `dsgd_tau` least, to within 1%.
    """
    etas = (1 - math.sqrt(rho)) / L * np.geomspace(1e-24, 1, 6000)
    gains = dsgd_gain(etas, L=L, rho=rho, **rest)
    return float(etas[gains.argmax()]) if gains.max() > 0 else 0.0


def dsgd_gain(eta: Array, *, L: float, v: float, zeta2: float, e: float, m: int, M: int, rho: float) -> Array:
    """DSGD's one-step inequality, summed over an epoch.

    Args: an array of step sizes. Each worker's f_i is L-smooth, and mean_i |grad f_i - grad f_T|^2 <= zeta2.
    Returns: twice an epoch's mean gain, for each step size.
    """
    u = 1 - math.sqrt(rho) - eta * L
    with np.errstate(all="ignore"):
        W = (L * eta) ** 2 * (v / u + zeta2 / u**2)  # L^2 times the mean consensus error, at most
        return np.where(u > 0, eta * (e - m * (L * eta * v / M + W)), 0)


def svrg_gamma(eta: Any, u: Any, *, L_T: float, L_ms: float, m: int, b: int) -> Array:
    """Proposition 18's gamma for any step size, epoch and batch.

    Args: any u > 0 will do. f_T is L_T-smooth, and row gradients are L_ms-Lipschitz in mean square.
    Returns: the gamma for `paper.svrg_tau`, with e for its eps.
    """
    with np.errstate(all="ignore"):
        w = np.square(eta * L_ms) / b
        c = L_T * w / 2 * np.expm1((m - 1) * np.log1p(u + w)) / (u + w)
        return np.asarray(eta - L_T * eta**2 / 2 - c * eta**2 * (1 + 1 / u))


def best_svrg_gamma(eta: Any, *, m: int, **rest: Any) -> Array:
    """`svrg_gamma` at the best of many u.

    Args: those of `svrg_gamma`, but for u; `eta` is one step size or a column of them.
    Returns: the largest gamma for each step size.
    """
    return np.asarray(svrg_gamma(eta, np.append(np.geomspace(0.05, 20, 60), 1) / m, m=m, **rest).max(axis=-1))


def svrg_step(*, L_T: float, L_ms: float, m: int, b: int) -> float:
    """The best step size for SVRG, from a grid that starts at one that always has gamma >= eta / 2.

    Args: those of `svrg_gamma`, but for eta and u.
    Returns: the step size with the largest gamma.
    """
    safe = min(1 / (2 * L_T), math.sqrt(b / m) / L_ms, math.cbrt(b / (L_T * (L_ms * m) ** 2)) / 2)
    etas = np.geomspace(safe, 1 / L_T, 400)
    return float(etas[best_svrg_gamma(etas[:, None], L_T=L_T, L_ms=L_ms, m=m, b=b).argmax()])


def _tau(to_gain: float, gain: float) -> float:
    return 1 + to_gain / gain if gain > 0 else math.inf
