"""The bases of the `_bp` and `_grad` ops, whose attributes, shapes and definitions follow from the forward op."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from inspect import Parameter, Signature
from typing import Any, ClassVar

import attrs

from nd._core.declaration import Op, attribute_fields, input_names, inputs_of
from nd.errors import ArgumentError
from nd.ops.tensor.rules import FLOAT, NUMBER, Outputs, need_shape
from nd.ops.tensor.terms import F, Term, pull_back
from nd.shapes import Spec, is_float

from .rules import cast, is_single, reshaped, scalar, specs, vector


class Derived(Op):
    """An op with the attributes and the convention of the op `of`. As a subclass it would get that op's kernels."""

    of: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        if "of" in vars(cls):
            for name, field in attribute_fields(cls.of).items():
                cls.__annotations__[name] = field.type
                setattr(cls, name, attrs.field(default=field.default, converter=field.converter))
            cls.convention, cls.shape_giving = vars(cls).get("convention", cls.of.convention), cls.of.shape_giving

    def __attrs_post_init__(self) -> None:
        _ = self.forward  # which checks the attributes

    @functools.cached_property
    def forward(self) -> Any:
        return self.of(**{name: getattr(self, name) for name in attribute_fields(self.of)})


class Backward(Derived):
    """The gradient of the op `of`, as an op.

    It takes that op's inputs and arguments, and gY, the gradient of its output. It returns the gradient of sum(gY * Y)
    for each float input, in that input's shape. A gY of one element fills the shape of Y.
    """

    takes: ClassVar[tuple[str, ...]] = ()
    """The names of the inputs, where they are not the forward op's and then gY."""

    settings: ClassVar[tuple[str, ...]] = ()
    """Float inputs that get no gradient, besides those that give shapes."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "of" in vars(cls) and not inputs_of(cls.of)[-1].variadic:
            cls.takes = cls.takes or (*input_names(cls.of), "gY")
            optional = {entry.name for entry in inputs_of(cls.of) if entry.optional}
            cls.infer = _with_inputs(cls.infer, cls.takes, optional)  # type: ignore[method-assign]

    def infer(self, *inputs: Spec) -> Outputs:
        primals, gY = self.separate(inputs)
        (y,) = self.forward.infer(*primals.values()).values()
        FLOAT.shared(**{next((name for name, x in primals.items() if x and x.dtype == y.dtype), "Y"): y})
        if gY is None:
            raise ArgumentError("the input gY is missing")
        NUMBER.shared(gY=gY)
        if not is_single(gY.shape):
            self.check_gradient(gY, y)
        return {self.gradient_name(name): Spec(primals[name].dtype, primals[name].shape) for name in self._wrt(primals)}

    def define(self, *inputs: Term) -> Any:
        primals, gY = self.separate(inputs)
        (y,) = self.forward.infer(*specs(*primals.values())).values()
        wanted = self._wrt(primals)
        gY = F.Expand(scalar(gY, y.dtype), vector(y.shape)) if is_single(gY.shape) else cast(gY, y.dtype)

        def function(*values: Term) -> Term:
            return self.differentiated(*(primals | dict(zip(wanted, values, strict=True))).values())

        return pull_back(function, [primals[name] for name in wanted], [reshaped(gY, y.shape)])

    def differentiated(self, *inputs: Term) -> Term:
        """The function whose gradient this is. It differs from the forward op where libnd4j has its own convention."""
        return self.forward.define(*inputs)

    def separate(self, inputs: Sequence[Any]) -> tuple[dict[str, Any], Any]:
        """The forward op's inputs by name, and gY."""
        given = dict(zip(self.takes, inputs, strict=False))
        return {name: given.get(name) for name in input_names(self.of)}, given.get("gY")

    def check_gradient(self, gY: Spec, y: Spec) -> None:
        need_shape("gY", gY, y.shape, f"that of the output of {self.of.name}")

    def gradient_name(self, name: str) -> str:
        return f"d{name}"

    def _wrt(self, primals: dict[str, Any]) -> list[str]:
        """The inputs that have a gradient."""
        fixed = (*self.shape_giving, *self.settings)
        return [name for name, x in primals.items() if x is not None and is_float(x.dtype) and name not in fixed]


def _with_inputs(method: Any, names: Sequence[str], optional: Collection[str]) -> Any:
    """A method of `*inputs` with a signature that names them, since that is how an op declares its inputs."""

    def named(self: Op, *inputs: Any) -> Any:
        return method(self, *inputs)

    parameters: list[Parameter] = []
    default: object = Parameter.empty
    for name in ("self", *names):
        default = None if name in optional else default  # Python allows no required parameter after an optional one
        parameters.append(Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=default))
    named.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    return named


def if_count(names: tuple[str, ...]) -> Callable[[Sequence[Any]], Sequence[str] | None]:
    """A `by_shapes` for an op with optional inputs before gY: a list of just so many inputs holds these."""
    return lambda shapes: names if len(shapes) == len(names) else None
