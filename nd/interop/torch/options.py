"""The options that torch's layers lack, and the parameters that they add."""

import functools
from numbers import Real
from typing import Any, ClassVar

from torch import nn

from nd import ArgumentError
from nd._core.registry import built_in_first
from nd.errors import blaming
from nd.interop.weights.layouts import TORCH_NAMES

from .sweep import Cell

# Each parameter that torch lacks: the option that adds it, its size in units, and its initial value.
_ADDED_PARAMETERS = {
    "Wp": ("peepholes", 3, 0.0),
    "gateGain": ("layer_norm", 4, 1.0),
    "cellGain": ("layer_norm", 1, 1.0),
    "cellBias": ("layer_norm", 1, 0.0),
}
_CLIPS = ("gate_clip", "cell_clip", "projection_clip")
_OPTIONS = ("peepholes", "layer_norm", *_CLIPS, "recurrent_dropout")


class Options(nn.Module):
    """The settings of a layer or cell. Each that torch lacks is off by a default on the class."""

    _op: ClassVar[str]
    input_size: int
    hidden_size: int
    bias: bool
    proj_size = 0

    peepholes = False
    layer_norm = False
    gate_clip = 0.0
    cell_clip = 0.0
    projection_clip = 0.0
    recurrent_dropout = 0.0

    def reset_parameters(self) -> None:
        super().reset_parameters()  # type: ignore[misc]
        self._reset_added_parameters()

    def extra_repr(self) -> str:
        return ", ".join([super().extra_repr(), *(f"{name}={value}" for name, value in self._added_options().items())])

    def _suffixes(self) -> tuple[str, ...]:
        """The end of the parameters' names, for each layer and direction."""
        raise NotImplementedError

    def _added_options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _OPTIONS if getattr(self, name)}

    def _add_options(self, **options: Any) -> None:
        vars(self).update(options)
        if not isinstance(rate := self.recurrent_dropout, Real) or isinstance(rate, bool) or not 0 <= float(rate) <= 1:
            raise ArgumentError(f"{type(self).__name__}: recurrent_dropout is {rate!r}, expected a number from 0 to 1")
        attributes = self._cell().attributes
        with blaming(type(self).__name__):
            built_in_first[self._op]._build(attributes)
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

    def _cell(self) -> Cell:
        nonlinearity = self.nonlinearity if self._op == "rnnLayer" else None
        values = self.peepholes, self.layer_norm, self.gate_clip, self.cell_clip, self.projection_clip
        rate = self.recurrent_dropout if self.training else 0
        return _cell_of(type(self).__name__, self._op, self.bias, self.proj_size, nonlinearity, *values, rate)


@functools.lru_cache(maxsize=256, typed=True)
def _cell_of(module: str, op: str, bias: bool, proj_size: int, nonlinearity: str | None, *values: Any) -> Cell:
    options = {name: value for name, value in zip(_OPTIONS, values, strict=True) if value}
    attributes = {name: value for name, value in options.items() if name in _CLIPS}
    if op == "rnnLayer":
        if nonlinearity not in ("tanh", "relu"):
            raise ArgumentError(f"{module}: nonlinearity is {nonlinearity!r}, expected 'tanh' or 'relu'")
        attributes["candidate_activation"] = nonlinearity
    weights = ["Wx", "Wr", *(["b", "br"] if bias else []), *(["Wproj"] if proj_size else [])]
    weights += [name for name, (option, _, _) in _ADDED_PARAMETERS.items() if option in options]
    refusal = f"{module} has {', '.join(options)}, which torch's own layer lacks" if options else None
    return Cell(op, attributes, tuple(weights), refusal)
