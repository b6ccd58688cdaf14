"""Registering a platform's kernel or gradient for an op."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar, cast

import attrs
import numpy as np

from ._core import plugins
from ._core.declaration import Op, has_rule
from ._core.registry import built_in_first, count_change, find_built_in, is_built_in, registry
from ._core.registry import revision as _revision
from ._core.results import sole_output
from ._core.traits import AddedInputs, Extended
from .call import Call
from .constants import Array
from .errors import ArgumentError
from .shapes import Spec, provably_differ

__all__ = ["Bound", "gradient", "kernel"]

Function = TypeVar("Function", bound=Callable[..., Any])
Purpose: TypeAlias = Literal["kernel", "gradient"]
Runner: TypeAlias = Callable[..., Any]
"""A function of a call's inputs. A kernel's returns the outputs; a gradient's returns those and a backward function."""


class Bound(NamedTuple):
    """A prepared kernel, tied to arrays whose contents will change but which stay where they are.

    A runner may offer this as `bind(*inputs)`, which returns None if it cannot. A graph that runs it
    again and again then calls the steps in its place.
    """

    outputs: Sequence[Array]
    steps: Sequence[Callable[[], object]]
    """Calling each in turn fills the outputs from what the inputs then hold."""


@attrs.frozen
class Kernel:
    """A registered kernel or gradient: how to prepare it for a call, and why it would decline one."""

    platform: str
    prepare: Callable[[Call], Runner]
    declines: Callable[[Call], str | None]
    built_in: bool
    lower: Callable[..., Sequence[Any]] | None = None
    """In place of `prepare`, for a compiled kernel: see `compiled_kernel`."""
    machine: Any = None


revision = _revision

_Table: TypeAlias = dict[tuple[Purpose, str, type[Op]], Kernel]

_kernels: _Table = {}
_overrides: _Table = {}
"""Users' kernels that shadow nd's own. A built-in class never finds these; its subclasses outside nd do."""


def kernel(
    op: str | type[Op], *, platform: str, declines: Callable[..., str | None] | None = None, prepared: bool = False
) -> Callable[[Function], Function]:
    """Register the decorated function as a platform's kernel for an op, or for every op of a base class.

    The function is `f(op, *inputs)`. It gets validated, native-endian NumPy arrays, None where absent, and returns
    every output: an array, or a sequence of them. `declines(op, *specs)` returns None, or why the kernel cannot run.

    With `prepared=True` it is `f(call)`, runs once for each call shape, and returns a function from the inputs to a
    sequence of just `call.outputs`. Then it is `declines(call)`.

    It replaces an earlier kernel of that op and platform. If that one is nd's, nd's own code keeps using it.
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


def compiled_kernel(
    op: str | type[Op], *, platform: str, declines: Callable[[Call], str | None], machine: Any
) -> Callable[[Function], Function]:
    """Register `lower(table, call, *buffers)`, which writes launches for this machine into a plan.

    The call's sizes may be SymInts. It gets None for an absent input and for one that gives a shape, and returns a
    buffer for each of `call.outputs`. This is the form of nd's own kernels, and may change.
    """
    return _registrar("kernel", op, platform, declines, True, _prepare_kernel, machine)


def find(purpose: Purpose, platform: str, declared: type[Op]) -> Kernel | None:
    """What a platform has registered for an op, or else for the nearest of its bases."""
    plugins.load_kernels(platform, declared if purpose == "kernel" else None)
    registered = _nearest(_kernels, purpose, platform, declared)
    if registered and not registered.built_in:
        return registered
    return find_override(purpose, platform, declared) or registered


def find_override(purpose: Purpose, platform: str, declared: type[Op]) -> Kernel | None:
    """The kernel that a user has put in place of nd's own for this op, if any."""
    return None if is_built_in(declared) else _nearest(_overrides, purpose, platform, declared)


def _nearest(table: _Table, purpose: Purpose, platform: str, declared: type[Op]) -> Kernel | None:
    for base in declared.__mro__ if table else ():
        if found := table.get((purpose, platform, base)):
            return found
    return None


