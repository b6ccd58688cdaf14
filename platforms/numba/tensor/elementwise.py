"""Elementwise, and each op that it can hold. An op alone is a short chain, so it gives the same bits as when fused."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Table
from nd.call import Call
from nd.ops.tensor.fused import COMPARISONS, FLOAT32_STEPS, FUSIBLE, LAST, Instruction, Step, as_steps
from nd.shapes import Spec

from ..machine import lowers
from ..runtime.loader import compiled
from . import mixed
from .blocks import launch_blocks
from .chains import apply_chain, chain_cost, chain_record
from .launching import declines_dtype, output_of


def launch_chain(table: Table, spec: Spec, steps: Sequence[Instruction], inputs: Sequence[Buffer]) -> Buffer:
    """The result of these steps on inputs that broadcast to `spec`."""
    chain = chain_record(table, spec.dtype, steps, len(inputs))
    return launch_blocks(table, compiled(apply_chain, spec.dtype), chain, spec, inputs, chain_cost(steps))


def launch_steps(table: Table, spec: Spec, *steps: Step) -> Buffer:
    """As `launch_chain`, for steps whose operands are buffers, constants and `LAST`."""

    def as_buffer(operand: Any) -> Any:
        return table.constant(np.asarray(operand, spec.dtype)) if isinstance(operand, float | np.ndarray) else operand

    named = [(name, [*map(as_buffer, operands)]) for name, *operands in steps]
    inputs = list({each: None for _, operands in named for each in operands if isinstance(each, Buffer)})
    instructions = [
        Instruction(name, tuple(inputs.index(each) if isinstance(each, Buffer) else at - 1 for each in operands))
        for at, (name, operands) in enumerate(named, len(inputs))
    ]
    return launch_chain(table, spec, instructions, inputs)


def _declines_chain(call: Call) -> str | None:
    op: Any = call.op
    rare = FLOAT32_STEPS.intersection(step.op for step in op.instructions(len(call.inputs)))
    is_lacking = rare and output_of(call).dtype == np.float64
    return f"it computes {min(rare)} in float32 only" if is_lacking else declines_dtype(call)


@lowers("Elementwise", _declines_chain)
def _lower_chain(table: Table, call: Call, *inputs: Buffer) -> list[Buffer]:
    op: Any = call.op
    return [launch_chain(table, output_of(call), op.instructions(len(inputs)), inputs)]


def _is_on_integers(call: Call) -> bool:
    return call.op.name in mixed.INTEGER_OPS and output_of(call).dtype.kind in "iu"


def _declines_alone(call: Call) -> str | None:
    if _is_on_integers(call):
        return mixed.declines_dtypes(call)
    return declines_dtype(call) or (None if as_steps(call) else "it has no steps for inputs of this number or dtype")


def _lower_alone(table: Table, call: Call, *inputs: Buffer) -> list[Buffer]:
    if _is_on_integers(call):
        return mixed.lower_operation(table, call, *inputs)
    steps = [tuple(inputs[at] if type(at) is int and at != LAST else at for at in step) for step in as_steps(call)]
    return [launch_steps(table, output_of(call), *steps)]


for _name in sorted(FUSIBLE - {*COMPARISONS, "Where", "BatchNormalization"}):
    lowers(_name, _declines_alone)(_lower_alone)
