"""What is kept for one kind of call, so that the next of that kind goes straight to its plan or its prepared kernel."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy import ndarray

from nd import kernels
from nd.call import Call, result_type, solve
from nd.constants import Array, constant_ids
from nd.errors import DTypeError, ShapeError
from nd.kernels import Kernel, Purpose, Runner
from nd.ndarray import NDArray
from nd.settings import preferred_platform
from nd.shapes import Spec, is_float

from . import destinations, dispatch
from .binding import Binding
from .executor.single import CallPlans
from .limits import MOST_ITEMS

_new_tuple = tuple.__new__


class Prepared(NamedTuple):
    """A call of certain dtypes and shapes, checked and given to a platform."""

    call: Call
    run: Runner
    result: type[tuple[Any, ...]]
    kernel: Kernel | None
    """The compiled kernel, if plans for other sizes may use it too."""


def site_for(binding: Binding, platform: Any) -> Site:
    return _site(binding, None if platform is None else str(platform), preferred_platform(), kernels.revision())


@functools.lru_cache(maxsize=1024)
def _site(binding: Binding, platform: str | None, *_settings: object) -> Site:
    return Site(binding, platform)


class Site:
    """One op with its attributes, its outputs and the inputs that are supplied, under one choice of platforms."""

    def __init__(self, binding: Binding, platform: str | None) -> None:
        self.binding, self.platform, self._supplied = binding, platform, binding.supplied
        self._plans: CallPlans | None = None

    def run(self, values: Sequence[Any], out: Any = None, wrap: bool = False) -> Any:
        """The result for inputs in declared order. None if one is not an array or an NDArray, or is wrongly absent."""
        arrays = [*values]
        constants: tuple[int, ...] = ()
        for at in self._supplied:
            if type(value := arrays[at]) is NDArray:
                arrays[at] = value = value._array
                if id(value) in constant_ids:
                    constants += (at, id(value))
                else:
                    wrap = True
            elif id(value) in constant_ids:
                constants += (at, id(value))
        if out is not None:
            return self._fill(arrays, constants, out, wrap)
        if not self._plans or (found := self._plans.run(tuple(arrays), constants)) is None:
            if (prepared := self.prepared(arrays)) is None:
                return None
            found = self._plan(prepared, tuple(arrays), constants) or (prepared.result, prepared.run(*arrays))
        return _new_tuple(found[0], map(NDArray, found[1]) if wrap else found[1])

    def prepared(self, arrays: list[Any], purpose: Purpose = "kernel") -> Prepared | None:
        """The call on these inputs, which it makes native-endian. None as for `run`."""
        binding, forms = self.binding, list[Any]()
        for at in self._supplied:
            if type(array := arrays[at]) is ndarray:
                forms += (array.dtype, array.shape)
            elif array is None and at not in binding.flagged:
                forms += (None, None)
            else:
                return None
        giving: Any = binding.shape_giving
        values = giving and tuple(
            [(at, shape_values(binding, at, arrays[at])) for at in giving if arrays[at] is not None]
        )
        prepared, swapped = _prepare(self, purpose, values, *forms)
        for at in swapped:
            arrays[at] = arrays[at].astype(arrays[at].dtype.newbyteorder("="))
        return prepared

    def _plan(self, prepared: Prepared, arrays: tuple[Any, ...], constants: tuple[int, ...]) -> Any:
        if prepared.kernel is None:
            return None
        self._plans = plans = self._plans or CallPlans(self.platform, is_general=True)
        return plans.run_new(prepared.call, prepared.kernel, arrays, constants)

    def _fill(self, arrays: list[Any], constants: tuple[int, ...], out: Any, wrap: bool) -> Any:
        """The result of a call with `out=`. A plan takes the targets as further inputs, and checks them by guards."""
        if (
            self._plans
            and type(out) in (list, tuple)
            and out
            and (found := self._plans.run((*arrays, *out), constants))
        ):
            return _new_tuple(found[0], map(NDArray, found[1]) if wrap else found[1])
        if (prepared := self.prepared(arrays)) is None:
            return None
        targets = destinations.check(prepared.call, out)
        found = destinations.are_plain(targets) and self._plan(prepared, (*arrays, *targets), constants)
        made = found[1] if found else destinations.fill(targets, prepared.run(*arrays))
        return destinations.result(prepared.call, out, made, wrap)


@functools.lru_cache(maxsize=1024)
def _prepare(site: Site, purpose: Purpose, values: Any, *forms: Any) -> tuple[Prepared, list[int]]:
    """`forms` are the dtype and the shape of each supplied input in turn. `values` pairs positions with values.

    Also returns the inputs whose bytes are in the other order.
    """
    binding = site.binding
    specs: list[Spec | None] = [None] * len(binding.names)
    given = [form for form in zip(binding.supplied, forms[::2], forms[1::2], strict=True) if form[2] is not None]
    for position, dtype, shape in given:
        specs[position] = Spec(dtype, shape, dict(values).get(position))
    call = solve(binding.op, specs, binding.outputs)
    run = dispatch.prepare(call, site.platform, purpose)
    kernel = dispatch.choose_compiled(call, site.platform) if purpose == "kernel" else None
    prepared = Prepared(call, run, result_type(call.op.name, tuple(call.outputs)), kernel)
    return prepared, [position for position, dtype, _ in given if not dtype.isnative]


def shape_values(binding: Binding, position: int, array: Array) -> tuple[Any, ...]:
    numeric = array.dtype.kind in "biu" or is_float(array.dtype)
    if array.size > MOST_ITEMS or not numeric:
        subject = f"{binding.op.name}: {binding.names[position]} is {Spec(array.dtype, array.shape)}"
        error = ShapeError if numeric else DTypeError
        raise error(f"{subject}, expected at most {MOST_ITEMS} real numbers, as it gives a shape")
    return tuple(array.ravel().tolist())
