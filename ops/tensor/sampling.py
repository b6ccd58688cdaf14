"""Ops that draw random numbers."""

import math
from typing import Any

import attrs
import numpy as np

from nd._core.declaration import Example, Op, attributes, op
from nd.call import need_values
from nd.errors import ArgumentError, DTypeError, ShapeError
from nd.shapes import Spec, show_shape

from .rules import ANY, FLOAT, INDEX, DTypes, Outputs, Sizes, need_rank


@attributes
class Sampling(Op):
    """Calls with the same `seed` and `stream` continue one reproducible sequence, which only the seed determines."""

    seed: float | None = None
    stream: int = 0
    random = True


def _output(allowed: DTypes, dtype: np.dtype[Any], shape: Sizes) -> Outputs:
    if not allowed.admits(dtype):
        raise DTypeError(f"dtype is {dtype}, expected {allowed.words}")
    return {"output": Spec(dtype, shape)}


@attributes
class Normal(Sampling):
    """A draw from the normal distribution, whose standard deviation is `scale`."""

    mean: float = 0.0
    scale: float = 1.0


@attributes
class Uniform(Sampling):
    """A draw from the uniform distribution."""

    low: float = 0.0
    high: float = 1.0

    def __attrs_post_init__(self) -> None:
        if not -math.inf < self.low <= self.high < math.inf:
            raise ArgumentError(f"low is {self.low} and high is {self.high}, expected finite numbers in order")


@op("RandomNormal")
class RandomNormal(Normal):
    """Samples of the normal distribution, whose standard deviation is `scale`. See `nd.seed` on seeds."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any] = np.dtype(np.float32)
    examples = (Example(shape=(2, 3), mean=1.0, scale=0.5),)

    def infer(self) -> Outputs:
        return _output(FLOAT, self.dtype, self.shape)


@op("RandomUniform")
class RandomUniform(Uniform):
    """Samples of the uniform distribution from `low` up to but without `high`. See `nd.seed` on seeds."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any] = np.dtype(np.float32)
    examples = (Example(shape=(2, 3), low=-1.0),)

    def infer(self) -> Outputs:
        return _output(FLOAT, self.dtype, self.shape)


@op("RandomNormalLike")
class RandomNormalLike(Normal):
    """RandomNormal in the shape of the input, and by default in its dtype."""

    dtype: np.dtype[Any] | None = None
    examples = (Example((2, 3)),)

    def infer(self, input: Spec) -> Outputs:
        return _output(FLOAT, input.dtype if self.dtype is None else self.dtype, input.shape)


@op("RandomUniformLike")
class RandomUniformLike(Uniform):
    """RandomUniform in the shape of the input, and by default in its dtype."""

    dtype: np.dtype[Any] | None = None
    examples = (Example((2, 3)),)

    def infer(self, input: Spec) -> Outputs:
        return _output(FLOAT, input.dtype if self.dtype is None else self.dtype, input.shape)


@op("Bernoulli")
class Bernoulli(Sampling):
    """1 with the probability that the input gives, and otherwise 0. See `nd.seed` on seeds."""

    dtype: np.dtype[Any] | None = None
    examples = (Example([[0.0, 0.3, 1.0], [0.5, 0.9, 0.1]]),)

    def infer(self, input: Spec) -> Outputs:
        own = FLOAT.shared(input=input)
        return _output(ANY, own if self.dtype is None else self.dtype, input.shape)


@op("Multinomial")
class Multinomial(Sampling):
    """`sample_size` classes for each row of (batch, classes), drawn with the probabilities softmax(input).

    See `nd.seed` on seeds.
    """

    dtype: np.dtype[Any] = np.dtype(np.int32)
    sample_size: int = attrs.field(default=1, validator=attrs.validators.ge(1))
    examples = (Example((2, 5), sample_size=3),)

    def infer(self, input: Spec) -> Outputs:
        FLOAT.shared(input=input)
        need_rank("input", input, 2, 2)
        if input.shape[1] == 0:
            raise ShapeError(f"input has shape {show_shape(input.shape)}, expected at least one class on axis 1")
        return _output(INDEX, self.dtype, (input.shape[0], self.sample_size))

    def check_values(self, *inputs: Any) -> None:
        largest = inputs[0].astype(np.float64).max(axis=1)
        need_values("the row maximum of input", largest, np.isfinite(largest), "a finite number")
