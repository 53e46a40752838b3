"""The optimisation methods. `Method` is the base of them all, and of your own."""

from .adam import Adam
from .allreduce import AllReduce
from .base import Method
from .dsgd import Dsgd, Sgd
from .exact_diffusion import ExactDiffusion
from .gradient_tracking import GradientTracking
from .newton import Newton
from .push_sum import PushSum
from .svrg import Svrg
from .workers import Workers

__all__ = [
    "Adam",
    "AllReduce",
    "Dsgd",
    "ExactDiffusion",
    "GradientTracking",
    "Method",
    "Newton",
    "PushSum",
    "Sgd",
    "Svrg",
    "Workers",
]
