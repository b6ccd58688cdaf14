"""oneDNN's recurrent primitives, in a bounded cache."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

from .constants import Arg, Eltwise, Propagation, Unidirectional
from .handles import Form, Layout, Primitive, Reorder, Scales, attributes
from .library import library

CACHED_PRIMITIVES = 64
"""How many forward primitives are kept, and as many backward. Every new length or batch size needs a new one."""

MATRICES = (Arg.WEIGHTS_LAYER, Arg.WEIGHTS_ITER, Arg.WEIGHTS_PROJECTION)
"""The weight matrices, whose layout a primitive chooses. Every other tensor is dense."""

_LSTM_PARAMETERS = (
    Arg.SRC_LAYER,
    Arg.SRC_ITER,
    Arg.SRC_ITER_C,
    Arg.WEIGHTS_LAYER,
    Arg.WEIGHTS_ITER,
    Arg.WEIGHTS_PEEPHOLE,
    Arg.WEIGHTS_PROJECTION,
    Arg.BIAS,
    Arg.DST_LAYER,
    Arg.DST_ITER,
    Arg.DST_ITER_C,
)
_LSTM_ONLY = (Arg.SRC_ITER_C, Arg.WEIGHTS_PEEPHOLE, Arg.WEIGHTS_PROJECTION, Arg.DST_ITER_C)


class Problem(NamedTuple):
    """Everything that determines a primitive, and so the key of their cache."""

    cell: str  # as in the names of oneDNN's functions
    activation: tuple[Eltwise, float] | None  # with its α, for a plain RNN
    direction: Unidirectional
    forms: tuple[tuple[Arg, Form], ...]
    threads: int = 1  # before 3.8 a primitive keeps the count that it was made under
    scales: Scales | None = None


class Pass:
    """A primitive, and the reorders between dense matrices and the layouts that it chose."""

    def __init__(self, problem: Problem, propagation: Propagation, forward: Primitive | None = None) -> None:
        forms = dict(problem.forms)
        tensors = [
            (forms[role].unspecified() if role in MATRICES else forms[role].dense()) if role in forms else None
            for role in _LSTM_PARAMETERS
            if problem.cell == "lstm" or role not in _LSTM_ONLY
        ]
        function: Iterable[Any] = problem.activation[:1] if problem.activation else ()
        parameters = (problem.activation[1], 0.0) if problem.activation else ()
        self.primitive = Primitive(
            f"{problem.cell}_{'backward' if forward else 'forward'}",
            library().engine,
            propagation,
            *function,
            problem.direction,
            *tensors,
            *(tensors if forward else ()),  # a gradient has the form of its tensor
            0,  # flags
            *parameters,
            *([forward.descriptor] if forward else ()),
            attributes(problem.scales),
        )
        dense: dict[Arg, Layout] = {role: forms[role].dense() for role in MATRICES if role in forms}
        chosen = self.primitive.layout
        self.packers = {role: Reorder(layout, chosen(role), problem.scales) for role, layout in dense.items()}
        self.unpackers = {role: Reorder(chosen(role.diff), layout) for role, layout in dense.items() if forward}


@functools.lru_cache(CACHED_PRIMITIVES)
def forward_pass(problem: Problem, training: bool) -> Pass:
    return Pass(problem, Propagation.FORWARD_TRAINING if training else Propagation.FORWARD_INFERENCE)


@functools.lru_cache(CACHED_PRIMITIVES)
def backward_pass(problem: Problem) -> Pass:
    return Pass(problem, Propagation.BACKWARD, forward_pass(problem, True).primitive)
