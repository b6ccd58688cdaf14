"""The table of the layers that can be loaded, and what each is handed when it is traced.

A layer is a function `(scope, x, *, option=default, ...)`. Its keywords are the options that it understands.
"""

from __future__ import annotations

import inspect
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import attrs
import numpy as np

from nd.constants import Array
from nd.errors import ArgumentError, ShapeError, UnsupportedError, blaming
from nd.interop.files import parsing
from nd.shapes import is_float, show_shape

from .description import MOST_LAYERS, NETWORKS, PROJECTION, Layer, mapped
from .tensors import cast

Version: TypeAlias = tuple[int, int]
Options: TypeAlias = Mapping[str, Any]
Function = TypeVar("Function", bound=Callable[..., Any])

_DTYPES = {name: np.dtype(name) for name in ("float16", "float32", "float64")}
_DTYPES |= dict.fromkeys(("mixed_float16", "mixed_bfloat16"), _DTYPES["float32"])

# Options that change nothing in inference, or that are read elsewhere.
_ASIDE = re.compile(
    r".*(initializer|regularizer|constraint|momentum|dropout)|name|trainable|dtype|seed|batch_input_shape|"
    r"build_input_shape|input_length|input_dim|unit_forget_bias|unroll|implementation|use_cudnn|synchronized|"
    r"renorm|renorm_clipping|rate|noise_shape|autocast"
)


class Flow(NamedTuple):
    """A traced value, and the mask that Keras carries along with it."""

    value: Any
    mask: Any = None


class _Kind(NamedTuple):
    function: Callable[..., Any]
    options: frozenset[str]
    required: frozenset[str]
    weights: Callable[[Options], Mapping[str, object]]
    casts: bool
    keeps_integers: bool


_KINDS: dict[str, _Kind] = {}


def kind(
    *names: str,
    weights: Callable[[Options], Mapping[str, object]] = lambda _: {},
    casts: bool = True,
    keeps_integers: bool = False,
) -> Callable[[Function], Function]:
    """Enter a function in the table. `weights` says whether a layer has each weight, in Keras's names and order.

    With `casts`, the inputs are first cast to the layer's dtype; with `keeps_integers`, only those that are floats.
    """

    def enter(function: Function) -> Function:
        options = [each for each in inspect.signature(function).parameters.values() if each.kind is each.KEYWORD_ONLY]
        required = frozenset(each.name for each in options if each.default is each.empty)
        entry = _Kind(function, frozenset(each.name for each in options), required, weights, casts, keeps_integers)
        _KINDS.update(dict.fromkeys(names, entry))
        return function

    return enter


def operation(name: str, function: Callable[..., Any], spellings: Mapping[str, str]) -> None:
    """Enter a function of plain values in the table. A file may give it any argument as an option or in the call."""
    signature = inspect.signature(function)

    def call(scope: Scope, *arguments: Any, **keywords: Any) -> list[Flow]:
        given = {}
        for key, value in (scope.layer.options | keywords).items():
            if spellings.get(key, key) in signature.parameters and value is not None:
                given[spellings.get(key, key)] = value
            elif key != "name" and value is not None and value is not False:
                raise UnsupportedError(f"the argument {key!r} is not supported")
        arguments, given = mapped(lambda x: x.value if isinstance(x, Flow) else x, [list(arguments), given])
        try:
            signature.bind(*arguments, **given)
        except TypeError as error:
            raise UnsupportedError(f"the file does not hold a call that is supported: {error}") from None
        made = function(*arguments, **given)
        return [*map(Flow, made if isinstance(made, list) else [made])]

    kind(name, casts=False)(call)


def of_each_rank(pattern: str) -> list[str]:
    return [pattern.format(rank) for rank in (1, 2, 3)]


def kernel_and_bias(options: Options) -> dict[str, Any]:
    return dict(kernel=True, bias=options.get("use_bias", True))


def listed(inputs: Flow | list[Flow], least: int, most: int | None) -> list[Flow]:
    """The inputs of a layer that takes a list of them."""
    inputs = [inputs] if isinstance(inputs, Flow) else inputs
    if not least <= len(inputs) <= (most or len(inputs)):
        expected = least if least == most else f"{least} to {most or 'any number'}"
        raise ArgumentError(f"it has {len(inputs)} inputs, expected {expected}")
    return inputs


def weight_names(layer: Layer) -> list[str]:
    return [name for name, present in _KINDS[layer.kind].weights(layer.options).items() if present]


def check_count(layer: Layer, found: int, expected: int) -> None:
    if found != expected:
        raise ArgumentError(f"{layer} has {found} weights in the file, expected {expected}")


def dtype_of(layer: Layer) -> np.dtype[Any]:
    return _DTYPES[_policy(layer)]


def _policy(layer: Layer) -> str:
    policy = layer.options.get("dtype") or "float32"
    return str(policy["config"].get("name", policy["class_name"]) if isinstance(policy, dict) else policy)


