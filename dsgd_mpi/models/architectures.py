"""A model apart from any rows: its size, its start, its predictions and its traits.

Only `bind` needs numba, so predicting does not wait for that import.
"""

from abc import ABC, abstractmethod
from itertools import pairwise
from typing import Any

import numpy as np

from ..arrays import Array, Matrix, is_sparse
from ..errors import InputError
from .losses import Loss
from .protocol import Buffers, Model


class Architecture(ABC):
    """`center` is what is still to be subtracted from the rows of `features` if they are sparse."""

    size: int
    penalised: int
    """The number of parameters, from the first, that are not biases."""
    user_model: Any = None
    """The object that the user gave, unless the model is built in."""
    is_linear = False
    is_convex = False
    is_neural_network = False
    is_thread_safe = True
    has_global_G = False
    """Whether a row's gradient is known to be Lipschitz in the row, with one constant for all parameters."""
    gives_scores = True
    """If not, `scores` returns finished predictions, which have no probabilities, accuracy or R2."""
    least_batch = 1
    obstacle_to_anchoring: str | None = None
    """What keeps a batch's gradient from being an unbiased estimate of a check's, as SVRG needs it to be."""
    has_buffers = False
    buffers: Buffers = {}  # noqa: RUF012 (only ever replaced)
    """Those that checks and predictions use."""

    @abstractmethod
    def initial(self, random: np.random.Generator) -> Array: ...

    def spread_units(self, x: Array, random: np.random.Generator) -> None:  # noqa: B027
        """Change a start so that a network's units bend sharply and in different places, not all at the origin."""

    @abstractmethod
    def bind(self, features: Matrix, center: Array, targets: Array, weights: Array) -> Model: ...

    @abstractmethod
    def scores(self, x: Array, features: Matrix, center: Array) -> Array: ...

    def default_l2(self, rows: int) -> float:
        return 0.0

    def first_step_size(self, mean_squared_length: float, l2: float) -> float:
        """For rows of this mean squared length. The penalty counts twice, since mixing leaves it less room."""
        return 1 / (1 + mean_squared_length + 2 * l2)

    def verify(self, x: Array, features: Matrix, center: Array, targets: Array) -> None:  # noqa: B027
        """Raise if a trial on these rows shows a mistake in the user's code."""

    @property
    def frozen(self) -> Array | None:
        """The parameters that are not trained."""
        return None

    def load_frozen(self, frozen: Array) -> None:  # noqa: B027
        """Take rank 0's, or a saved run's."""

    def start_from(self, parameters: Array, buffers: Buffers) -> Array:
        """Take the buffers of a saved run, and return its flat vector."""
        return parameters

    def moved_to_columns(self, x: Array, theirs: Array, ours: Array) -> Array:
        """The parameters of a model like this one whose features were other columns of a sparse table."""
        return x

    def module_at(self, x: Array) -> Any:
        """A copy of the PyTorch module with these parameters, in evaluation mode."""
        raise NotImplementedError


