"""The base of the backward ops, which derive their attributes, shapes and sweeps from their forward op's."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, TypeAlias

import attrs

from nd import shapes
from nd._core.declaration import Op, Ranks, Signature, attribute_fields, patterns
from nd.call import Call
from nd.shapes import Float, Pattern

from .recurrence import RecurrentOp, Sweep
from .views import View

Saved: TypeAlias = Literal["c", "squashed"] | int
"""A value that the forward pass saves for each step. A number stands for that gate, after its activation."""


class BackwardOp(Op):
    """The gradient of the recurrent op `of`, as an op. Platforms register for this class.

    It takes the forward op's inputs, and a gradient `gY` for each output Y in `takes`. It returns a gradient `dX` for
    each input X that is present. A subclass says where its own contract departs from that.
    """

    of: ClassVar[type[RecurrentOp]]

    takes: ClassVar[tuple[str, ...]]
    """The forward outputs whose gradients are inputs."""

    cell_gradient: ClassVar[str | None] = None
    """The output, if any, that is the whole gradient of the c of a single step."""

    shared_by_examples: ClassVar[tuple[str, ...]] = ()
    """For an op that returns a weight gradient for each example: its inputs and outputs without a batch axis."""

    def __init_subclass__(cls) -> None:
        if "of" not in vars(cls):
            return
        for name, field in _trainable_fields(cls.of).items():
            cls.__annotations__[name] = field.type
            setattr(cls, name, attrs.field(default=field.default, converter=field.converter))
        if "convention" not in vars(cls):
            cls.convention = cls.of.convention

    def __attrs_post_init__(self) -> None:
        _ = self.forward  # which checks the attributes

    @functools.cached_property
    def forward(self) -> RecurrentOp:
        return self.of(**{name: getattr(self, name) for name in _trainable_fields(self.of)})

    def signature(self, given: Ranks) -> Signature:
        inputs, outputs = self.forward_patterns(given)
        gradients = {
            gradient: Float[inputs[name].shape_of_rank(given.get(name, -1)) or inputs[name].shapes[0]]
            for gradient, name in self.returns().items()
            if name in given or not inputs[name].optional
        }
        return self.arrange(inputs, outputs, given), gradients

    def forward_patterns(self, given: Ranks) -> Signature:
        """Those of the forward op, less the inputs that only `nd.vjp` takes."""
        inputs, outputs = patterns(self.forward, given)
        added = getattr(self.forward, "added_inputs", ())
        return {name: pattern for name, pattern in inputs.items() if name not in added}, outputs

    def arrange(self, inputs: dict[str, Pattern], outputs: dict[str, Pattern], given: Ranks) -> dict[str, Pattern]:
        """This op's inputs, from the inputs and outputs of the forward op."""
        return inputs | {f"g{name}": outputs[name] for name in self.takes}

    def returns(self) -> dict[str, str]:
        """The forward input that each output is the gradient of."""
        return {f"d{name}": name for name in self.forward_patterns({})[0]}

    def sweeps(self, given: Mapping[str, View], made: Mapping[str, View]) -> Sequence[Sweep]:
        """The forward pass, over this op's inputs and the outputs in `takes`."""
        return self.forward.sweeps(given, made)

    def handed(self, inputs: Mapping[str, Any]) -> dict[Saved, Any]:
        """Values of the forward pass, [T, B, H] each, that the caller supplies. They replace the recomputed ones.

        If c is among them and `squashed` is not, that is tanh(c).
        """
        return {}


def _trainable_fields(forward: type[RecurrentOp]) -> dict[str, attrs.Attribute[Any]]:
    """The attributes that a backward op shares with its forward op: all but `weight_precision`."""
    return {name: field for name, field in attribute_fields(forward).items() if name != "weight_precision"}


def forward_call(call: Call) -> Call:
    """The forward pass inside a concrete call of a BackwardOp, as a call that `sweeps_of` can read.

    It has the same inputs in the same places, less those that only the backward pass reads, and makes the outputs whose
    gradients are given. An absent input whose gradient is to be returned is present here, and stands for zeros.
    """
    op: Any = call.op
    given = {name: spec for name, spec in zip(call.input_names, call.inputs, strict=True) if spec}
    ranks = {name: spec.ndim for name, spec in given.items()}
    (wanted, _), (reads, makes) = patterns(op, ranks), patterns(op.forward, ranks)
    solution = shapes.solve(wanted, given)
    present = {name: call.outputs[gradient] for gradient, name in op.returns().items() if gradient in call.outputs}
    inputs = tuple((present | given).get(name) if name in reads else None for name in call.input_names)
    outputs = {name: solution.spec(wanted[f"g{name}"]) for name in op.takes if f"g{name}" in given}
    return Call(op, inputs, outputs, (*makes, *op.takes))
