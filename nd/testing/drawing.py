"""Drawing random calls from a declaration. A call may be invalid, and then the declaration must refuse it."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from nd._core.declaration import Example, Op, inputs_of, label_inputs, patterns
from nd.constants import Array
from nd.errors import Error
from nd.shapes import Expr, Float, Pattern, Size, Spec, Whole, as_dtype, is_float, substitute

from . import values
from .case import Case
from .sampler import Sampler

_OTHER_DTYPES = ("int64", "int32", "bool", "uint8", "int8")


def draw(sampler: Sampler, declared: type[Op]) -> Case:
    """A random call: a variation on one of the op's examples, or drawn from its patterns, or from common shapes."""
    if declared.examples and not sampler.chance("without an example", 0.25):
        case = _near(sampler, declared, sampler.pick("example", declared.examples))
    else:
        attributes = values.attributes(sampler, declared, {}, values.option_rate(sampler))
        inputs = (
            _from_common_shapes(sampler, declared)
            if hasattr(declared, "infer")
            else _from_patterns(sampler, declared, attributes)
        )
        case = Case(declared.name, inputs, attributes)
    return _choose_outputs(sampler, case) if sampler.chance("choose outputs", 0.4) else case


def as_written(sampler: Sampler, declared: type[Op], example: Example) -> Case:
    """The call that an example describes, in float32."""
    inputs = [
        _example_input(sampler, str(at), entry, np.dtype(np.float32), {}) for at, entry in enumerate(example.inputs)
    ]
    return Case(declared.name, inputs, example.attributes)


def mutate(sampler: Sampler, declared: type[Op], case: Case) -> Case:
    """A valid call with one thing changed. Where the result cannot be valid, its `flaw` says so."""
    if not case.present:
        return attrs.evolve(case, attributes={**case.attributes, "unheard_of": 1}, flaw="an unknown attribute")
    position = sampler.pick("mutated input", case.present)
    array, call = case.inputs[position], case.validate()
    name = call.input_names[position]
    pattern = _patterns_of(call.op, dict(zip(call.input_names, case.inputs, strict=False))).get(name)
    is_read = pattern is None or bool(pattern.shapes)
    shape, flaw = list(array.shape), None
    match sampler.pick("mutation", ("size", "rank", "dtype", "complex", "absent", "value"), (4, 2, 2, 1, 1, 2)):
        case "size" if shape:
            axis = sampler.pick("mutated axis", range(len(shape)))
            shape[axis] = max(shape[axis] + sampler.pick("change of size", (1, -1, 4, -99)), 0)
        case "size" | "rank":
            shape = shape[1:] if shape and sampler.chance("lower rank", 0.5) else [*shape, 1]
            if pattern and is_read and pattern.shape_of_rank(len(shape)) is None and not _has_given(call.op):
                flaw = f"{name} has a rank that is not declared"
        case "dtype":
            array = array.astype(sampler.pick("mutated dtype", ("float64", "float16", *_OTHER_DTYPES)))
        case "complex":
            array, flaw = array.astype(np.complex64), f"{name} is complex" if is_read else None
        case "absent":
            required = any(entry.name == name and not entry.optional for entry in inputs_of(declared))
            flaw = f"{name} is missing" if required and (pattern is None or not pattern.optional) else None
            return attrs.evolve(case.replacing(position, None), flaw=flaw)
        case "value" if array.size:
            rule = next((rule for rule in call.rules if rule.position == position), None)
            beyond = [v for v in (rule.high + 1, rule.low - 1) if np.isfinite(v)] if rule else []
            far = 3 if is_float(array.dtype) else 19  # past most axes, yet no strain on a float's precision
            array = array.copy()
            array.flat[-1] = np.asarray(sampler.pick("mutated value", beyond or (-1, far, -far))).astype(array.dtype)
            if rule and not rule.low <= float(array.flat[-1]) <= rule.high:
                flaw = f"{name} holds a value out of bounds"
    return attrs.evolve(case.replacing(position, np.resize(array, shape)), flaw=flaw)


def _from_patterns(sampler: Sampler, declared: type[Op], attributes: Mapping[str, Any]) -> list[Array | None]:
    try:
        op = declared._build(attributes)
        wanted = _chosen_patterns(sampler, op)
    except Error:
        return []
    dtype = values.float_dtype(sampler)

    def number(size: Size) -> int:
        names = sorted(size.symbols) if isinstance(size, Expr) else []
        return max(int(str(substitute(size, {name: values.size(sampler, name) for name in names}))), 0)

    def make(name: str, pattern: Pattern) -> Array:
        shape = [number(size) for size in sampler.pick(f"rank of {name}", pattern.shapes or [(1,)])]
        low, high = (number(bound) if isinstance(bound, Expr) else bound for bound in pattern.bounds)
        if pattern.kind == Whole:
            whole = sampler.pick(f"dtype of {name}", ("int64", "int32", dtype.name, "uint8"))
            return values.whole_array(sampler, name, Spec(whole, shape), low, high)
        return values.array(
            sampler, name, Spec(dtype if pattern.kind == Float else pattern.kind.dtype or dtype, shape), low, high
        )

    return [make(name, wanted[name]) if name in wanted else None for name in label_inputs(declared, 0)]


