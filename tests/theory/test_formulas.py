import json
import math
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st

from dsgd_mpi.theory import generalisation, paper, sharper

AMOUNTS, SHARES, LENGTHS = st.floats(1e-3, 1e3), st.floats(0.01, 0.99), st.integers(1, 5000)


def prop10(L, sigma2, F, G, d1, eps, m, eta, **bias):
    known = {"L": L, "v": sigma2, "D": G * d1, "m": m, "eta": eta} | bias
    tau, least = paper.sgd_tau(F=F, eps=eps, **known), paper.least_epsilon(**known)
    return {
        "threshold": paper.threshold(G * d1),
        "eps_min_at_this_eta": least,
        "feasible": tau < math.inf,
        "tau_35": tau,
        "tau_statement": tau + (eps - eps / (2 * m)) * 2 * m / (eps - least),
        "train_grad_sq_10": paper.training_gradient_sq(eps=eps, D=G * d1),
    }


def cor11(L, sigma2, F, G, d1, eps, m, c, n_V, R=0, alpha=0, M=1):
    known = {"L": L, "v": sigma2, "D": G * d1, "eps": eps, "m": m}
    eta = paper.sgd_step(c=c, Q=R / (1 - alpha), **known)
    explicit = paper.sgd_tau_explicit(F=F, c=c, Q=R / (1 - alpha), **known)
    tau = paper.sgd_tau(F=F, eta=eta, alpha=alpha, beta=eta * R, **known)
    return {
        "feasible": eta > 0,
        "threshold": paper.threshold(G * d1),
        "eta": eta or math.inf,
        "beta": eta * R,
        "tau_42": explicit,
        "tau_35": tau,
        "tau_59": explicit + eps / 2 / ((1 - c) * (eps / 2 - (G * d1) ** 2)),
        "ifo_paper_from_tau_42": paper.sgd_ifo(tau=explicit + 1, checked=n_V, m=m, M=M),
        "ifo_exact_from_tau_35": paper.sgd_ifo(tau=tau, checked=n_V, m=m, M=M),
    }


def prop16(rho, **rest):
    c, alpha, R, Q = paper.drift(L=rest["L"], v=rest["sigma2"], rho=rho)
    return cor11(c=c, R=R, alpha=alpha, **rest) | {
        "c": c,
        "eta_max_15": c / rest["L"],
        "alpha": alpha,
        "R": R,
        "Q_60": Q,
    }


def prop18(L, F, eps, n_T):
    m, gamma, scale = paper.svrg_epoch_length(n_T), paper.svrg_gamma(L=L, n=n_T), L * n_T ** (2 / 3)
    rounded = paper.svrg_tau(F=F, eps=eps, gamma=1 / (40 * scale))
    return {
        "eta": paper.svrg_step(L=L, n=n_T),
        "m": m,
        "tau_40": rounded,
        "ifo_paper": paper.svrg_ifo(tau=rounded, checked=n_T, m=m) + 2 * m,
        "ifo_exact_from_tau_40": paper.svrg_ifo(tau=rounded, checked=n_T, m=m),
        "gamma_25": gamma,
        "constant": 1 / (gamma * scale),
        "tau_from_gamma": paper.svrg_tau(F=F, eps=eps, gamma=gamma),
    }


def sharp_sgd(L, sigma2, F, D, eps, m, b):
    known = {"L": L, "v": sigma2 / b, "e": sharper.least_gradient_sq(eps=eps, D=D), "m": m}
    eta = sharper.sgd_step(**known)
    return {"feasible": eta > 0, "e": known["e"], "eta": eta, "tau": sharper.sgd_tau(F=F, eta=eta, **known)}


def sharp_dsgd(sigma2, F, D, eps, b, eta, **rest):
    known = {"v": sigma2 / b, "e": sharper.least_gradient_sq(eps=eps, D=D)} | rest
    tau, lost = sharper.dsgd_tau(F=F, eta=eta, **known), -sharper.dsgd_gain(eta, **known | {"e": 0, "M": math.inf})
    return {"feasible": tau < math.inf, "W": lost / eta / rest["m"], "tau": tau}


