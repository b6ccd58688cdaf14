"""A Sweep in oneDNN's terms: which primitive computes it, and which Views make up each of its tensors."""

import math
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

from nd.constants import Array
from nd.ops.recurrent.activations import Activation, Function
from nd.ops.recurrent.cells import Gru, Lstm, Rnn
from nd.ops.recurrent.recurrence import Order, Sweep
from nd.ops.recurrent.views import ABSENT, Arrays, Gates, View

from .constants import Arg, Eltwise, Unidirectional
from .handles import Form
from .primitives import Problem

_GRU_GATES = [Gru.gates.index(gate) for gate in "urn"]


@attrs.frozen(cache_hash=True)
class Operand:
    """One of oneDNN's tensors. It has a block for each gate, or only one, and a block is the sum of some Views."""

    form: Form
    blocks: tuple[tuple[View, ...], ...]
    offsets: tuple[float, ...]
    """The constant that is added to each block, such as the forget bias."""

    def sources(self, arrays: Arrays) -> list[Any]:
        return [arrays[source] for source in sorted({view.source or 0 for block in self.blocks for view in block})]

    def gather(self, arrays: Arrays) -> Array:
        """The dense tensor. It is the caller's own array if that is already contiguous and of the right dtype."""
        if len(self.blocks) == len(self.blocks[0]) == 1 and not any(self.offsets):
            return np.require(self.blocks[0][0].of(arrays), self.form.dtype, ("C", "A"))
        return self._summed(arrays)

    @np.errstate(all="ignore")
    def _summed(self, arrays: Arrays) -> Array:
        tensor = np.empty(self.form.sizes, self.form.dtype)
        for part, views, offset in zip(self._parts(tensor), self.blocks, self.offsets, strict=True):
            part[...] = views[0].of(arrays) if views else offset
            for view in views[1:]:
                part += view.of(arrays)
            if views and offset:
                part += offset
        return tensor

    @np.errstate(all="ignore")
    def add_gradient(self, tensor: Array, gradients: Arrays) -> None:
        for part, views in zip(self._parts(tensor), self.blocks, strict=True):
            for view in views:
                view.of(gradients)[...] += part.reshape(view.shape)

    def _parts(self, tensor: Array) -> Iterable[Array]:
        rows = math.prod(self.form.sizes[:-1]) // len(self.blocks)
        return tensor.reshape(rows, len(self.blocks), self.form.sizes[-1]).swapaxes(0, 1)


def eltwise(activation: Activation) -> tuple[Eltwise, float] | None:
    """oneDNN's code and α for a plain RNN's activation, or None if oneDNN lacks it."""
    return {
        Function.TANH: (Eltwise.TANH, 0.0),
        Function.SIGMOID: (Eltwise.LOGISTIC, 0.0),
        Function.LEAKY_RELU: (Eltwise.RELU, activation.alpha),
        Function.IDENTITY: (Eltwise.RELU, 1.0),
    }.get(activation.function)


def inputs_of(sweep: Sweep) -> dict[Arg, Operand]:
    """oneDNN's input tensors for a sweep, by role.

    The states and the bias are always there: without them oneDNN refuses, or gives a wrong gradient.
    """
    (T, B, I), H, P, cell = sweep.x.shape, sweep.units, sweep.h_width, sweep.cell
    data, weight = ("uint8", "int8") if sweep.coding else ("float32", "float32")
    order = _GRU_GATES if isinstance(cell, Gru) else range(len(cell.gates))

    def by_gate(*summands: Gates) -> list[Iterable[View]]:
        return [[gates[gate] if gates else ABSENT for gates in summands] for gate in order]

    biases = by_gate(sweep.b, sweep.br)
    if isinstance(cell, Gru) and cell.reset_after:  # the candidate's br sits inside the reset, as a fourth bias
        biases[-1:] = [[view] for view in biases[-1]]
    forget_bias = (0.0, cell.forget_bias, 0.0, 0.0) if isinstance(cell, Lstm) else ()
    absent_h0 = (sweep.coding.shift,) if sweep.coding and not sweep.h0 else ()
    inputs = {
        Arg.SRC_LAYER: _operand(Form((T, B, I), data), [[sweep.x]]),
        Arg.SRC_ITER: _operand(Form((1, 1, B, P), data), [[sweep.h0]], absent_h0),
        Arg.WEIGHTS_LAYER: _operand(Form((1, 1, I, len(order), H), weight), by_gate(sweep.Wx)),
        Arg.WEIGHTS_ITER: _operand(Form((1, 1, P, len(order), H), weight), by_gate(sweep.Wr)),
        Arg.BIAS: _operand(Form((1, 1, len(biases), H)), biases, forget_bias),
    }
    if isinstance(cell, Lstm):
        inputs[Arg.SRC_ITER_C] = _operand(Form((1, 1, B, H)), [[sweep.c0]])
    if any(sweep.peepholes):
        inputs[Arg.WEIGHTS_PEEPHOLE] = _operand(Form((1, 1, 3, H)), [[view] for view in sweep.peepholes])
    if sweep.projection:
        inputs[Arg.WEIGHTS_PROJECTION] = _operand(Form((1, 1, H, P)), [[sweep.projection]])
    return inputs


def outputs_of(sweep: Sweep) -> dict[Arg, Operand]:
    """oneDNN's output tensors for a sweep, by role. It makes them all, whichever were asked for."""
    (T, B, _), H, P = sweep.x.shape, sweep.units, sweep.h_width
    data = "uint8" if sweep.coding else "float32"
    outputs = {
        Arg.DST_LAYER: _operand(Form((T, B, P), data), [[sweep.h]]),
        Arg.DST_ITER: _operand(Form((1, 1, B, P), data), [[sweep.h_last]]),
    }
    if isinstance(sweep.cell, Lstm):
        outputs[Arg.DST_ITER_C] = _operand(Form((1, 1, B, H)), [[sweep.c_last, sweep.c[0] if T == 1 else ABSENT]])
    return outputs


def problem_of(sweep: Sweep) -> Problem:
    """The Problem that describes a sweep's primitive.

    It always has one direction: oneDNN would run two in turn anyway, and its int8 sum of them is wrong.
    """
    cell = sweep.cell
    if isinstance(cell, Gru):
        name = "lbr_gru" if cell.reset_after else "gru"
    else:
        name = "lstm" if isinstance(cell, Lstm) else "vanilla_rnn"
    return Problem(
        name,
        eltwise(cell.candidate) if isinstance(cell, Rnn) else None,
        Unidirectional.LEFT2RIGHT if sweep.order is Order.FORWARD else Unidirectional.RIGHT2LEFT,
        tuple((role, operand.form) for role, operand in (inputs_of(sweep) | outputs_of(sweep)).items()),
    )


def _operand(form: Form, blocks: Iterable[Iterable[View]], offsets: tuple[float, ...] = ()) -> Operand:
    present = tuple(tuple(filter(None, views)) for views in blocks)
    return Operand(form, present, offsets or (0,) * len(present))