def check_supported(model: Layer) -> None:
    """Refuse every unknown kind of layer and option, each once, all in one error."""
    if model.kind not in NETWORKS:
        raise UnsupportedError(f"the model is of the class {model.kind!r}, expected Sequential or Functional")
    faults = Counter(fault for layer in model.walk() for fault in _faults(layer))
    if faults:
        counted = ", ".join(f"{fault} ({count})" for fault, count in faults.items())
        raise UnsupportedError(
            f"these are not supported: {counted}. Rebuild them from Keras's own layers and keras.ops, "
            "or export the model to ONNX and load that"
        )


def _faults(layer: Layer) -> list[str]:
    if layer.kind not in _KINDS:
        return [layer.kind]
    entry = _KINDS[layer.kind]
    if layer.is_operation or layer.kind == PROJECTION:
        return []
    if not entry.required <= layer.options.keys():  # a .h5 file does not say whose class it is
        return [f"custom {layer.kind}"]
    unknown = [name for name in layer.options if name not in entry.options and not _ASIDE.fullmatch(name)]
    faults = [f"{name!r} of {layer.kind}" for name in unknown if layer.options[name] not in (None, False)]
    if entry.casts and _policy(layer) not in _DTYPES:
        faults.append(f"the dtype {_policy(layer)!r} of {layer.kind}")
    return faults


@attrs.define
class Tracing:
    """What all the layers of one model share while it is traced."""

    version: Version
    carried: dict[Layer, list[Any]]
    """The state of each stateful layer."""
    calls: int = 0
    unmasked: dict[int, Any] = attrs.Factory(dict)
    """By their ids, the values whose mask is gone: from Keras 3.8, MultiHeadAttention takes it off its inputs."""

    def apply(self, layer: Layer, *arguments: Any, **keywords: Any) -> list[Flow]:
        """Call a layer as Keras would, and return its outputs."""
        self.calls += 1
        if self.calls > MOST_LAYERS:
            raise UnsupportedError(f"the model is past the limit of {MOST_LAYERS:,} calls of layers")
        entry = _KINDS[layer.kind]
        with blaming(str(layer)), parsing("its configuration"):
            if keywords.pop("training", None):
                raise UnsupportedError("it is called with training=True, but only inference is supported")
            if keywords.keys() & entry.options:
                raise ArgumentError(f"it is called with {', '.join(keywords)}, expected no option among them")
            keywords = {name: value for name, value in keywords.items() if value is not None}
            mask = keywords.pop("mask", None)
            scope = Scope(self, layer, is_given_mask=mask is not None)
            (x, *others), keywords = mapped(self._as_found, [list(arguments), keywords])
            x = _with_masks(x, mask)
            if entry.casts:
                x = mapped(lambda each: scope.autocast(each, entry.keeps_integers), x)
            options = {name: value for name, value in layer.options.items() if name in entry.options}
            made = entry.function(scope, x, *others, **keywords, **options)
        flows = [made] if isinstance(made, Flow) else list(made)
        # Keras 3.0 to 3.3 look for the mask on the list itself, and find none to hand on.
        if isinstance(x, list) and (3, 0) <= self.version < (3, 4) and layer.kind not in NETWORKS:
            return [Flow(flow.value) for flow in flows]
        return flows

    def _as_found(self, x: Any) -> Any:
        return Flow(x.value) if isinstance(x, Flow) and id(x.value) in self.unmasked else x


def _with_masks(x: Any, masks: Any) -> Any:
    """The inputs under the masks that a call names. Either may be a list, and a lone mask is the first input's."""
    masks = masks if isinstance(masks, list) else [masks]
    if isinstance(x, list):
        return [*map(_with_masks, x, masks), *x[len(masks) :]]
    return x if masks[0] is None else Flow(x.value, masks[0].value)


@attrs.frozen
class Scope:
    """One layer being traced."""

    tracing: Tracing
    layer: Layer
    is_given_mask: bool = False
    """Whether the call has `mask=`, and does not just find one on its input."""

    @property
    def is_keras_2(self) -> bool:
        return self.tracing.version < (3,)

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self.layer)

    def cast(self, value: Any) -> Any:
        return cast(value, self.dtype)

    def autocast(self, x: Any, keeps_integers: bool) -> Flow:
        """An input in the layer's dtype. Keras 2 lets a constant be one."""
        value, mask = x if isinstance(x, Flow) else (self.number(x), None)
        return Flow(value if keeps_integers and not is_float(value.dtype) else self.cast(value), mask)

    def number(self, value: Any) -> Array:
        return np.asarray(value, self.dtype)

    def weight(self, name: str, shape: Sequence[Any]) -> Any:
        """The weight of this name, or None if the options leave it out."""
        array = self.layer.weights.get(name)
        if array is None:
            return None
        if array.shape != tuple(shape) or not is_float(array.dtype):
            found = f"{name} is {array.dtype} of shape {show_shape(array.shape)}"
            raise ShapeError(f"{found}, expected floats of shape {show_shape(shape)}")
        return array.astype(self.dtype, copy=False)

    def onward(self, mask: Any) -> Any:
        """The mask on the output of a recurrent layer or a wrapper. Keras 3.16 ends it there."""
        return mask if self.tracing.version < (3, 16) else None
