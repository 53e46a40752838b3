"""Which formula applies to a run, with which constants, and so how sure its bound is."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ...methods.registry import features
from ...theory import paper, sharper
from ..problem import Problem
from .facts import Facts, Status

_DEFAULT_SHARE = 0.01
NEEDS_EPSILON = "it needs an epsilon above"
_COVERED = ("sgd", "dsgd", "svrg")


@dataclass(frozen=True)
class Bound:
    """A ceiling on the mean length of a run with these settings. If the status is `none`, there is only a reason."""

    status: Status
    reason: str
    step_size: float | None = None
    expected_tau: float | None = None
    expected_ifo: float | None = None
    expected_seconds: float | None = None
    epsilon: float | None = None
    epoch_length: int | None = None
    batch_size: int | None = None
    radius: float | None = None
    gap: float | None = None
    """The D of inequality (10), if there is one."""

    def timed(self, problem: Problem, seconds_a_step: float, seconds_a_check: float) -> "Bound":
        if self.expected_tau is None or self.epoch_length is None or self.batch_size is None:
            return self
        epochs = (self.expected_tau - 1) / (1 if problem.method.is_anchored else self.epoch_length)
        steps = self.epoch_length * self.batch_size / problem.batch_size
        return replace(self, expected_seconds=seconds_a_check + epochs * (steps * seconds_a_step + seconds_a_check))


class _Candidate(NamedTuple):
    """What one formula gives."""

    source: str
    eta: float
    tau: float
    D: float
    least_epsilon: float


class Bounds:
    """The bounds for one problem and one set to check on."""

    def __init__(self, facts: Facts, on_training: bool) -> None:
        self.facts, self.problem, self.on_training = facts, facts.problem, on_training
        self.start_gradient_sq = facts.start.on("training" if on_training else "validation").gradient_sq
        given = self.problem.options.epsilon
        self.epsilon = float(f"{_DEFAULT_SHARE * self.start_gradient_sq:.2g}") if given is None else given
        self._is_svrg = self.problem.method.is_anchored

    def paper(self) -> Bound:
        problem, n = self.problem, self.problem.data.training.total
        if len(self.facts.sets.shards) > 1:
            return Bound("none", "the paper has every worker sample all rows; the certified bound covers shards")
        if not self._is_svrg:
            return self._most_certain(self._paper_sgd)
        if not self.on_training:
            return Bound("none", "the paper's SVRG stops on the training gradient; leave --check validation out")
        m = paper.svrg_epoch_length(n)
        if problem.options.epoch_length not in (None, m):
            return Bound("none", f"Proposition 18 is for epochs of 4n/3 = {m:,} steps; leave --epoch-length out")
        return self._most_certain(self._paper_svrg, m, problem.options.batch_size or 1)

    def certified(self, eta: float | None = None) -> Bound:
        """At the best step size, or else at `eta`."""
        if not self.facts.declared.is_biased:
            return self._most_certain(lambda status: self._sharper(status, eta))
        if eta is None:
            return Bound("none", "only the paper's Proposition 10 covers a biased direction")
        return self._most_certain(lambda status: self._paper_sgd(status, eta))

    def threshold(self, certified: bool) -> float:
        """What epsilon must exceed, by the surest constants that give a limit at all."""
        if self._is_flat:
            return math.inf
        for status in self.facts.statuses:
            candidates = self._sharper(status, None) if certified else self._paper_sgd(status)
            least = min(candidate.least_epsilon for candidate in candidates)
            if math.isfinite(least):
                return least
        return math.inf

    def _most_certain(self, results: Callable[[Status], Iterator[_Candidate]], m: int = 0, b: int = 0) -> Bound:
        """The best candidate under the most certain constants that give a finite one."""
        if obstacle := self._obstacle():
            return Bound("none", obstacle)
        problem, tried = self.problem, []
        m, b = m or problem.epoch_length, b or problem.batch_size
        for status in self.facts.statuses:
            if status == "conditional" and self.facts.radius < math.hypot(*problem.start):
                return Bound("none", f"the start lies outside the ball of --radius {self.facts.radius:g}")
            found = list(results(status))
            tried += found
            best = min(found, key=lambda result: result.tau)
            if math.isfinite(best.tau):
                gap = best.D if math.isfinite(best.D) else None
                ifo = self._ifo(best.tau, m, b)
                radius = self.facts.radius if status == "conditional" else None
                reason = best.source + self._caveat(status)
                return Bound(status, reason, best.eta, best.tau, ifo, None, self.epsilon, m, b, radius, gap)
        return Bound("none", self._why_none(min(result.least_epsilon for result in tried)))

    def _ifo(self, tau: float, m: int, b: int) -> float:
        data = self.problem.data
        checked = data.training.total if self.on_training or self._is_svrg else 0
        if not self.on_training:
            checked += data.validation.total
        if self._is_svrg:
            return paper.svrg_ifo(tau=tau, checked=checked, m=m, b=b)
        return paper.sgd_ifo(tau=tau, checked=checked, m=m, b=b, M=self.problem.topology.workers)

    def _obstacle(self) -> str | None:
        declared, options = self.facts.declared, self.problem.options
        if str(self.problem.method) not in _COVERED:
            return f"no bound covers {self.problem.method}"
        if self.facts.loss and not self.facts.loss.has_bounds:
            return f"no bound covers the loss {self.facts.loss.name}, which declares no bounds on its derivatives"
        if self._is_svrg and self.problem.topology.workers > 1:
            return "SVRG is covered only on one worker"
        if beyond := [words for name, words in features(options, self.problem.topology).items() if name != "workers"]:
            return f"no bound covers {beyond[0]}"
        if self.problem.start.dtype != float:
            return "float32 can round such small steps away; the bounds need --dtype float64"
        if not self.epsilon > 0:
            return "a bound needs an epsilon above 0" if options.epsilon == 0 else "the gradient is 0 at the start"
        if declared.is_biased and (self._is_svrg or self.problem.topology.workers > 1):
            return "a biased direction is covered only for SGD on one worker"
        if declared.bias is None:
            return "the model has a direction of its own; declare its alpha and beta in constants"
        if not declared.has_true_gradient and (declared.is_biased or not declared.values):
            return "checks need the loss's true gradient; keep that in gradient, and put a biased one in direction"
        return "the loss has no curvature" if self._is_flat else None

    @property
    def _is_flat(self) -> bool:
        known = (self.facts.constants(status).L_T for status in self.facts.statuses)
        return next(filter(math.isfinite, known), 0) == 0

    def _caveat(self, status: Status) -> str:
        if status == "conditional":
            return f", until the run stops or leaves the ball |x| <= {self.facts.radius:.3g}"
        if status == "estimated":
            return ", with constants that were only measured at a few points: not a guarantee"
        return ", if the constants that the model declares are true" if self.facts.is_declared else ""

    def _why_none(self, least: float) -> str:
        if self.epsilon > least:
            return "the step size is too large for any bound"
        reason = f"{NEEDS_EPSILON} {least:.3g}"
        if "estimated" in self.facts.statuses:
            reason += ", by estimates"
        if least >= self.start_gradient_sq:
            reason += f", and the run starts at {self.start_gradient_sq:.3g}, so it would stop before its first step"
        return reason

    def _paper_sgd(self, status: Status, eta: float | None = None) -> Iterator[_Candidate]:
        problem, known = self.problem, self.facts.constants(status)
        L, v = known.L, known.sigma2 / problem.batch_size
        m, eps = problem.epoch_length, self.epsilon
        D = 0.0 if self.on_training else self.facts.transport_gap(status)
        alpha, beta, R = self.facts.declared.bias or (0, 0, 0)
        source, c = "Proposition 10" if beta or R else "Corollary 12", 0.5
        if problem.topology.workers > 1:
            source = "Proposition 16"
            c, alpha, R, _ = paper.drift(L=L, v=v, rho=problem.topology.rho)
        least = paper.least_epsilon(L=0, v=0, D=D, m=m, eta=0, alpha=alpha, beta=beta)
        eta = eta or paper.sgd_step(L=L, v=v, D=D, eps=eps, m=m, c=c, Q=R / (1 - alpha), B=beta / (1 - alpha))
        tau = paper.sgd_tau(L=L, v=v, F=known.F, D=D, eps=eps, m=m, eta=eta, alpha=alpha, beta=beta + eta * R)
        yield _Candidate(source, eta, tau, D, least)

    def _paper_svrg(self, status: Status) -> Iterator[_Candidate]:
        known, n = self.facts.constants(status), self.problem.data.training.total
        tau = paper.svrg_tau(F=known.F, eps=self.epsilon, gamma=paper.svrg_gamma(L=known.L, n=n))
        yield _Candidate("Proposition 18", paper.svrg_step(L=known.L, n=n), tau, 0.0, 0.0)

    def _sharper(self, status: Status, eta: float | None) -> Iterator[_Candidate]:
        problem, known = self.problem, self.facts.constants(status)
        m, b, M = problem.epoch_length, problem.batch_size, problem.topology.workers
        D = 0.0 if self.on_training else self.facts.least_gap(status)
        # Each is an e, the D and the least epsilon that go with it, and the variance's two parts.
        cases = [(sharper.least_gradient_sq(eps=self.epsilon, D=D), D, D * D, known.sigma2, 0.0)]
        if status == "proved" and M == 1 and (near := self.facts.about_optimum):
            floor, stretch = (0.0, 1.0) if self.on_training else (near.floor, near.stretch)
            e = sharper.least_gradient_sq(eps=self.epsilon, D=floor) / stretch**2
            cases.append((e, D, floor**2, near.sigma2, near.growth))
        for e, D, least, sigma2, growth in cases:
            if not math.isfinite(known.L + known.F):
                yield _Candidate("", 0.0, math.inf, D, math.inf)
            elif self._is_svrg:
                svrg: dict[str, Any] = {"L_T": known.L_T, "L_ms": known.L_ms, "m": m, "b": b}
                step = eta or sharper.svrg_step(**svrg)
                tau = paper.svrg_tau(F=known.F, eps=e, gamma=float(sharper.best_svrg_gamma(step, **svrg)))
                yield _Candidate("the sharper bound for SVRG", step, tau, D, least)
            elif M == 1:
                sgd: dict[str, Any] = {"L": known.L_T, "v": sigma2 / b, "e": e, "m": m, "growth": growth / b}
                step = eta or sharper.sgd_step(**sgd)
                yield _Candidate(
                    "the sharper bound for SGD", step, sharper.sgd_tau(F=known.F, eta=step, **sgd), D, least
                )
            else:
                dsgd: dict[str, Any] = {"L": known.L_shard, "v": sigma2 / b, "zeta2": known.zeta2, "e": e, "m": m}
                dsgd |= {"M": M, "rho": problem.topology.rho}
                step = eta or sharper.dsgd_step(**dsgd)
                tau = sharper.dsgd_tau(F=known.F, eta=step, **dsgd)
                yield _Candidate("the sharper bound for DSGD", step, tau, D, least)
