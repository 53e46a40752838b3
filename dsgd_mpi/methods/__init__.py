"""Update rules, one to a file."""

from . import lazy
from .dsgd import Dsgd, Sgd
from .protocol import Method, Setting
from .sampling import Sampler
from .svrg import Svrg

METHODS: dict[str, type[Method]] = {"dsgd": Dsgd, "sgd": Sgd, "svrg": Svrg}
_LAZY_FORMS: dict[str, type[Method]] = {"dsgd": lazy.LazySgd, "sgd": lazy.LazySgd, "svrg": lazy.LazySvrg}

__all__ = ["METHODS", "Method", "Sampler", "Setting", "make_method"]


def make_method(name: str, setting: Setting) -> Method:
    return (_LAZY_FORMS if name in _LAZY_FORMS and lazy.applies_to(setting) else METHODS)[name](setting)
