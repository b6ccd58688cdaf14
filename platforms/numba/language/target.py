"""The CPU that numba compiles for, and the vector width that suits it."""

import os
from typing import Any

import attrs
import numpy as np
from numba.core.codegen import JITCPUCodegen

from nd.errors import ArgumentError

CODEGEN = JITCPUCodegen("nd")


@attrs.frozen
class Target:
    is_x86: bool
    features: frozenset[str]
    vector_bytes: int
    registers: int
    """How many vectors fit in registers."""

    def lanes(self, dtype: np.dtype[Any]) -> int:
        return self.vector_bytes // dtype.itemsize

    def padded(self, count: int, dtype: np.dtype[Any]) -> int:
        """`count` elements, rounded up to whole vectors."""
        return count + -count % self.lanes(dtype)


def _detect() -> Target:
    triple, _, listed = CODEGEN.magic_tuple()
    features = frozenset(feature[1:] for feature in listed.split(",") if feature.startswith("+"))
    is_x86 = triple.startswith("x86")
    native = 16 if "avx512f" in features else 8 if "avx" in features else 4
    lanes = os.environ.get("ND_LANES") or str(native)
    if lanes not in ("4", "8", "16"):
        raise ArgumentError(f"ND_LANES is {lanes!r}, expected 4, 8 or 16")
    # Any width runs anywhere, since LLVM splits a vector that the CPU lacks.
    return Target(is_x86, features, 4 * int(lanes), registers=16 if is_x86 and lanes != "16" else 32)


TARGET = _detect()
