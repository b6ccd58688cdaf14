"""The op that a graph makes of a loop whose body is a cell, and the Recurrences of any recurrent call."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import attrs

from nd import shapes
from nd._core.declaration import Op
from nd._core.traits import CheckingWeights, Range, RangeChecked
from nd.call import Call, need_values
from nd.shapes import Spec, Typed, symbol

from ..recurrent.precision import Precision, check_fits_float16
from ..recurrent.recurrence import Order, sweeps_of, views_of
from ..recurrent.views import View
from .built_in import Variant, recurrence_of, variant_of
from .recurrence import Recurrence, Weights
from .step import Step


class Part(NamedTuple):
    """Some columns of one of the op's `arrays` or outputs, and for a matrix some of its rows."""

    source: int
    start: int
    stop: int
    top: int = 0
    bottom: int | None = None

    def of(self, views: Sequence[View]) -> View:
        view = views[self.source]
        return (view if self.bottom is None else view[self.top : self.bottom])[..., self.start : self.stop]


class Form(NamedTuple):
    """The dtype and the shape of an array, with "T" and "B" for the steps and the rows."""

    dtype: str
    shape: tuple[int | str, ...]

    @property
    def pattern(self) -> shapes.Pattern:
        return Typed(self.dtype)[tuple([symbol(size) if isinstance(size, str) else size for size in self.shape])]


@attrs.frozen(slots=False, kw_only=True, repr=False)
class CellScan(RangeChecked, CheckingWeights, Op):
    """A Step over time. Only a pass makes this op, so it is not in the registry. `Recurrence` describes the fields."""

    name = "CellScan"

    step: Step
    widths: tuple[int, ...]
    is_reversed: bool
    takes: tuple[Form, ...]
    gives: tuple[Form, ...]
    inputs: tuple[Part, ...]
    firsts: tuple[Part, ...]
    vectors: tuple[Part, ...]
    matrices: tuple[tuple[Precision, tuple[Part, ...]], ...]
    outputs: tuple[Part, ...]
    lasts: tuple[Part, ...]

    def infer(self, lengths: Spec | None = None, *arrays: Spec) -> list[Spec]:
        patterns = {f"arrays[{at}]": form.pattern for at, form in enumerate(self.takes)}
        given = dict(zip(patterns, arrays, strict=True))
        if lengths:
            patterns["lengths"], given["lengths"] = Form("int64", ("B",)).pattern, lengths
        solution = shapes.solve(patterns, given)
        return [solution.spec(form.pattern) for form in self.gives]

    @property
    def why_no_gradient(self) -> str | None:
        lower = [precision for precision, _ in self.matrices if precision is not Precision.FULL]
        return f"weight_precision={lower[0].value!r} is for inference only" if lower else None

    @functools.cached_property
    def checked_inputs(self) -> tuple[int, ...]:  # type: ignore[override]
        halved = [parts for precision, parts in self.matrices if precision is Precision.FLOAT16]
        return tuple({1 + part.source: None for parts in halved for part in parts})

    def value_ranges(self, *inputs: Any) -> Sequence[Range] | None:
        return [Range(0, 0, self._extent(inputs[1:])[0])] if inputs[0] else []

    def check_values(self, *inputs: Any) -> None:
        if (lengths := inputs[0]) is not None:
            steps = self._extent(inputs[1:])[0]
            need_values("lengths", lengths, (lengths >= 0) & (lengths <= steps), f"a whole number from 0 to {steps}")
        for position in self.checked_inputs:
            check_fits_float16("a weight", inputs[position])

    def recurrence(self, call: Call) -> Recurrence:
        (lengths, *given), made = (list(each.values()) for each in views_of(call))
        steps, rows = self._extent(given)
        leaves = {"Input": self.inputs, "Vector": self.vectors}
        return Recurrence(
            step=self.step,
            widths=self.widths,
            steps=steps,
            rows=rows,
            order=Order.REVERSE if self.is_reversed else Order.FORWARD,
            lengths=lengths,
            keep_idle_state=True,
            inputs=tuple([part.of(given) for part in self.inputs]),
            firsts=tuple([part.of(given) for part in self.firsts]),
            outputs=tuple([part.of(made) for part in self.outputs]),
            lasts=tuple([part.of(made) for part in self.lasts]),
            vectors=[[part.of(given)] for part in self.vectors],
            matrices=[Weights(tuple([part.of(given) for part in parts]), each) for each, parts in self.matrices],
            fixed=frozenset(
                (op, at)
                for op, parts in leaves.items()
                for at, part in enumerate(parts)
                if not is_wanted(call, 1 + part.source) or self.takes[part.source].dtype == "bool"
            ),
        )

    def _extent(self, arrays: Sequence[Any]) -> tuple[Any, Any]:
        pairs = zip(self.takes, arrays, strict=True)
        sizes = {name: size for form, array in pairs for name, size in zip(form.shape, array.shape, strict=True)}
        return sizes["T"], sizes["B"]


def is_wanted(call: Call, position: int) -> bool:
    """Whether the gradient of this input is."""
    return call.wrt is None or position in call.wrt


def recurrences_of(call: Call, widen: Callable[[Variant], Variant] = lambda own: own) -> Sequence[Recurrence]:
    """What a concrete call computes. `widen` may give a built-in cell a step with more options than it uses."""
    if isinstance(call.op, CellScan):
        return [call.op.recurrence(call)]
    return [recurrence_of(sweep, widen(variant_of(sweep))) for sweep in sweeps_of(call)]
