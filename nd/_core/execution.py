"""The four ways to call an op by name: execute, infer, explain and vjp."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy.typing import DTypeLike

from nd.call import Call, solve, spec_of
from nd.constants import constant_ids
from nd.errors import UnsupportedError, blaming
from nd.ndarray import NDArray
from nd.settings import preferred_platform
from nd.shapes import Spec

from . import destinations, dispatch, spellings
from .binding import BY_NAME, NOT_GIVEN, Binding, bind
from .declaration import Op, attribute_fields, input_names, once_per_op
from .dispatch import Explanation
from .executor.single import constants_among
from .gradients import Composite, by_graphs, check_gradients, wanted_positions
from .limits import out_of_memory
from .operands import unwrap as _unwrap
from .plugins import require_platform
from .registry import registry, revision
from .sites import Site, shape_values, site_for
from .traced import Traced

_LISTS = (list, tuple)


def execute(
    op: str | type[Op],
    inputs: Sequence[Any] = (),
    /,
    *,
    iargs: Sequence[int] | None = None,
    targs: Sequence[float] | None = None,
    bargs: Sequence[bool] | None = None,
    dargs: Sequence[DTypeLike | int] | None = NOT_GIVEN,
    outputs: Sequence[str] | None = None,
    platform: str | None = None,
    out: Sequence[Any] | None = None,
    **keywords: Any,
) -> Any:
    """Run the op of this name, and return a named tuple of its outputs.

    With `iargs`, `targs`, `bargs` or `dargs` the call follows libnd4j's convention, where an absent input takes no
    place in the list. Otherwise it is None or left off the end. `keywords` are attributes, or inputs by name.
    `outputs` selects outputs by name. `platform` runs the call there or raises. `out` has an array to fill, or None,
    for each output. The outputs are NDArrays if any argument is an NDArray but no constant, else NumPy arrays.
    """
    is_by_name = iargs is targs is bargs is None and dargs is NOT_GIVEN
    lists = None if is_by_name else spellings.frozen(iargs, targs, bargs, dargs)
    site: Any = None
    try:
        values: list[Any] = [*inputs, *keywords.values(), None] if type(inputs) in _LISTS else []
        key: object = (op, lists, outputs, platform, preferred_platform(), revision(), *keywords, *map(type, values))
        if spelling := spellings.known.get(key):
            pick, handles, attributes, sites = spelling
            site = sites.get(attributes and attributes(values))
    except TypeError:  # something has no hash, such as a list of outputs
        key = None
    try:
        if site:
            constants: tuple[int, ...] = ()
            wrap = False
            for at, position in handles:
                values[at] = array = values[at]._array
                if id(array) in constant_ids:
                    constants += (position, id(array))
                else:
                    wrap = True
            return site.run(pick(values), constants, out, wrap)
        names = [*keywords]
        binding, arrays = bind(op, inputs, BY_NAME if is_by_name else (iargs, targs, bargs, dargs), outputs, keywords)
        binding.accumulate(arrays, out)
        if isinstance(kind := _unwrap(binding, arrays), Traced):
            if out is not None:
                raise UnsupportedError(f"{binding.op.name}: out= cannot be used while a graph is traced")
            return kind.record(binding.op, arrays, binding.outputs, platform)
        site = site_for(binding, platform, arrays)
        result = site.run(tuple(arrays), constants_among(arrays), out, kind)
    except MemoryError as error:
        raise out_of_memory(op if isinstance(op, str) else op.name, error) from None
    if key and values:
        spellings.remember(key, site, names, values, arrays)
    return result


def infer(op: str, inputs: Sequence[Any] = (), /, **keywords: Any) -> Any:
    """The Spec of each output, as a named tuple. Takes what `execute` takes, with arrays or Specs, and runs nothing."""
    call, _ = _solve_symbolically(op, inputs, keywords)
    return call.result(call.outputs.values())


def explain(op: str, inputs: Sequence[Any] = (), /, **keywords: Any) -> Explanation:
    """Which platform would run the call, and why each other declines. Takes what `infer` takes."""
    return dispatch.explain(*_solve_symbolically(op, inputs, keywords))


def vjp(
    op: str | type[Op] | Composite, inputs: Sequence[Any] | Mapping[str, Any] = (), /, **keywords: Any
) -> tuple[Any, Callable[[Any], Any]]:
    """Run an op as `execute` does, or a model, and return the outputs with a function for the backward pass.

    `backward(gradients)` takes an array or None for each output. It returns a gradient or None for each input that
    was given: the listed ones, then those given by keyword in the op's order. It can be called more than once.
    The inputs must not change before it is. `wrt` names the inputs whose gradients are wanted, by default all.
    If a model's inputs are a dict, so are its outputs and the gradients.
    """
    if isinstance(op, Composite):
        return by_graphs().of_model(op, inputs, **keywords)  # type: ignore[no-any-return]
    wrt = keywords.pop("wrt") if "wrt" in keywords and not _has_own(op, "wrt") else None
    site, arrays, wrap, out = _gradient_site(op, inputs, keywords)
    binding, op = site.binding, site.binding.op.name
    if wrt is not None:
        with blaming(op):
            wrt = wanted_positions(wrt, binding.names, arrays)
    try:
        call, run, result, _ = site.prepared(arrays, "gradient", wrt)
        targets = None if out is None else destinations.check(call, out)
        # The backward pass may read an input that a target overwrites.
        made, pull_back = run(*(destinations.apart_from(targets, arrays) if targets else arrays))
    except MemoryError as error:
        raise out_of_memory(op, error) from None
    forms = [(array.shape, array.dtype) for array in made]

    def backward(gradients: Sequence[Any]) -> list[Any]:
        with blaming(f"{op} backward"):
            checked = check_gradients(call.outputs, forms, gradients)
        try:
            found = pull_back(*checked)
        except MemoryError as error:
            raise out_of_memory(f"{op} backward", error) from None
        count = len(found)
        results = [found[at] if at < count and (wrt is None or at in wrt) else None for at in binding.positions]
        return [each if each is None else NDArray(each) for each in results] if wrap else results

    if targets:
        return destinations.result(call, out, destinations.fill(targets, made), wrap), backward
    return tuple.__new__(result, map(NDArray, made) if wrap else made), backward


def _gradient_site(op: str | type[Op], inputs: Any, keywords: dict[str, Any]) -> tuple[Site, list[Any], bool, Any]:
    """The site of a call of `vjp`, its inputs in declared order, whether to wrap the results, and its `out`."""
    outputs, platform = keywords.pop("outputs", None), keywords.pop("platform", None)
    values = [*inputs, *keywords.values(), None] if type(inputs) in _LISTS else []
    key: object = (op, None, outputs, platform, preferred_platform(), revision(), *keywords, *map(type, values))
    try:
        spelling = spellings.known.get(key)
        site = spelling and spelling.sites.get(spelling.attributes and spelling.attributes(values))
    except TypeError:  # something has no hash
        key = spelling = site = None
    if spelling and site:
        arrays = [*spelling.inputs(values)]
        return site, arrays, bool(spelling.handles and _unwrap(site.binding, arrays)), None
    names = [*keywords]
    binding, arrays, _, out = _bind_keywords(op, inputs, keywords | {"outputs": outputs})
    if isinstance(wrap := _unwrap(binding, arrays), Traced):
        raise UnsupportedError(f"{binding.op.name}: vjp cannot be used while a graph is traced")
    site = site_for(binding, platform, arrays)
    if key and values:
        spellings.remember(key, site, names, values, arrays)
    return site, arrays, wrap, out


def _has_own(op: str | type[Op], name: str) -> bool:
    """Whether the op has an attribute or an input of this name, which then comes before an option's."""
    return name in _own_names(op if isinstance(op, type) else registry[op])


