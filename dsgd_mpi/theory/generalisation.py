"""The gradient on the whole population, from N independent rows of it.

The paper's Theorem 20 is false as printed, and so is Corollary 22 without a unit ball: scale the data
by t, and the left sides grow like t^2 but the right sides do not. `box_distance` replaces the first and
`population_gradient_sq` the second. All means are over data sets, so none certifies the one in hand.
"""

import math


def population_gradient_sq(*, eps: float, G: float, w: float) -> float:
    """Corollary 22, corrected. Every run must end by meeting eps.

    Args: eps is fixed before the data is seen, G holds at every x and for the whole population, and w^2 >= E
        d1(population, sample)^2.
    Returns: (sqrt(eps) + G w)^2, a bound on the mean squared gradient on the population.
    """
    return (math.sqrt(eps) + G * w) ** 2


def box_distance(*, diagonal: float, q: int, N: int) -> float:
    """In place of Theorem 20: halve every side of a box j times, and match mass within cells.

    Args: the `diagonal` and the q dimensions of a box that holds the population, and the N rows of the sample.
    Returns: a w for `population_gradient_sq`.
    """
    # From the first level whose cells outnumber the rows, the terms are 2^-j and add up in closed form.
    full = max(1, math.ceil((2 + math.log2(N)) / q))
    coarse = sum(2.0 ** (q * j / 2 - 1 - j) for j in range(1, full)) / math.sqrt(N)
    return diagonal * float(coarse + 2.0 ** (1 - full))


def finite_distance(*, diameter: float, k: int, N: int) -> float:
    """In place of Theorem 21, for a population of k distinct rows.

    Args: the population's `diameter` and k, and the N rows of the sample.
    Returns: a w for `population_gradient_sq`. Also, E d2^2 <= diameter w.
    """
    return diameter / 2 * math.sqrt((k - 1) / N)


def theorem_21(*, k: int, N: int) -> float:
    """Theorem 21 as printed. `finite_distance` beats it 42 times.

    Args: k distinct rows in the unit ball, and the N rows of the sample.
    Returns: 84 sqrt(k / N), a bound on E d2^2.
    """
    return 84 * math.sqrt(k / N)