def _registrar(
    purpose: Purpose,
    op: str | type[Op],
    platform: str,
    declines: Callable[..., str | None] | None,
    prepared: bool,
    prepare_plain: Callable[[Runner, str, Call], Runner],
    machine: Any = None,
) -> Callable[[Function], Function]:
    def reason(call: Call) -> str | None:
        return declines and (declines(call) if prepared else declines(call.op, *call.inputs))

    def outside_reason(call: Call) -> str | None:
        extension = call.op.extension() if isinstance(call.op, Extended) else None
        count = len((shortened := _without_added_inputs(call)).inputs)
        added = [name for name, spec in zip(call.input_names[count:], call.inputs[count:], strict=True) if spec]
        return f"only nd's own kernels get {extension or added[0]}" if extension or added else reason(shortened)

    def register(function: Function) -> Function:
        declared = _target(op, function)
        if not isinstance(platform, str) or not platform:
            name = getattr(declared, "name", declared.__name__)
            raise ArgumentError(f"{name}: platform is {platform!r}, expected a name")
        if not is_built_in(function):
            plugins.load_built_in_platform(platform)
        key = purpose, platform, declared
        # `sweeping.register` makes functions of ours for anyone's engine, so the module alone cannot tell.
        built_in = is_built_in(function) and platform in plugins.DEFAULT_PLATFORMS and key not in _kernels
        prepare = function if prepared else functools.partial(prepare_plain, function, platform)
        prepare = prepare if built_in else functools.partial(_prepare_outside, prepare)
        made = Kernel(
            platform, prepare, reason if built_in else outside_reason, built_in, function if machine else None, machine
        )
        earlier = _nearest(_kernels, *key)
        plugins.declared_platforms[platform] = None
        is_ruled = purpose == "gradient" and platform in plugins.DEFAULT_PLATFORMS and has_rule(declared)
        if not built_in and is_built_in(declared) and (earlier.built_in if earlier else is_ruled):
            _overrides[key] = made
            registry._override(declared, "__main__" if is_built_in(function) else _module_of(function))
        else:
            _kernels[key] = made
        if not built_in:  # nd's own are loaded before any choice that they could change
            count_change()
        return function

    return register


def _target(op: str | type[Op], function: Runner) -> type[Op]:
    """The class that a kernel is registered for."""
    if isinstance(op, type) and issubclass(op, Op):
        declared = op
    elif isinstance(op, str) and is_built_in(function):
        declared = built_in_first[op]
    else:
        declared = registry[op]
        # An installed platform was written for nd's op, or for a package's, but not for a program's own of that name.
        is_installed = not is_built_in(declared) and plugins.supplies("nd.platforms", _module_of(function))
        if is_installed and not plugins.supplies("nd.ops", declared.__module__):
            is_its_own = plugins.same_package(declared.__module__, _module_of(function))
            declared = declared if is_its_own else find_built_in(op) or declared
    original: type[Op] = vars(declared).get("_stands_for", declared)
    return original


def _module_of(function: Runner) -> str:
    return getattr(function, "__module__", None) or "__main__"


def _without_added_inputs(call: Call) -> Call:
    if not isinstance(call.op, AddedInputs):
        return call
    return attrs.evolve(call, inputs=call.inputs[: sum(name not in call.op.added_inputs for name in call.input_names)])


def _prepare_outside(prepare: Callable[[Call], Runner], call: Call) -> Runner:
    run: Any = prepare(shortened := _without_added_inputs(call))
    if shortened is call:
        return cast(Runner, run)

    def shortening(function: Runner) -> Any:
        return lambda *inputs: function(*inputs[: len(shortened.inputs)])

    adapted = shortening(run)
    if hasattr(run, "bind"):
        adapted.bind = shortening(run.bind)
    return cast(Runner, adapted)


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
    """A function that picks the requested outputs from a kernel's, and checks their dtypes and shapes."""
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
