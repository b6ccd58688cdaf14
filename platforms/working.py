"""The dtype that kernels compute in."""

from typing import Any

import numpy as np

from nd.shapes import is_float


def working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """float16 and bfloat16 are computed in float32."""
    return np.dtype(np.float32) if is_float(dtype) and dtype.itemsize == 2 else dtype
