"""Compiling every kernel ahead of its first use."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nd._core.compilers import compiling_ahead

from . import machine
from .matmul.dynamic import dynamic_product
from .matmul.indirect import Lanes, multiply_windows
from .matmul.kernel import Form, product
from .matmul.low_precision import FORMS
from .matmul.packing import pack, pack_stack
from .recurrent.kernels.adding import add_matrix
from .recurrent.kernels.driver import sweep
from .recurrent.kernels.sweeps import run_sweeps
from .recurrent.kernels.transfer import move_rows
from .recurrent.variants import built_in_programs
from .runtime import loader
from .runtime.loader import compiled
from .runtime.thread_pool import ANY_DTYPE, run_caller, run_worker
from .tensor.blocks import walk_blocks
from .tensor.byte_windows import convolve_bytes
from .tensor.chains import apply_chain
from .tensor.filter_gradient import sum_windows
from .tensor.folding import fold_axis
from .tensor.indexing import add_rows, index_offsets
from .tensor.mixed import apply_mixed
from .tensor.pooling import pool_windows, unpool_windows
from .tensor.quantizing import convert_codes, find_range
from .tensor.reductions import find_in_rows
from .tensor.resizing import resize_axis
from .tensor.softmax import softmax_rows
from .tensor.stacks import multiply_stacks
from .tensor.windows import convolve
from .tensor.winograd import convolve_tiles
from .tensor.winograd_rows import convolve_rows


def warmup(progress: Callable[[str], object] = lambda name: None) -> None:
    """Fill the disk cache, on every core. `progress` gets the name of each kernel in turn."""
    with compiling_ahead():
        for function, dtype, variant in (kernels := list(_every_kernel())):
            loader.request(function, dtype, **variant)
        for function, dtype, variant in kernels:
            progress(loader.label(function, dtype, variant))
            compiled(function, dtype, **variant).check_kept()


def _every_kernel() -> Iterator[tuple[Callable[..., None], np.dtype[Any], dict[str, Any]]]:
    yield from ((function, ANY_DTYPE, {}) for function in (run_caller, run_worker, run_sweeps, *machine.ROUTINES))
    yield from ((function, ANY_DTYPE, {}) for function in (walk_blocks, index_offsets))
    yield convolve_tiles, np.dtype(np.float32), {}
    for function in (convert_codes, convolve_bytes, dynamic_product, find_range, resize_axis):
        yield function, np.dtype(np.float32), {}
    yield convolve_rows, np.dtype(np.float32), {}
    for dtype in map(np.dtype, ("float32", "float64")):
        yield from ((function, dtype, {}) for function in (pack, pack_stack, convolve, apply_chain, softmax_rows))
        yield multiply_stacks, dtype, {}
        yield from ((multiply_windows, dtype, {"lanes": lanes}) for lanes in Lanes)
        yield from ((function, dtype, {}) for function in (apply_mixed, fold_axis, find_in_rows, pool_windows))
        yield from ((function, dtype, {}) for function in (add_rows, sum_windows, unpool_windows))
        for form in Form:
            if dtype == np.float32 or form not in FORMS.values():
                yield product, dtype, {"form": form}
        yield from ((function, dtype, {}) for function in (move_rows, add_matrix))
        yield from ((sweep, dtype, {"program": program}) for program in built_in_programs(dtype))