def sharp_svrg(F, eps, eta, u, **rest):
    gamma = sharper.svrg_gamma(eta, u, **rest)
    return {"gamma": gamma, "tau": paper.svrg_tau(F=F, eps=eps, gamma=gamma)}


def box(G, eps, diag, q, N):
    w = generalisation.box_distance(diagonal=diag, q=q, N=N)
    return {"rms_d1": w, "population_grad_sq": generalisation.population_gradient_sq(eps=eps, G=G, w=w)}


def finite(G, eps, diam, k, N):
    w, d2_sq = generalisation.finite_distance(diameter=diam, k=k, N=N), generalisation.theorem_21(k=k, N=N)
    return {
        "thm21_d2_sq": d2_sq,
        "cor22_paper": 2 * eps + 2 * G * G * d2_sq,
        "direct_d2_sq": diam * w,
        "rms_d1": w,
        "population_grad_sq": generalisation.population_gradient_sq(eps=eps, G=G, w=w),
    }


def test_every_value_computed_at_fifty_digits():
    if "DSGD_TEST_BOUNDS" not in os.environ:
        pytest.skip("DSGD_TEST_BOUNDS names no file of reference values")
    cases = json.loads(Path(os.environ["DSGD_TEST_BOUNDS"]).read_text())["cases"]
    assert cases
    for case in cases:
        found = globals()[case["formula"]](**case["input"])
        for name, value in case["output"].items():
            expected = math.inf if value is None else value
            assert found[name] == pytest.approx(expected, rel=1e-12, abs=0), (case["name"], name)


@given(AMOUNTS, AMOUNTS, AMOUNTS, AMOUNTS, SHARES, LENGTHS, SHARES, AMOUNTS)
def test_the_bounds_are_in_order_from_sharper_to_explicit(L, v, F, eps, share, m, c, Q):
    known = {"L": L, "v": v, "D": share * math.sqrt(eps / 2), "eps": eps, "m": m}
    eta = paper.sgd_step(c=c, Q=Q, **known)
    tau = paper.sgd_tau(F=F, eta=eta, beta=eta * Q, **known)
    sharp = sharper.sgd_tau(L=L, v=v, F=F, e=sharper.least_gradient_sq(eps=eps, D=known["D"]), m=m, eta=eta)
    assert sharp <= tau * (1 + 1e-9) <= paper.sgd_tau_explicit(F=F, c=c, Q=Q, **known) * (1 + 1e-8) < math.inf


@given(AMOUNTS, AMOUNTS, AMOUNTS, AMOUNTS, LENGTHS, SHARES, st.sampled_from([0.5, 0.9, 1.1, 2]))
def test_no_nearby_step_has_a_smaller_bound(L, v, zeta2, e, m, rho, factor):
    sgd = {"L": L, "v": v, "e": e, "m": m}
    dsgd = sgd | {"zeta2": zeta2, "M": 8, "rho": rho}
    for step, tau, known in [(sharper.sgd_step, sharper.sgd_tau, sgd), (sharper.dsgd_step, sharper.dsgd_tau, dsgd)]:
        assert tau(F=1, eta=step(**known), **known) < tau(F=1, eta=factor * step(**known), **known)


@given(AMOUNTS, st.floats(1, 100), st.integers(1, 10**9), LENGTHS)
def test_svrg_has_a_certified_step_for_any_epoch(L_T, ratio, m, b):
    known = {"L_T": L_T, "L_ms": ratio * L_T, "m": m, "b": b}
    assert sharper.best_svrg_gamma(sharper.svrg_step(**known), **known) > 0


@pytest.mark.parametrize("q", [1, 2, 3, 31, 5000])
def test_the_box_distance_is_its_series(q):
    j = np.arange(1.0, 200)
    series = np.sum(2**-j * 2 ** np.minimum(0, q * j / 2 - 1 - math.log2(455) / 2))
    assert generalisation.box_distance(diagonal=3, q=q, N=455) == pytest.approx(3 * series)
