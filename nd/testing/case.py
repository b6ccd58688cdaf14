"""One call under test, with its arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from nd._core import dispatch
from nd._core.binding import BY_NAME, bind
from nd._core.execution import execute, infer, vjp
from nd.attributes import plain
from nd.call import Call, solve, spec_of
from nd.constants import Array
from nd.kernels import Purpose

_MOST_SHOWN = 48


@attrs.frozen(eq=False, repr=False)
class Case:
    """A call to check: the op's name, its input arrays, its attributes and the outputs asked for."""

    name: str
    inputs: Sequence[Any]
    """An array or None for each input, in declared order."""
    attributes: Mapping[str, Any]
    outputs: tuple[str, ...] | None = None
    flaw: str | None = None
    """Why the call is invalid, if it was made so on purpose. The op must then refuse it."""

    def with_inputs(self, inputs: Sequence[Any]) -> Case:
        return attrs.evolve(self, inputs=inputs)

    def replacing(self, position: int, array: Array | None) -> Case:
        return self.with_inputs([array if at == position else each for at, each in enumerate(self.inputs)])

    @property
    def present(self) -> list[int]:
        return [position for position, array in enumerate(self.inputs) if array is not None]

    def validate(self) -> Call:
        """The checked call, or the `nd.Error` with which the declaration refuses it."""
        binding, arrays = bind(self.name, self.inputs, BY_NAME, self.outputs, dict(self.attributes))
        specs = [None if a is None else spec_of(a, at in binding.shape_giving) for at, a in enumerate(arrays)]
        call = solve(binding.op, specs, binding.outputs)
        call.check_values(arrays)
        return call

    def accepting_platforms(self, purpose: Purpose, among: Sequence[str]) -> list[str]:
        """The platforms that accept this valid call."""
        call = self.validate()
        return [platform for platform in among if dispatch.accepts(platform, call, purpose)]

    def infer(self) -> Any:
        return infer(self.name, self.inputs, outputs=self.outputs, **self.attributes)

    def execute(self, platform: str | None) -> Any:
        return execute(self.name, self.inputs, outputs=self.outputs, platform=platform, **self.attributes)

    def vjp(self, platform: str | None) -> Any:
        return vjp(self.name, self.inputs, outputs=self.outputs, platform=platform, **self.attributes)

    def outline(self) -> str:
        """The call, with a Spec for each array."""
        specs = ", ".join(str(None if array is None else spec_of(array)) for array in self._listed())
        return f"{self.name}({specs}{self._keywords()})"

    def __repr__(self) -> str:
        """The outline, and the call as code if its arrays are small."""
        if any(self.inputs[position].size > _MOST_SHOWN for position in self.present):
            return self.outline()
        arrays = "".join(f"    {_as_code(array)},\n" for array in self._listed())
        return f"{self.outline()}\nnd.execute({self.name!r}, [\n{arrays}]{self._keywords()})"

    def _listed(self) -> Sequence[Any]:
        return self.inputs[: max(self.present, default=-1) + 1]

    def _keywords(self) -> str:
        keywords = {**self.attributes, **({} if self.outputs is None else {"outputs": self.outputs})}
        return "".join(f", {name}={plain(value)!r}" for name, value in keywords.items())


def _as_code(array: Array | None) -> str:
    if array is None:
        return "None"
    if not array.size:
        return f"np.zeros({array.shape}, {array.dtype.name!r})"
    exact = array if array.dtype.kind in "biuc" else array.astype(np.float64)
    return f"np.array({exact.tolist()}, {array.dtype.name!r})"
