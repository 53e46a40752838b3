"""The results of Flynn et al. (2020), under the paper's numbers and with the explicit constants of its appendix."""

import math
from typing import NamedTuple


def threshold(D: float) -> float:
    """The threshold of Propositions 10 and 16.

    Args: D, the most that the validation and training gradients differ.
    Returns: 2 D^2, which epsilon must exceed.
    """
    return 2 * D * D


def training_gradient_sq(*, eps: float, D: float) -> float:
    """Inequality (10): from the checked gradient to the training gradient.

    Args: the symbols of `dsgd_mpi.theory`.
    Returns: (sqrt(eps) + D)^2, the most that the squared training gradient can be where a check passes.
    """
    return (math.sqrt(eps) + D) ** 2 if D else eps


def least_epsilon(*, L: float, v: float, D: float, m: int, eta: float, alpha: float = 0, beta: float = 0) -> float:
    """The condition of Proposition 10.

    Args: the symbols of `dsgd_mpi.theory`; `alpha` and `beta` bound the drift of a bias (Assumption 9).
    Returns: 2 D^2 + 4 m (L eta v + beta / (1 - alpha)), which epsilon must exceed.
    """
    return threshold(D) + 4 * m * (L * eta * v + beta / (1 - alpha))


def sgd_tau(
    *, L: float, v: float, F: float, D: float, eps: float, m: int, eta: float, alpha: float = 0, beta: float = 0
) -> float:
    """Proposition 10, as its proof has it in (35). The statement is larger, with eps in place of eps / 2m.

    Args: those of `least_epsilon`, with F and eps.
    Returns: a bound on the mean number of steps; infinite unless eta <= 1 / L and eps exceeds `least_epsilon`.
    """
    room = (eps - least_epsilon(L=L, v=v, D=D, m=m, eta=eta, alpha=alpha, beta=beta)) / (2 * m)
    if not (0 < eta <= 1 / L and room > 0):
        return math.inf
    return (D * D + 2 * F / eta + eps / (2 * m) + 2 * beta / (1 - alpha)) / room


def sgd_step(*, L: float, v: float, D: float, eps: float, m: int, c: float = 0.5, Q: float = 0, B: float = 0) -> float:
    """Corollary 11, for a bias with beta / (1 - alpha) = eta Q + B. The defaults give Corollary 12.

    Args: the symbols of `dsgd_mpi.theory`; c, between 0 and 1, is the share of the largest step that is taken.
    Returns: the step size, or 0 if eps is too small for any.
    """
    g, noise = eps / 2 - D * D - 2 * m * B, 2 * m * (L * v + Q)
    return c * min(1 / L, g / noise if noise else math.inf) if g > 0 else 0.0


def sgd_tau_explicit(
    *, L: float, v: float, F: float, D: float, eps: float, m: int, c: float = 0.5, Q: float = 0
) -> float:
    """Corollary 11's (42), which shows the growth of `sgd_tau`: m^2 / (eps - 2 D^2)^2.

    Args: those of `sgd_step`, with F and without B.
    Returns: a ceiling on `sgd_tau` at that step size.
    """
    g = eps / 2 - D * D
    if not g > 0:
        return math.inf
    leading, rest = 4 * m * m * F * (L * v + Q) / g**2, (2 * L * m * F + m * c * D * D + c * eps / 2) / g
    return (leading + rest) / (c * (1 - c)) + c / (1 - c)


class Drift(NamedTuple):
    """Proposition 15: DSGD's average moves like SGD with a bias, whose square is at most V = L^2 consensus error.

    For steps up to c / L, E V' <= alpha V + beta with beta = eta R. Proposition 16 and Corollary 17
    are Corollary 11 with this c and Q.
    """

    c: float
    alpha: float
    R: float
    Q: float

    def mean_V(self, eta: float, steps: float = math.inf) -> float:
        """The most that V can be on average, some steps after an equal start."""
        return eta * self.Q * (1 - math.pow(self.alpha, steps))


def drift(*, L: float, v: float, rho: float) -> Drift:
    """Proposition 15: the bias in the steps of DSGD's average.

    Args: the symbols of `dsgd_mpi.theory`.
    Returns: the `Drift`, whose c and Q are for `sgd_step`.
    """
    s = math.sqrt(rho)
    # Q = R / (1 - alpha) is (60), in a form that does not cancel as rho nears 1.
    return Drift((1 - s) / 32**0.5, (3 + s) ** 2 / 16, 8 * L * v / (1 - s), 128 * L * v / ((1 - s) ** 2 * (7 + s)))


def svrg_step(*, L: float, n: int) -> float:
    """Proposition 18's step size.

    Args: L, and the number n of training rows.
    Returns: 1 / (4 L n^(2/3)).
    """
    return float(1 / (4 * L * n ** (2 / 3)))


def svrg_epoch_length(n: int) -> int:
    """Proposition 18's epoch.

    Args: the number n of training rows.
    Returns: m = floor(4 n / 3) steps.
    """
    return 4 * n // 3


def svrg_gamma(*, L: float, n: int) -> float:
    """Proposition 18's gamma, as its proof has it. The statement rounds it down to 1 / (40 L n^(2/3)).

    Args: those of `svrg_step`.
    Returns: the factor on the squared gradient in an epoch's gain.
    """
    eta, beta = svrg_step(L=L, n=n), L / math.cbrt(n)
    growth = eta * beta + 2 * (eta * L) ** 2
    c_1 = eta**2 * L**3 * math.expm1((svrg_epoch_length(n) - 1) * math.log1p(growth)) / growth
    return eta - c_1 * eta / beta - eta**2 * L - 2 * c_1 * eta**2


def svrg_tau(*, F: float, eps: float, gamma: float) -> float:
    """Proposition 18's bound.

    Args: F and eps, and `gamma` from `svrg_gamma`.
    Returns: 1 + F / (gamma eps), a bound on the mean number of checks.
    """
    return 1 + F / (gamma * eps) if gamma > 0 and eps > 0 else math.inf


def sgd_ifo(*, tau: float, checked: int, m: int, b: int = 1, M: int = 1) -> float:
    """The cost in Corollaries 12 and 17. (43) and (62) round it up.

    Args: `tau` in steps, the number of rows that are `checked`, and m, b and M.
    Returns: the number of single-row gradients.
    """
    return checked + (tau - 1) * (checked / m + b * M)


def svrg_ifo(*, tau: float, checked: int, m: int, b: int = 1) -> float:
    """The cost in Corollary 19, which rounds it up to tau (n + 2m).

    Args: `tau` in checks, the number of rows that are `checked`, and m and b.
    Returns: the number of single-row gradients.
    """
    return checked + (tau - 1) * (checked + 2 * m * b)
