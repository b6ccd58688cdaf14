"""What is kept for one kind of call, so that the next of that kind goes straight to its plan or its prepared kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from operator import attrgetter, itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from nd import kernels
from nd.call import Call, result_type, solve
from nd.constants import Array
from nd.errors import DTypeError, ShapeError
from nd.kernels import Kernel, Purpose, Runner
from nd.ndarray import NDArray
from nd.settings import preferred_platform
from nd.shapes import Spec, is_float

from . import destinations, dispatch, gradients
from .executor.single import CallPlans, Constants
from .limits import MOST_ITEMS

if TYPE_CHECKING:
    from .binding import Binding

Picker = Callable[[Sequence[Any]], tuple[Any, ...]]

_form_of = attrgetter("dtype", "shape")
_new_tuple = tuple.__new__


class Prepared(NamedTuple):
    """A call of certain dtypes and shapes, checked and given to a platform."""

    call: Call
    run: Runner
    result: type[tuple[Any, ...]]
    kernel: Kernel | None
    """The compiled kernel, if plans for other sizes may use it too."""


def picker(places: Sequence[int]) -> Picker:
    """A function that gives the items at these places as a tuple."""
    return itemgetter(*places) if len(places) > 1 else lambda items: tuple([items[at] for at in places])


def site_for(binding: Binding, platform: Any, arrays: Sequence[Array | None]) -> Site:
    present = tuple([at for at in binding.supplied if arrays[at] is not None])
    return _site(
        binding, None if platform is None else str(platform), present, preferred_platform(), kernels.revision()
    )


@functools.lru_cache(maxsize=1024)
def _site(binding: Binding, platform: str | None, present: tuple[int, ...], *_settings: object) -> Site:
    return Site(binding, platform, present)


class Site:
    """One op with its attributes, its outputs and the inputs that are present, under one choice of platforms."""

    def __init__(self, binding: Binding, platform: str | None, present: tuple[int, ...]) -> None:
        self.binding, self.platform, self.present, self._pick = binding, platform, present, picker(present)
        self._giving = [at for at in binding.shape_giving if at in present]
        self._plans = CallPlans(platform, is_general=True)
        self._entries = self._plans.entries

    def run(self, arrays: tuple[Any, ...], constants: Constants, out: Any, wrap: bool) -> Any:
        """The result for NumPy arrays in declared order."""
        # A plan takes the arrays of `out` as further inputs, and checks them by its guards.
        given = arrays if out is None else (*arrays, *out) if type(out) in (list, tuple) and out else ()
        for result, instance, _ in self._entries.get(constants, ()):  # noqa: B007
            if (made := instance.run(given)) is not None:
                break
        else:
            if self._giving:
                call, run, result, kernel = self.prepared(arrays, "kernel")
            else:
                call, run, result, kernel = _prepare(self, "kernel", None, (), *map(_form_of, self._pick(arrays)))
            if out is not None:
                return self._fill(call, run, kernel, arrays, constants, out, wrap)
            made = self._plans.run(call, kernel, arrays, constants) if kernel else run(*arrays)
        return _new_tuple(result, map(NDArray, made) if wrap else made)

    def prepared(self, arrays: Sequence[Any], purpose: Purpose, wrt: frozenset[int] | None = None) -> Prepared:
        values = tuple([(at, shape_values(self.binding, at, arrays[at])) for at in self._giving])
        return _prepare(self, purpose, wrt, values, *map(_form_of, self._pick(arrays)))

    def _fill(
        self, call: Call, run: Runner, kernel: Kernel | None, arrays: Any, constants: Constants, out: Any, wrap: bool
    ) -> Any:
        targets = destinations.check(call, out)
        made = None
        if kernel and destinations.are_plain(targets):
            made = self._plans.run(call, kernel, (*arrays, *targets), constants)
        return destinations.result(call, out, made or destinations.fill(targets, run(*arrays)), wrap)


@functools.lru_cache(maxsize=1024)
def _prepare(site: Site, purpose: Purpose, wrt: frozenset[int] | None, values: Any, *forms: Any) -> Prepared:
    """`forms` are the dtype and the shape of each input that is present. `values` pairs positions with values."""
    binding = site.binding
    specs: list[Spec | None] = [None] * len(binding.names)
    for position, (dtype, shape) in zip(site.present, forms, strict=True):
        specs[position] = Spec(dtype, shape, dict(values).get(position))
    call = solve(binding.op, specs, binding.outputs)
    call = call if wrt is None else attrs.evolve(call, wrt=wrt)
    run = (dispatch.prepare if purpose == "kernel" else gradients.prepare)(call, site.platform)
    result = result_type(call.op.name, tuple(call.outputs))
    if not all(dtype.isnative for dtype, _ in forms):
        return Prepared(call, functools.partial(_run_native, run, call), result, None)
    return Prepared(call, run, result, dispatch.choose_compiled(call, site.platform) if purpose == "kernel" else None)


def _run_native(run: Runner, call: Call, *arrays: Any) -> Any:
    pairs = zip(arrays, call.inputs, strict=True)
    return run(*[spec and array.astype(spec.dtype, copy=False) for array, spec in pairs])


def shape_values(binding: Binding, position: int, array: Array) -> tuple[Any, ...]:
    numeric = array.dtype.kind in "biu" or is_float(array.dtype)
    if array.size > MOST_ITEMS or not numeric:
        subject = f"{binding.op.name}: {binding.names[position]} is {Spec(array.dtype, array.shape)}"
        error = ShapeError if numeric else DTypeError
        raise error(f"{subject}, expected at most {MOST_ITEMS} real numbers, as it gives a shape")
    return tuple(array.ravel().tolist())
