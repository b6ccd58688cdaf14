"""The largest error of the compiled tanh and sigmoid over every float32, against NumPy in float64. Takes minutes."""

import numpy as np

import nd

BLOCK = 2**16
TRUE_FUNCTIONS = {"Tanh": np.tanh, "Sigmoid": lambda x: 1 / (1 + np.exp(-x))}


@np.errstate(all="ignore")
def largest_error(name: str) -> float:
    """NaN if a NaN is lost or made. Elementwise calls the same functions as the recurrent kernels."""
    patterns, largest = np.arange(BLOCK, dtype=np.uint32), 0.0
    for first in range(0, 2**32, BLOCK):
        x = (patterns + np.uint32(first)).view(np.float32)
        got = nd.ops.Elementwise(x, steps=(f"{name} 0",), platform="numba").Y
        error = abs(got - TRUE_FUNCTIONS[name](x.astype(np.float64)))
        largest = np.maximum(largest, error.max(initial=0, where=~(np.isnan(x) & np.isnan(got))))
    return float(largest)


if __name__ == "__main__":
    for name in TRUE_FUNCTIONS:
        print(f"{name}: {largest_error(name):.2e}", flush=True)
