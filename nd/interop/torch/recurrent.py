"""What layers and cells share: the added options, freezing, checking tensors, and one sweep in one direction."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NoReturn, Self

import torch
from torch import Tensor, nn

from nd._core.registry import built_in_first as registry
from nd.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError, blaming
from nd.interop.weights.layouts import TORCH_NAMES
from nd.ndarray import constant
from nd.shapes import show_shape

from .autograd import TRANSPOSED, Crossing, Request, as_numpy, call

# Each parameter that torch lacks: the option that adds it, its size in units, and its initial value.
_ADDED_PARAMETERS = {
    "Wp": ("peepholes", 3, 0.0),
    "gateGain": ("layer_norm", 4, 1.0),
    "cellGain": ("layer_norm", 1, 1.0),
    "cellBias": ("layer_norm", 1, 0.0),
}
STATES = ("hI", "cI", "hL", "cL")
_MATRICES = dict.fromkeys(("Wx", "Wr", "Wproj"), TRANSPOSED)
_CLIPS = ("gate_clip", "cell_clip", "projection_clip")
_NO_EXPORT = "nd's layers cannot be traced, scripted or exported; call swap(model, back=True) first"


class Recurrent(nn.Module):
    """Goes in front of a `torch.nn` class and replaces its arithmetic.

    All that it adds has a default on the class, so one of torch's modules becomes one of these by a change of class.
    """

    _op: ClassVar[str]
    _state_names: ClassVar[tuple[str, ...]] = ("h_0",)
    input_size: int
    hidden_size: int
    bias: bool
    proj_size = 0

    peepholes = False
    layer_norm = False
    gate_clip = 0.0
    cell_clip = 0.0
    projection_clip = 0.0

    _constants: dict[str, dict[str, Any]] | None = None
    """None unless frozen. It is filled on first need, by the suffix of the parameters' names."""

    def freeze(self) -> Self:
        """Make the parameters constants, which are packed once and get no gradient.

        `load_state_dict` and `to` are followed. After any other change to a parameter, call this again.
        """
        self._constants = {}
        return self

    def unfreeze(self) -> Self:
        """Read the parameters on every call again."""
        vars(self).pop("_constants", None)
        return self

    def reset_parameters(self) -> None:
        super().reset_parameters()  # type: ignore[misc]
        self._reset_added_parameters()
        self._forget_constants()

    def extra_repr(self) -> str:
        return ", ".join([super().extra_repr(), *(f"{name}={value}" for name, value in self._added_options().items())])

    def __prepare_scriptable__(self) -> NoReturn:
        raise UnsupportedError(f"{type(self).__name__}: {_NO_EXPORT}")

    def _suffixes(self) -> Sequence[str]:
        """The end of the parameters' names, for each layer and direction."""
        raise NotImplementedError

    def _added_options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("peepholes", "layer_norm", *_CLIPS) if getattr(self, name)}

    def _add_options(self, **options: Any) -> None:
        vars(self).update(options)
        with blaming(type(self).__name__):
            registry[self._op]._build(self._attributes())
            if self.projection_clip and not self.proj_size:
                raise ArgumentError(f"projection_clip is {self.projection_clip}, but there is no proj_size")
        like = next(self.parameters())
        for suffix in self._suffixes():
            for name, (option, blocks, _) in _ADDED_PARAMETERS.items():
                if getattr(self, option):
                    setattr(self, TORCH_NAMES[name] + suffix, nn.Parameter(like.new_empty(blocks * self.hidden_size)))
        self._reset_added_parameters()

    def _reset_added_parameters(self) -> None:
        for suffix in self._suffixes():
            for name, (option, _, initial) in _ADDED_PARAMETERS.items():
                if getattr(self, option):
                    nn.init.constant_(getattr(self, TORCH_NAMES[name] + suffix), initial)

    def _forget_constants(self) -> None:
        if self._constants:
            self._constants = {}

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        self._forget_constants()
        return super()._apply(fn, recurse)  # type: ignore[no-untyped-call]

    def _load_from_state_dict(self, *arguments: Any, **keywords: Any) -> None:
        self._forget_constants()
        super()._load_from_state_dict(*arguments, **keywords)

    def _attributes(self) -> dict[str, Any]:
        attributes: dict[str, Any] = {name: getattr(self, name) for name in _CLIPS if getattr(self, name)}
        if self._op == "rnnLayer":
            if self.nonlinearity not in ("tanh", "relu"):
                raise ArgumentError(f"nonlinearity is {self.nonlinearity!r}, expected 'tanh' or 'relu'")
            attributes["candidate_activation"] = self.nonlinearity
        return attributes

    def _weights(self, suffix: str) -> dict[str, Any]:
        """One direction's weights under the op's names. They are read by name, so pruning and weight norm apply."""
        if self._constants and suffix in self._constants:
            return self._constants[suffix]
        names = ["Wx", "Wr", *(["b", "br"] if self.bias else []), *(["Wproj"] if self.proj_size else [])]
        names += [name for name, (option, _, _) in _ADDED_PARAMETERS.items() if getattr(self, option)]
        weights = {}
        for name in names:
            weights[name] = getattr(self, TORCH_NAMES[name] + suffix)
            check_tensor(TORCH_NAMES[name] + suffix, weights[name])
        if self.bias and self._op == "lstmLayer":
            weights["b"] = weights["b"] + weights.pop("br")
        if self._constants is not None:
            weights = self._constants[suffix] = {name: constant(as_numpy(each).T) for name, each in weights.items()}
        return weights

    def _sweep(
        self,
        suffix: str,
        x: Tensor,
        state: Sequence[Tensor],
        crossings: Mapping[str, Crossing],
        lengths: Any = None,
        **options: Any,
    ) -> tuple[Tensor, ...]:
        """Run one direction of one layer. The crossings make x time-major, and the states [B, H]."""
        inputs = dict(zip(("hI", "cI"), state, strict=False), x=x, seqLen=lengths, **self._weights(suffix))
        return call(Request(self._op, inputs, self._attributes() | options, {**_MATRICES, **crossings}))

    def _checked_input(self, input: Tensor, axes: Sequence[str]) -> Tensor:
        """`axes` come before the features. The one named B may be left out."""
        is_symbolic = isinstance(input, torch.fx.Proxy)
        if is_symbolic or torch.jit.is_tracing() or torch.compiler.is_exporting():  # type: ignore[attr-defined, no-untyped-call]
            raise UnsupportedError(_NO_EXPORT)
        input = self._checked_values("input", input)
        if input.ndim - 1 not in (len(axes), len(axes) - ("B" in axes)) or input.shape[-1] != self.input_size:
            shapes = [(*axes, self.input_size), (*(axis for axis in axes if axis != "B"), self.input_size)]
            expected = " or ".join(map(show_shape, dict.fromkeys(shapes)))
            raise ShapeError(f"input has shape {show_shape(input.shape)}, expected {expected}")
        return input

    def _checked_state(self, hx: Any, leading: tuple[int, ...]) -> list[Tensor]:
        """h_0, and c_0 for an LSTM. Empty if there is no `hx`."""
        if hx is None:
            return []
        names = self._state_names
        if len(names) > 1 and not (isinstance(hx, tuple | list) and len(hx) == len(names)):
            raise ArgumentError(f"hx is a {type(hx).__name__}, expected the pair (h_0, c_0)")
        state = [self._checked_values(*each) for each in zip(names, hx if len(names) > 1 else [hx], strict=True)]
        for name, part, width in zip(
            names, state, (self.proj_size or self.hidden_size, self.hidden_size), strict=False
        ):
            if part.shape != (*leading, width):
                raise ShapeError(f"{name} has shape {show_shape(part.shape)}, expected {show_shape((*leading, width))}")
        return state

    def _checked_values(self, name: str, tensor: Tensor) -> Tensor:
        check_tensor(name, tensor)
        dtype = getattr(self, TORCH_NAMES["Wx"] + self._suffixes()[0]).dtype
        if tensor.dtype is dtype:
            return tensor
        if torch.is_autocast_enabled("cpu") and tensor.is_floating_point():
            return tensor.to(dtype)
        raise DTypeError(f"{name} is {tensor.dtype}, expected {dtype} like the parameters; cast it with .to({dtype})")


class GateClipped(Recurrent):
    """A module whose only added option is `gate_clip`."""

    def __init__(self, *arguments: Any, gate_clip: float = 0.0, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._add_options(gate_clip=gate_clip)


def check_tensor(name: str, tensor: object) -> None:
    if not isinstance(tensor, Tensor):
        raise ArgumentError(f"{name} is a {type(tensor).__name__}, expected a tensor")
    if not tensor.is_cpu:
        raise UnsupportedError(f"{name} is on the device {tensor.device}, expected the CPU; move it with .cpu()")
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise UnsupportedError(f"{name} is a sparse or nested tensor, expected a dense one")
