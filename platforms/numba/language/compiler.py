"""From a kernel to LLVM IR, and from that to object code. With a filled cache this is never imported."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import llvmlite
import numpy as np
from llvmlite import binding as llvm
from llvmlite import ir

from .cpu.target import TARGET
from .entry import ENTRY_SYMBOL, KERNEL_SYMBOL, define_entry
from .memory import CACHE_LINE
from .routines import define, parameter_types

_CODE_GENERATION = dict(opt=3)
_OPTIMISATION = dict(speed_level=3, loop_vectorization=False, slp_vectorization=False)

SETTINGS = (llvmlite.__version__, TARGET.triple, TARGET.machine_options, _CODE_GENERATION, _OPTIMISATION)
"""All that the object code depends on, beside the IR."""


def emit_module(function: Callable[..., None], dtype: np.dtype[Any], variant: Mapping[str, Any]) -> str:
    """The IR of a kernel and of its entry from Python. It holds no Python name, and is the same in every process."""
    module = ir.Module(context=ir.Context())
    module.triple = TARGET.triple
    kernel = define(module, KERNEL_SYMBOL, function, dtype, variant)
    define_entry(ENTRY_SYMBOL, kernel, parameter_types(function), dtype)
    # A short loop's speed varies by a fifth with its place in a cache line, so no function may shift the next one's.
    return re.sub(r"(?m)^define .*", rf"\g<0> align {CACHE_LINE}", str(module))


def compile_module(text: str) -> bytes:
    """The object code for some IR."""
    machine, tuning = TARGET.machine(**_CODE_GENERATION), llvm.create_pipeline_tuning_options()
    for name, value in _OPTIMISATION.items():
        setattr(tuning, name, value)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.data_layout = str(machine.target_data)
        module.verify()
        passes = llvm.create_pass_builder(machine, tuning)
        passes.getModulePassManager().run(module, passes)
        return bytes(machine.emit_object(module))
