"""A sweep's weights in the kernel's layout. Constants are laid out once; anything else on every call."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nd.constants import Array, derived, is_constant
from nd.ops.recurrent.precision import Precision
from nd.ops.recurrent.recurrence import Sweep
from nd.ops.recurrent.views import Arrays, View

from .. import buffers
from ..product import FEW_ROWS
from . import narrow, weights
from .cells import CellKernel
from .weights import Prepared

_WORTH_UNPADDING = 6  # multiply-adds saved for each sum, which pay for moving it

Layout = Callable[[Sequence[Array], np.dtype[Any]], Prepared]


class _Layouts(NamedTuple):
    name: str
    of_constant: Layout
    of_plain: Layout


def matrices(sweep: Sweep, cell: type[CellKernel]) -> list[Sequence[View]]:
    """The blocks of Wx, Wr and the projection, in the kernel's order. Empty for a matrix that is absent."""
    Wx = [sweep.Wx[cell.gate_blocks.index(block)] for block in range(len(sweep.Wx))]
    return [views if any(views) else () for views in (Wx, sweep.Wr, [sweep.projection])]


class Parameters:
    """Lays out `job.Parameters` for one call shape."""

    def __init__(self, sweep: Sweep, cell: type[CellKernel], block: int, dtype: np.dtype[Any], backward: bool) -> None:
        self._dtype = dtype
        T, B, inputs = sweep.x.shape
        Wx, Wr, projection = matrices(sweep, cell)
        layout = weights.transposed if backward else weights.packed
        lies = not backward and T * B <= FEW_ROWS
        full = _Layouts(
            layout.__name__, layout, weights.as_they_lie if lies else functools.partial(layout, is_kept=False)
        )
        gated = _narrow_layouts(sweep) or full
        self._matrices = [(views and (*views, *sweep.weight_scales), gated) for views in (Wx, Wr)] + [
            (projection, full)
        ]

        padding = 1 - sweep.units / block
        self.is_unpadded = (
            gated is full and not backward and len(Wx) > 1 and inputs * padding >= _WORTH_UNPADDING and padding > 0.1
        )
        """Whether Wx is packed as one block, whose product is then spread over those of the gates."""
        if self.is_unpadded:
            joined = (functools.partial(_joined, layout) for layout in (full.of_constant, full.of_plain))
            self._matrices[0] = (Wx, _Layouts("joined", *joined))

        slots = cell.vectors(sweep)
        self.vectors_shape = buffers.shape_for(1, len(slots) * block, dtype)
        places = [slice(index * block, index * block + sweep.units) for index in range(len(slots))]
        self.vector_terms = [(at, term) for at, slot in zip(places, slots, strict=True) for term in slot if term]

        vectors = [term for _, term in self.vector_terms if isinstance(term, View)]
        self._sources = _sources([*(view for views, _ in self._matrices for view in views), *vectors])
        self._keys = [repr((layouts.name, views)) for views, layouts in self._matrices]
        self._key = repr((self._keys, self.vector_terms, self.vectors_shape))

    def __call__(self, arrays: Any) -> tuple[Any, ...]:
        """The kernel's tuple, which ends in the memory that its headers point into."""
        if not self._sources:
            return self._build(arrays)
        return derived([*map(arrays.__getitem__, self._sources)], self._key, self._build, arrays)

    def are_constant(self, arrays: Arrays) -> bool:
        return all(is_constant(arrays[source]) for source in self._sources)

    def _build(self, arrays: Any) -> tuple[Any, ...]:
        prepared = [self._matrix(*matrix, key, arrays) for matrix, key in zip(self._matrices, self._keys, strict=True)]
        return *[each and each.header for each in prepared], self._vectors(arrays), prepared

    def _matrix(self, views: Sequence[View], layouts: _Layouts, key: str, arrays: Any) -> Prepared | None:
        """Cached apart too, since a constant matrix often comes with a plain bias."""
        if not views:
            return None
        sources = [arrays[source] for source in _sources(views)]
        layout = layouts.of_constant if all(map(is_constant, sources)) else layouts.of_plain
        return derived(sources, key, lambda: layout([view.of(arrays) for view in views], self._dtype))

    def _vectors(self, arrays: Arrays) -> Array:
        buffer = np.zeros(self.vectors_shape, self._dtype)
        line, filled = buffers.contents(buffer)[0], None
        for place, term in self.vector_terms:
            values = term.of(arrays) if isinstance(term, View) else term
            if place is filled:
                with np.errstate(all="ignore"):
                    line[place] += values
            else:
                line[filled := place] = values
        return buffer


def _joined(layout: Layout, blocks: Sequence[Array], dtype: np.dtype[Any]) -> Prepared:
    return layout([np.hstack(blocks)], dtype)


def _narrow_layouts(sweep: Sweep) -> _Layouts | None:
    by_precision = {Precision.FLOAT16: narrow.as_float16, Precision.INT8: narrow.as_int8}
    layout = (
        functools.partial(narrow.from_codes, sweep.coding) if sweep.coding else by_precision.get(sweep.weight_precision)
    )
    return None if layout is None else _Layouts(f"{sweep.weight_precision} {sweep.coding}", layout, layout)


def _sources(views: Sequence[View]) -> list[int]:
    return list({view.source: None for view in views if view.source is not None})
