"""The op, with the generic kernel and gradient that every other platform answers to."""

import numpy as np
from attrs import field
from attrs.validators import ge, le

import nd


@nd.op("movingAverage")
class MovingAverage:
    """An exponential moving average over time, from zero: y[t] = decay * y[t-1] + (1 - decay) * x[t]."""

    decay: float = field(default=0.9, validator=[ge(0), le(1)])

    def signature(self, T, C):
        return dict(x=nd.Float[T, C]), dict(y=nd.Float[T, C])


@nd.kernel("movingAverage", platform="generic")
def step_by_step(op, x):
    y, average = np.empty(x.shape, x.dtype), 0.0
    for t, row in enumerate(x.astype(np.float64)):
        y[t] = average = op.decay * average + (1 - op.decay) * row
    return y


@nd.gradient("movingAverage", platform="generic")
def with_gradient(op, x):
    """The gradient is the same average, taken from the end."""
    return step_by_step(op, x), lambda dy: step_by_step(op, dy[::-1])[::-1]
