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
from .geometry import Geometry
from .weights import Prepared

Layout = Callable[[Sequence[Array], np.dtype[Any]], Prepared]


class _Layouts(NamedTuple):
    name: str
    of_constant: Layout
    of_plain: Layout


class Parameters:
    """Lays out `job.Parameters` for one call shape."""

    def __init__(self, geometry: Geometry, backward: bool) -> None:
        sweep, cell, block, dtype = geometry.sweep, geometry.cell, geometry.block, geometry.dtype
        self._dtype = dtype
        layout = weights.transposed if backward else weights.packed
        lies = not backward and geometry.steps * geometry.rows <= FEW_ROWS
        of_plain = weights.as_they_lie if lies else functools.partial(layout, is_kept=False)
        full = _Layouts(layout.__name__, layout, of_plain)
        joined = _Layouts("joined", functools.partial(_joined, layout), functools.partial(_joined, of_plain))
        gated = _narrow_layouts(sweep) or full
        Wx, Wr, projection = geometry.matrices
        self._matrices = [
            (Wx + sweep.weight_scales, joined if geometry.is_unpadded and not backward else gated),
            (Wr + sweep.weight_scales, gated),
            (projection, full),
        ]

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

    @np.errstate(all="ignore")
    def _vectors(self, arrays: Arrays) -> Array:
        buffer = np.zeros(self.vectors_shape, self._dtype)
        line = buffers.contents(buffer)[0]
        for place, term in self.vector_terms:
            line[place] += term.of(arrays) if isinstance(term, View) else term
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
