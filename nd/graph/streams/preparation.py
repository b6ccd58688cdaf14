"""Preparing the models of a stream that follows time, for every call that its clock can make."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from nd.call import spec_of
from nd.constants import Array
from nd.shapes import Expr, Size, Spec, substitute, symbol

from ..feeds import match_inputs
from ..structure import Value
from ..transforms.streaming.chunks import LENGTHS
from .clock import ENDLESS
from .layout import ROWS, STEPS, Layout

if TYPE_CHECKING:
    from ..model import Model


def prepare(layout: Layout, time: Mapping[str, int], examples: Mapping[str, Spec | Array], primes_rows: bool) -> None:
    """The examples tell the free sizes but for rows and time, and the values of inputs without time or rows."""
    chunked, sizes = layout.chunked, _other_sizes(layout, examples)
    is_setting = {name: name not in time and layout.axes[name] is None for name in examples}
    values = {name: each for name, each in examples.items() if is_setting[name]}
    clock = np.array(0), np.array(False), np.full(len(chunked.lengths), ENDLESS)

    def for_chunks(model: Model, steps: Size, rows: Size = ROWS) -> None:
        known = {**sizes, str(STEPS): steps, str(ROWS): rows, str(LENGTHS): len(chunked.lengths)}
        specs: dict[str, Any] = model.inputs
        given = {name: Spec(spec.dtype, [substitute(n, known) for n in spec.shape]) for name, spec in specs.items()}
        model.prepare(given | values | dict(zip(list(specs)[len(layout.specs) :], clock, strict=False)))

    any_periods = chunked.period * symbol("periods")
    has_endings = None in chunked.timings
    if chunked.warm_up > 0:
        for_chunks(layout.at_edges, any_periods)
    for_chunks(layout.at_edges, chunked.lead_in, ROWS if primes_rows else 1)
    if has_endings or chunked.lead_out or chunked.period > 1:
        for_chunks(layout.at_edges, chunked.lead_out + chunked.period, ROWS if has_endings else 1)
    for_chunks(layout.steady, any_periods)


def _other_sizes(layout: Layout, examples: Mapping[str, Spec | Array]) -> dict[str, Size]:
    given = {name: each if isinstance(each, Spec) else spec_of(each) for name, each in examples.items()}
    sizes: dict[str, Size] = {}
    for name, spec in given.items():
        declared: Any = layout.specs[name]
        match_inputs([Value(name, declared)], [spec])
        pairs = zip(declared.shape, spec.shape, strict=True)
        sizes |= {str(own): size for own, size in pairs if isinstance(own, Expr) and isinstance(size, int)}
    return sizes
