"""The platform `scan`, which takes log T passes over the whole array in place of T steps."""

import numpy as np

import nd


def declines(op, x):
    if x.dtype not in (np.float32, np.float64):
        return f"its sums would round too often in {x.dtype}"
    return None


@nd.kernel("movingAverage", platform="scan", declines=declines)
def by_doubling(op, x):
    y, reach = (1 - op.decay) * x, 1
    while reach < len(y):
        y[reach:] += op.decay**reach * y[:-reach]
        reach *= 2
    return y
