"""Which modules supply ops and platforms, ours and other packages', and loading each on first need."""

import functools
import importlib
import sys
import time
from collections.abc import Collection, Iterator, Mapping

from nd.errors import ArgumentError, suggest

IMPORT_TIME = time.time()
"""When nd was imported. A source file that has changed since may differ from the code that runs."""

DEFAULT_PLATFORMS = ("numba", "onednn", "generic")
"""The built-in platforms in their order of preference, which never depends on sizes."""

COMPILED_PLATFORM = "numba"
"""The one whose kernels write launches into a plan."""

_RECURRENT = ("layers", "lstm", "gru", "rnn", "sru", "units", "quantized", "dynamic", "gradients")
_COMMON = ("layout", "slicing", "sources", "binary", "unary", "indexing", "matrices", "windows", "fused", "reductions")
_RARER = ("normalization", "einsum", "resizing", "quantization", "sampling", "spectra")
ONNX_OPS = tuple(f"nd.ops.tensor.{module}" for module in (*_COMMON, *_RARER))
OP_FAMILIES = (*(f"nd.ops.recurrent.{module}" for module in _RECURRENT), *ONNX_OPS, "nd.ops.libnd4j")
"""The modules that declare the built-in ops. A lookup imports them in turn until it finds its op."""

declared_platforms: dict[str, None] = dict.fromkeys(DEFAULT_PLATFORMS)
"""Platforms that exist without an entry point: ours, and any that a kernel has named."""

_import = functools.cache(importlib.import_module)
_kernel_modules: dict[str, Mapping[str, Collection[str]]] = {}


@functools.cache
def entry_points(group: str) -> dict[str, str]:
    """The module behind each entry point of `nd.ops` or `nd.platforms`."""
    from importlib import metadata  # slow to import, and most programs never need it

    return {entry.name: entry.value.partition(":")[0] for entry in metadata.entry_points(group=group)}


@functools.cache
def load(module: str) -> str | None:
    """Import a module that registers ops or kernels. Returns why that failed, or None."""
    try:
        importlib.import_module(module)
    except Exception as error:  # one broken plugin must not take the others down
        return f"{module} failed to load: {type(error).__name__}: {error}"
    return None


def same_package(first: str, second: str) -> bool:
    """Whether two modules have the same top-level package."""
    return first.partition(".")[0] == second.partition(".")[0]


def supplies(group: str, module: str) -> bool:
    """Whether this module belongs to a package that has an entry point in the group."""
    return any(same_package(module, entry) for entry in entry_points(group).values())


def platform_names() -> Iterator[str]:
    """Every platform, ours first."""
    yield from DEFAULT_PLATFORMS
    outside = declared_platforms | entry_points("nd.platforms")
    yield from (name for name in outside if name not in DEFAULT_PLATFORMS)


def load_platform(name: str) -> str | None:
    """Have a platform register its kernels. Returns why it could not, or None."""
    module = f"nd.platforms.{name}" if name in DEFAULT_PLATFORMS else entry_points("nd.platforms").get(name)
    return load(module) if module else None


def supply_kernels(platform: str, modules: Mapping[str, Collection[str]]) -> None:
    """List each module of one of our platforms that registers kernels, with the modules of `nd.ops` that it serves.

    It is imported when a kernel is first sought for an op of those. An op of any other module imports them all.
    """
    _kernel_modules[platform] = modules


def load_kernels(platform: str, declared: type | None = None) -> None:
    """Have a loaded platform register what it has for this op, or for every op."""
    if platform in _kernel_modules:
        for module in kernel_modules(platform, declared):
            _import(module)


@functools.lru_cache(maxsize=1024)
def kernel_modules(platform: str, declared: type | None) -> list[str]:
    """An op goes by the module of its class, or if that is a user's, by that of its nearest base among nd's."""
    modules = _kernel_modules[platform]
    homes = (
        [base.__module__ for base in declared.__mro__ if base.__module__.startswith("nd.ops.")] if declared else [""]
    )
    serving = [name for home in homes[:1] for name, served in modules.items() if home.removeprefix("nd.ops.") in served]
    return [f"nd.platforms.{platform}.{name}" for name in serving or (modules if homes else ())]


def load_built_in_platform(name: str) -> None:
    """Load the platform if it is one of ours, with all its kernels, so that they are in place to be shadowed."""
    if name in DEFAULT_PLATFORMS and f"nd.platforms.{name}" not in sys.modules:
        load_platform(name)
    load_kernels(name)


def require_platform(name: object, argument: str = "platform") -> None:
    if not isinstance(name, str) or name not in platform_names():
        known = list(platform_names())
        raise ArgumentError(f"{argument} is {name!r}, expected one of {', '.join(known)}{suggest(name, known)}")
