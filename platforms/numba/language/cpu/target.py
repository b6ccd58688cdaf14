"""The CPU that kernels are compiled for, and the vector width that suits it."""

import ctypes
import os
import re
import sys
from typing import Any

import attrs
import numpy as np
from llvmlite import binding as llvm

from nd.errors import ArgumentError

_AT_HWCAP, _HWCAP_ASIMDDP = 16, 1 << 20  # where Linux says that an Arm CPU has dot products


@attrs.frozen
class Target:
    triple: str
    cpu: str
    features: str
    """The instruction sets that are on and off, as LLVM lists them: "+avx2,-avx512f"."""
    vector_bytes: int

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86")

    @property
    def is_arm(self) -> bool:
        """Whether it is 64-bit Arm."""
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def masks_memory(self) -> bool:
        """Whether there are masked loads and stores. Without them LLVM makes a branch for each lane."""
        return self.has("avx")

    @property
    def registers(self) -> int:
        """How many vectors fit in registers."""
        return 16 if self.is_x86 and self.vector_bytes < 64 else 32

    @property
    def converts_float16(self) -> bool:
        """Whether there are instructions for that. Without them LLVM calls a library, which may be absent."""
        return self.has("f16c") or not self.is_x86

    @property
    def machine_options(self) -> dict[str, Any]:
        """The arguments of llvmlite's `create_target_machine`, for code that is linked into a running process."""
        relocation = "static" if self.is_x86 else "pic" if self.triple.startswith("powerpc") else "default"
        # LLVM would split vpdpwssd in two, to shorten a wait that a tile's many sums already hide.
        features = self.features + (",+fast-dpwssd" if self.has("avx512vnni") or self.has("avxvnni") else "")
        return dict(cpu=self.cpu, features=features, reloc=relocation, codemodel="jitdefault", jit=True)

    def machine(self, **options: Any) -> Any:
        """A new LLVM target machine."""
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        return llvm.Target.from_triple(self.triple).create_target_machine(**self.machine_options, **options)

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    def lanes(self, dtype: np.dtype[Any]) -> int:
        return self.vector_bytes // dtype.itemsize

    def padded(self, count: int, dtype: np.dtype[Any]) -> int:
        """`count` elements, rounded up to whole vectors."""
        return count + -count % self.lanes(dtype)


def _detect() -> Target:
    """This CPU, or the one that numba's environment variables name."""
    named = os.environ.get("NUMBA_CPU_NAME")
    cpu = named or llvm.get_host_cpu_name()
    features = os.environ.get("NUMBA_CPU_FEATURES", "" if named == "generic" else _host_features())
    if os.environ.get("NUMBA_ENABLE_AVX") == "0":
        features = features.replace("+avx", "-avx").replace("+f16c", "-f16c").replace("+fma", "-fma")
    if "+amx-tile" in features and not _may_use_tiles():
        features = features.replace("+amx", "-amx")
    target = Target(llvm.get_process_triple(), cpu, features, vector_bytes=0)
    # Any width runs anywhere, since LLVM splits a vector that the CPU lacks.
    lanes = os.environ.get("ND_LANES") or ("16" if target.has("avx512f") else "8" if target.has("avx") else "4")
    if lanes not in ("4", "8", "16"):
        raise ArgumentError(f"ND_LANES is {lanes!r}, expected 4, 8 or 16")
    return attrs.evolve(target, vector_bytes=4 * int(lanes))


def _host_features() -> str:
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot list them on every system
        features = llvm.FeatureMap()
    if re.match("aarch64.*linux", llvm.get_process_triple()):  # there its list leaves this one out
        features["dotprod"] = bool(ctypes.CDLL(None).getauxval(_AT_HWCAP) & _HWCAP_ASIMDDP)
    return str(features.flatten())


def _may_use_tiles() -> bool:
    """Linux lets a process use AMX's tile registers once it has asked for them."""
    arch_prctl, request_permission, tile_data = 158, 0x1023, 18
    return sys.platform == "linux" and not ctypes.CDLL(None).syscall(arch_prctl, request_permission, tile_data)


TARGET = _detect()