@once_per_op
def _own_names(declared: type[Op]) -> frozenset[str]:
    return frozenset([*attribute_fields(declared), *input_names(declared)])


def _bind_keywords(
    op: str | type[Op], inputs: Sequence[Any], keywords: dict[str, Any]
) -> tuple[Binding, list[Any], Any, Any]:
    iargs, targs, bargs, outputs, platform, out = (
        keywords.pop(key, None) for key in ("iargs", "targs", "bargs", "outputs", "platform", "out")
    )
    lists = (iargs, targs, bargs, keywords.pop("dargs", NOT_GIVEN))
    binding, arrays = bind(op, inputs, lists, outputs, keywords)
    binding.accumulate(arrays, out)
    return binding, arrays, platform, out


def _solve_symbolically(op: str, inputs: Sequence[Any], keywords: dict[str, Any]) -> tuple[Call, str | None]:
    """Check a call on arrays or Specs without running it. Returns the Call, and the platform named, if any."""
    binding, values, platform, out = _bind_keywords(op, inputs, keywords)
    _unwrap(binding, values, specs=True)
    specs: list[Spec | None] = []
    for position, value in enumerate(values):
        if value is None or isinstance(value, Spec):
            specs.append(value)
        elif position in binding.shape_giving:
            specs.append(Spec(value.dtype, value.shape, shape_values(binding, position, value)))
        else:
            specs.append(spec_of(value))
    call = solve(binding.op, specs, binding.outputs)
    if platform is not None:
        with blaming(op):
            require_platform(platform)
    if out is not None:
        destinations.check(call, out)
    return call, platform
