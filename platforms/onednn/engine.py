"""Running Sweeps on oneDNN, forward and backward."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from nd.constants import Array, derived
from nd.ops.recurrent.recurrence import Sweep
from nd.ops.recurrent.views import Arrays
from nd.platforms.sweeping import Saved

from .constants import Arg
from .handles import Layout, Reorder, Scales
from .library import library, usable_threads
from .operands import Operand, inputs_of, outputs_of, problem_of
from .primitives import MATRICES, Pass, Problem, backward_pass, forward_pass

LAYOUTS_KEPT = 4
"""How many packed layouts a constant matrix keeps. The layout can depend on the length and the batch size."""

LEAST_THREADED_STEP = 2**19
"""The fewest multiply-adds in a step for which threads gain more than their barrier at each step costs."""

_STATES = {Arg.SRC_ITER: Arg.DST_ITER, Arg.SRC_ITER_C: Arg.DST_ITER_C}

Tensors = dict[int, Array]


class Engine:
    """Runs the sweeps of a call on oneDNN, each as a `Layer`."""

    def __init__(self, sweeps: Sequence[Sweep], _dtype: np.dtype[Any]) -> None:
        self.layers = [Layer(sweep) for sweep in sweeps]

    def run(self, arrays: Arrays) -> None:
        for layer in self.layers:
            layer.run(arrays)

    def record(self, arrays: Arrays) -> list["Tape"]:
        return [Tape(layer, arrays) for layer in self.layers]


class Layer:
    """One sweep as a oneDNN layer. It holds no primitive, so that their cache alone bounds how many exist."""

    def __init__(self, sweep: Sweep) -> None:
        self.sweep, self.inputs, self.outputs = sweep, inputs_of(sweep), outputs_of(sweep)
        self._problem = problem_of(sweep)
        _, B, I = sweep.x.shape
        self.is_threaded = B > 1 and B * (I + sweep.h_width) * len(sweep.Wx) * sweep.units >= LEAST_THREADED_STEP
        self.is_empty = 0 in sweep.x.shape[:2]  # oneDNN divides by B, and leaves the last states unwritten at T = 0

    def problem(self, arrays: Arrays) -> Problem:
        """The Problem for this call, including what can change between calls of one shape: threads and int8 scales."""
        sweep, scales = self.sweep, None
        if sweep.coding:
            columns = np.concatenate([view.of(arrays) for view in sweep.weight_scales])
            scales = Scales(sweep.coding.scale, sweep.coding.shift, columns.tobytes())
        return self._problem._replace(threads=usable_threads() if self.is_threaded else 1, scales=scales)

    def run(self, arrays: Arrays) -> None:
        self.store(self.forward(arrays, training=False), arrays)

    def forward(self, arrays: Arrays, training: bool) -> Tensors:
        """Run the forward primitive. Returns its outputs by role and, in training, its workspace."""
        made: Tensors = {} if training else self._h_in_place(arrays)
        made |= {role: np.empty(*operand.form) for role, operand in self.outputs.items() if role not in made}
        if self.is_empty:
            return made | {_STATES[role]: self.inputs[role].gather(arrays) for role in _STATES if role in self.inputs}
        problem = self.problem(arrays)
        with library().threads(problem.threads):
            forward = forward_pass(problem, training)
            if training:
                made[Arg.WORKSPACE] = forward.primitive.layout(Arg.WORKSPACE).allocate()
            forward.primitive.execute(self.load(forward, arrays) | made)
        return made

    def load(self, stage: Pass, arrays: Arrays) -> Tensors:
        return {
            role: _packed(operand, stage.packers[role], arrays) if role in MATRICES else operand.gather(arrays)
            for role, operand in self.inputs.items()
        }

    @np.errstate(all="ignore")  # float16 has a short range
    def store(self, made: Tensors, arrays: Arrays) -> None:
        for role, operand in self.outputs.items():
            for view in operand.blocks[0]:
                target, values = view.of(arrays), made[role].reshape(view.shape)
                if self.sweep.coding and values.dtype != target.dtype:
                    values = self.sweep.coding.decode(values)
                if role == Arg.DST_LAYER and self.sweep.adds_to_h:
                    target += values
                elif not np.may_share_memory(target, values):
                    target[...] = values

    def _h_in_place(self, arrays: Arrays) -> Tensors:
        """The call's own h, if oneDNN can write straight into it."""
        h = None if self.sweep.adds_to_h else self.sweep.h.of(arrays)
        if h is None or not h.flags.c_contiguous or h.dtype != self.outputs[Arg.DST_LAYER].form.dtype:
            return {}
        return {Arg.DST_LAYER: h}


class Tape:
    """A forward pass in training, kept for the backward pass."""

    def __init__(self, layer: Layer, arrays: Arrays) -> None:
        self.layer, self.arrays = layer, arrays
        made = layer.forward(arrays, training=True)
        layer.store(made, arrays)
        self._unused_outputs = [made]

    def overwrite(self, saved: Saved, values: Array) -> None:
        raise NotImplementedError("oneDNN's workspace is opaque")

    def backward(self, gradients: Arrays, cell_gradient: Array | None = None) -> None:
        layer = self.layer
        given = {role.diff: _gradient(operand, gradients) for role, operand in layer.outputs.items()}
        if layer.is_empty:
            found = {role: given[_STATES[role].diff] for role in _STATES if role in layer.inputs}
        else:
            found = self._pull_back(given)
        for role, tensor in found.items():
            layer.inputs[role].add_gradient(tensor, gradients)

    def _pull_back(self, given: Tensors) -> dict[Arg, Array]:
        layer = self.layer
        try:
            made = self._unused_outputs.pop()
        except IndexError:  # a workspace serves one backward pass
            made = layer.forward(self.arrays, training=True)
        problem = layer.problem(self.arrays)
        with library().threads(problem.threads):
            backward = backward_pass(problem)
            # oneDNN adds to the gradients of the weights.
            found = {role: backward.primitive.layout(role.diff).allocate(np.zeros) for role in layer.inputs}
            diffs = {role.diff: buffer for role, buffer in found.items()}
            backward.primitive.execute(layer.load(backward, self.arrays) | made | given | diffs)
            found |= {role: unpack(found[role]) for role, unpack in backward.unpackers.items()}
        return {role: buffer.view(np.float32) for role, buffer in found.items()}


def _gradient(output: Operand, gradients: Arrays) -> Array:
    given = tuple(view for view in output.blocks[0] if view.of(gradients) is not None)
    return attrs.evolve(output, blocks=(given,)).gather(gradients)


def _packed(matrix: Operand, pack: Reorder, arrays: Arrays) -> Array:
    """The matrix in the layout that a primitive chose. A constant keeps it for the next call."""
    sources = matrix.sources(arrays)
    kept: list[tuple[Layout, Array]] = derived(sources, matrix, list) if sources else []
    for layout, packed in tuple(kept):
        if layout.matches(pack.target):
            return packed
    packed = pack(matrix.gather(arrays))
    if not any(np.may_share_memory(packed, source) for source in sources):  # that would keep the constant for ever
        kept[:] = [(pack.target, packed), *kept[: LAYOUTS_KEPT - 1]]
    return packed
