"""Registering a platform's kernel or gradient for an op."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import attrs
import numpy as np

from ._core import plugins
from ._core.declaration import Op
from ._core.registry import registry
from ._core.results import sole_output
from .call import Call
from .constants import Array
from .errors import ArgumentError
from .shapes import Spec, provably_differ

Function = TypeVar("Function", bound=Callable[..., Any])
Purpose: TypeAlias = Literal["kernel", "gradient"]
Runner: TypeAlias = Callable[..., Any]
"""Takes the inputs. A kernel's returns the outputs to make; a gradient's returns those and a backward function."""


class Bound(NamedTuple):
    """A prepared kernel, tied to arrays whose contents will change but which stay where they are.

    A runner may offer this as `bind(*inputs)`, which returns None if it cannot. A small graph then reruns it with no
    allocation and no Python of its own.
    """

    outputs: Sequence[Array]
    steps: Sequence[Callable[[], object]]
    """Calling each in turn fills the outputs from what the inputs then hold."""


@attrs.frozen
class Kernel:
    platform: str
    prepare: Callable[[Call], Runner]
    declines: Callable[[Call], str | None]


_kernels: dict[tuple[Purpose, str, type[Op]], Kernel] = {}

revision = _kernels.__len__
"""Grows with every registration, so a plan that is keyed by it never outlives a better kernel."""


def kernel(
    op: str | type[Op], *, platform: str, declines: Callable[..., str | None] | None = None, prepared: bool = False
) -> Callable[[Function], Function]:
    """Register the decorated function as a platform's kernel for an op, or for every op of a base class.

    The function is `f(op, *inputs)`. It gets validated, native-endian NumPy arrays, None where absent, and returns
    every output: an array, or a sequence of them. `declines(op, *specs)` returns None, or why the kernel cannot run.

    With `prepared=True` it is `f(call)`, runs once for each call shape, and returns a function from the inputs to a
    sequence of just `call.outputs`. Then it is `declines(call)`.
    """
    return _registrar("kernel", op, platform, declines, prepared, _prepare_kernel)


def gradient(
    op: str | type[Op], *, platform: str, declines: Callable[..., str | None] | None = None, prepared: bool = False
) -> Callable[[Function], Function]:
    """Register what `nd.vjp` runs for an op: as `nd.kernel`, but the function returns `outputs, backward`.

    `backward(*gradients)` gets an array for each output and returns an array or None for each input.
    In the prepared form an output without a gradient gets None; in the plain form it gets zeros.
    """
    return _registrar("gradient", op, platform, declines, prepared, _prepare_gradient)


def find(purpose: Purpose, platform: str, declared: type[Op]) -> Kernel | None:
    """What a platform has registered for an op, or else for the nearest of its bases."""
    return next(filter(None, (_kernels.get((purpose, platform, base)) for base in declared.__mro__)), None)


def _registrar(
    purpose: Purpose,
    op: str | type[Op],
    platform: str,
    declines: Callable[..., str | None] | None,
    prepared: bool,
    prepare_plain: Callable[[Runner, str, Call], Runner],
) -> Callable[[Function], Function]:
    declared = op if isinstance(op, type) and issubclass(op, Op) else registry[op]
    name = getattr(declared, "name", declared.__name__)
    if not isinstance(platform, str) or not platform:
        raise ArgumentError(f"{name}: platform is {platform!r}, expected a name")

    def reason(call: Call) -> str | None:
        return declines and (declines(call) if prepared else declines(call.op, *call.inputs))

    def register(function: Function) -> Function:
        is_guest = platform in plugins.DEFAULT_PLATFORMS and not _is_ours(function)
        if is_guest:
            plugins.load_platform(platform)  # so that a clash is laid at the newcomer's door
        replaces_ours = is_guest and _is_ours(declared) and find(purpose, platform, declared)
        if replaces_ours or (purpose, platform, declared) in _kernels:
            raise ArgumentError(f"{name}: the platform {platform} already has a {purpose} for this op")
        prepare = function if prepared else functools.partial(prepare_plain, function, platform)
        plugins.declared_platforms[platform] = None
        _kernels[purpose, platform, declared] = Kernel(platform, prepare, reason)
        return function

    return register


def _is_ours(definition: object) -> bool:
    return getattr(definition, "__module__", "").startswith(("nd.ops.", "nd.platforms."))


def _prepare_kernel(function: Runner, platform: str, call: Call) -> Runner:
    op, select = call.op, _output_selector(platform, call)
    return lambda *inputs: select(function(op, *inputs))


def _prepare_gradient(function: Runner, platform: str, call: Call) -> Runner:
    select = _output_selector(platform, call)

    def run(*inputs: Array | None) -> tuple[list[Array], Runner]:
        outputs, backward = function(call.op, *inputs)
        every = dict(zip(call.declared_outputs, _as_sequence(outputs), strict=False))

        def backward_with_zeros(*gradients: Array | None) -> Sequence[Any]:
            given = {name: g for name, g in zip(call.outputs, gradients, strict=True) if g is not None}
            found = backward(*[given[n] if n in given else np.zeros_like(y) for n, y in every.items()])
            return [sole_output(each, "a gradient") for each in _as_sequence(found)]

        return select(outputs), backward_with_zeros

    return run


def _output_selector(platform: str, call: Call) -> Callable[[Any], list[Array]]:
    """Picks the outputs asked for, and holds them to the declaration: the next kernel will trust it."""
    count = len(call.declared_outputs)
    wanted = [(call.declared_outputs.index(name), spec.shape, spec.dtype) for name, spec in call.outputs.items()]

    def select(returned: Any) -> list[Array]:
        outputs = _as_sequence(returned)
        if len(outputs) != count:
            raise RuntimeError(f"{call.op.name}: the {platform} kernel returned {len(outputs)} outputs, not {count}")
        selected = []
        for position, shape, dtype in wanted:
            array = np.asarray(outputs[position])
            if array.dtype != dtype or (array.shape != shape and not _fits(array, shape)):
                name, got = call.declared_outputs[position], Spec(array.dtype, array.shape)
                declared = f"but the declaration gives {Spec(dtype, shape)}"
                raise RuntimeError(f"{call.op.name}: the {platform} kernel returned {name} as {got}, {declared}")
            selected.append(array)
        return selected

    return select


def _fits(array: Array, shape: tuple[Any, ...]) -> bool:
    return array.ndim == len(shape) and not any(map(provably_differ, array.shape, shape))


def _as_sequence(returned: Any) -> Sequence[Any]:
    return returned if isinstance(returned, (tuple, list)) else (returned,)