class Layers(Architecture):
    """A neural network from `widths[0]` features to `widths[-1]` scores. With no hidden layer, a linear model."""

    def __init__(self, widths: tuple[int, ...], intercept: bool, loss: Loss) -> None:
        self.widths, self.intercept, self.loss = widths, intercept, loss
        self.penalised = sum(inputs * outputs for inputs, outputs in pairwise(widths))
        self.size = self.penalised + (sum(widths[1:]) if intercept else 0)
        self.is_linear = len(widths) == 2
        self.is_neural_network = not self.is_linear
        self.is_convex = self.is_linear and loss.is_convex

    def default_l2(self, rows: int) -> float:
        return 1 / rows

    def initial(self, random: np.random.Generator) -> Array:
        x = np.zeros(self.size)
        if not self.is_linear:
            for weights, _ in self.unpack(x):
                weights[:] = random.uniform(-1, 1, weights.shape) * (6 / sum(weights.shape)) ** 0.5  # Glorot
        return x

    def spread_units(self, x: Array, random: np.random.Generator) -> None:
        for weights, biases in self.unpack(x)[:-1]:
            outputs, inputs = weights.shape
            weights *= max(1, (inputs + outputs) / (2 * inputs)) ** 0.5  # Glorot's variance, up to LeCun's
            biases[:] = random.uniform(-2, 2, outputs) * np.linalg.norm(weights, axis=1) / inputs**0.5

    def unpack(self, x: Array) -> list[tuple[Array, Array]]:
        """Each layer's outputs-by-inputs matrix and its biases, as views."""
        layers, weights, biases = [], x, x[self.penalised :] if self.intercept else np.zeros(sum(self.widths[1:]))
        for inputs, outputs in pairwise(self.widths):
            layers.append((weights[: inputs * outputs].reshape(outputs, inputs), biases[:outputs]))
            weights, biases = weights[inputs * outputs :], biases[outputs:]
        return layers

    def moved_to_columns(self, x: Array, theirs: Array, ours: Array) -> Array:
        units = self.widths[1]
        if x.shape != (self.size + units * (len(theirs) - len(ours)),):
            return x
        _, from_places, to_places = np.intersect1d(theirs, ours, assume_unique=True, return_indices=True)
        weights = np.zeros((units, len(ours)))
        weights[:, to_places] = x[: units * len(theirs)].reshape(units, -1)[:, from_places]
        return np.append(weights, x[units * len(theirs) :])

    def bind(self, features: Matrix, center: Array, targets: Array, weights: Array) -> Model:
        from .batch_losses import compiled
        from .linear import Linear, make_layer
        from .rows import Targets, rows_of

        biases_at = self.penalised if self.intercept else 0
        first = make_layer(rows_of(features, center), self.widths[1], biases_at)
        common = first, Targets(targets, weights), compiled(self.loss, self.widths[-1])
        if self.is_linear:
            return Linear(*common)
        from .._jit.vectors import gemm_address
        from .mlp import Mlp

        widths = np.array(self.widths)
        weights_at, units_before = np.cumsum([0, *widths[:-1] * widths[1:]]), np.cumsum([0, *widths[1:]])
        return Mlp(*common, widths, weights_at, units_before, not is_sparse(features), gemm_address(features.dtype))

    def scores(self, x: Array, features: Matrix, center: Array) -> Array:
        (weights, bias), *later = self.unpack(x)
        z = features @ weights.T + (bias - weights @ center if is_sparse(features) else bias)
        for weights, bias in later:
            z = np.maximum(z, 0) @ weights.T + bias
        return np.asarray(z)


class Point(Architecture):
    """The location model's parameters are a point among the rows."""

    has_global_G = True

    def __init__(self, size: int) -> None:
        self.size = self.penalised = size

    def initial(self, random: np.random.Generator) -> Array:
        return np.zeros(self.size)

    def bind(self, features: Matrix, center: Array, targets: Array, weights: Array) -> Model:
        from .location import Location
        from .rows import Targets, rows_of

        return Location(rows_of(features, center), Targets(targets, weights))

    def scores(self, x: Array, features: Matrix, center: Array) -> Array:
        raise InputError("the location model has no target to predict; the location is in `coefficients`")


class Squashed(Architecture):
    """A built-in architecture at `bound` tanh(x)."""

    def __init__(self, inner: Architecture, bound: float) -> None:
        self.inner, self.bound = inner, bound
        self.size, self.penalised = inner.size, inner.penalised
        self.is_neural_network = inner.is_neural_network
        self.has_global_G = isinstance(inner, Layers) and inner.is_linear and inner.loss.has_bounds

    def default_l2(self, rows: int) -> float:
        return self.inner.default_l2(rows)

    def initial(self, random: np.random.Generator) -> Array:
        return np.arctanh(np.clip(self.inner.initial(random) / self.bound, -0.9, 0.9))

    def moved_to_columns(self, x: Array, theirs: Array, ours: Array) -> Array:
        return self.inner.moved_to_columns(x, theirs, ours)

    def bind(self, features: Matrix, center: Array, targets: Array, weights: Array) -> Model:
        from .wrappers import Bounded

        return Bounded(self.inner.bind(features, center, targets, weights), self.bound, self.size)

    def scores(self, x: Array, features: Matrix, center: Array) -> Array:
        return self.inner.scores(self.bound * np.tanh(x), features, center)