def _chosen_patterns(sampler: Sampler, op: Op) -> dict[str, Pattern]:
    """The patterns of the inputs to give. One input's presence or rank may change what the others must be."""
    ranks: dict[str, int] = {}
    for _ in range(3):
        wanted = {
            name: pattern
            for name, pattern in patterns(op, ranks)[0].items()
            if not pattern.optional or sampler.chance(f"give {name}", 1.4 * values.option_rate(sampler))
        }
        ranks = {name: len(sampler.pick(f"rank of {name}", p.shapes or [(1,)])) for name, p in wanted.items()}
    return wanted


def _from_common_shapes(sampler: Sampler, declared: type[Op]) -> list[Array | None]:
    """Inputs for an op without patterns, with shapes and dtypes that resemble one another, as most ops need."""
    entries = inputs_of(declared)
    count = len(entries) + (sampler.pick("more inputs", (0, 1, 2, 3)) if entries and entries[-1].variadic else 0)
    optional = {entry.name for entry in entries if entry.optional}
    dtype = as_dtype(sampler.pick("dtype", (values.float_dtype(sampler).name, *_OTHER_DTYPES), (14, 2, 1, 2, 1, 1)))
    base = [values.size(sampler, str(axis)) for axis in range(sampler.pick("rank", range(5), (1, 3, 5, 4, 2)))]
    while np.prod(base) > 2000:
        base.pop()

    def make(position: int, name: str) -> Array:
        if name in declared.shape_giving and sampler.pick(f"{name} is a list", (True, False), (3, 1)):
            length = sampler.pick(f"length of {name}", (1, len(base), 2, 2 * len(base), 0), (4, 4, 2, 1, 1))
            numbers = (1, 0, 2, -1, 3, -2, *base)
            return np.array([sampler.pick(f"{name}[{at}]", numbers) for at in range(length)], np.int64)
        shapes = {
            "same": base,
            "scalar": [],
            "trailing": base[1:],
            "broadcast": [
                1 if sampler.chance(f"{name} broadcasts {at}", 0.5) else size for at, size in enumerate(base)
            ],
            "vector": base[-1:],
            "matrix": [*base[-1:], values.size(sampler, name)],
        }
        shape = shapes[sampler.pick(f"shape of {name}", list(shapes), (9 if position else 40, 2, 2, 2, 1, 2))]
        own = sampler.pick(f"dtype of {name}", (dtype.name, "int64", "bool"), (10, 2, 1))
        return values.array(sampler, name, Spec(own, shape))

    names = label_inputs(declared, count)
    return [
        make(at, n) if n not in optional or sampler.chance(f"give {n}", 0.5) else None for at, n in enumerate(names)
    ]


def _near(sampler: Sampler, declared: type[Op], example: Example) -> Case:
    """The example in another float dtype, with some attributes changed, and some sizes wherever they occur."""
    shapes = [entry.shape if isinstance(entry, Spec) else entry for entry in example.inputs]
    sizes = sorted({size for shape in shapes if isinstance(shape, tuple) for size in shape})
    resized = {size: values.size(sampler, str(size)) for size in sizes if sampler.chance(f"resize {size}", 0.3)}
    dtype = values.float_dtype(sampler)
    inputs = [_example_input(sampler, str(at), entry, dtype, resized) for at, entry in enumerate(example.inputs)]
    return Case(
        declared.name, inputs, values.attributes(sampler, declared, example.attributes, values.option_rate(sampler) / 2)
    )


def _example_input(
    sampler: Sampler, name: str, entry: Any, dtype: np.dtype[Any], resized: Mapping[int, int]
) -> Array | None:
    if isinstance(entry, tuple | Spec):
        spec = entry if isinstance(entry, Spec) else Spec(dtype, entry)
        return values.array(sampler, name, Spec(spec.dtype, [resized.get(size, size) for size in spec.sizes]))
    if entry is None:
        return None
    array = np.array(entry)
    return array.astype(dtype) if is_float(array.dtype) and not isinstance(entry, np.ndarray | np.generic) else array


def _choose_outputs(sampler: Sampler, case: Case) -> Case:
    try:
        names = case.validate().declared_outputs
    except Exception:  # the checks will meet it again, and judge it
        return case
    return attrs.evolve(case, outputs=tuple(n for n in names if sampler.chance(f"return {n}", 0.7)) or names[:1])


def _patterns_of(op: Op, inputs: Mapping[str, Array | None]) -> Mapping[str, Pattern]:
    if hasattr(op, "infer"):
        return {}
    return patterns(op, {name: array.ndim for name, array in inputs.items() if array is not None})[0]


def _has_given(op: Any) -> bool:
    """Whether the signature looks at the ranks given, and so may take others than it lists for this call."""
    return "given" in inspect.signature(op.signature).parameters
