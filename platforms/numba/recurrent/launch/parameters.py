"""A sweep's weights in the kernel's layout. Constants are laid out once; anything else when it may have changed."""

import functools
import itertools
import sys
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from nd._core.executor.pool import Pool
from nd._core.sites import picker
from nd.constants import Array, constant_ids, derived
from nd.ops.recurrent.views import Arrays, View, joined

from ...language import address_of, buffers
from ...matmul.packing import Blocks
from ..weights import low_precision
from ..weights.layouts import Prepared, packed, packed_transposed, unpacked
from .geometry import Geometry

Layout = Callable[[Blocks, np.dtype[Any]], Prepared]


class _Layouts(NamedTuple):
    name: str
    of_constant: Layout
    of_plain: Layout


class _Lent(NamedTuple):
    """Panels for weights that are not constants, which the next call fills again once this one is done with them."""

    panels: Sequence[Prepared | None]
    """For each matrix."""
    user: weakref.ref[Array]
    nbytes: int


_LARGEST_REFILLED = 2 * 2**20
"""Larger panels go back to the common workspace, since setting them up is little beside filling them."""


class ParameterPacker:
    """Lays out `job.Parameters` for one call shape."""

    def __init__(
        self, geometry: Geometry, transposed: Collection[int] | None = None, vectors: "_Vectors | None" = None
    ) -> None:
        """For a backward pass, `transposed` are the matrices that it multiplies by, and `vectors` the forward one's."""
        backward = transposed is not None
        self._matrices = [
            _Matrix(
                each.views if transposed is None or at in transposed else (),
                _layouts(geometry, at, backward),
                geometry.dtype,
            )
            for at, each in enumerate(geometry.recurrence.matrices)
        ]
        self.vectors = vectors or _Vectors(geometry)
        parts: list[_Matrix | _Vectors] = [*self._matrices, self.vectors]
        self.sources = [source for part in parts for source in part.sources]
        self._pick = picker(self.sources)
        self._matrix_sources = [source for matrix in self._matrices for source in matrix.sources]
        self._reads_in_place = not backward and geometry.reads_in_place
        self._in_place: tuple[object, Any] = (None, None)
        self._lent = Pool[_Lent]()
        self.key = sys.intern(repr([part.key for part in parts]))

    def of(self, arrays: Arrays) -> tuple[Any, ...]:
        """The kernel's tuple, which ends in the memory that its headers point into."""
        if not self._reads_in_place:
            return derived(self._pick(arrays), self.key, self._build, arrays)
        # The headers of matrices that are read in place say only where they lie, so they serve while they stay there.
        given: Any = arrays
        places: list[Any] = [(address_of(given[at]), given[at].strides) for at in self._matrix_sources]
        last_places, headers = self._in_place
        if places == last_places:
            return self.vectors.of(arrays), *headers
        parameters = derived(self._pick(arrays), self.key, self._build, arrays)
        if all(each is None or isinstance(each.memory, list) for each in parameters[-1]):
            self._in_place = places, parameters[1:-1]
        return parameters

    def _build(self, arrays: Arrays) -> tuple[Any, ...]:
        last = self._lent.take()
        spares = last.panels if last and last.user() is None else itertools.repeat(None)
        prepared, headers, panels, nbytes = [], [], [], 0
        for matrix, spare in zip(self._matrices, spares):  # noqa: B905
            each = matrix.of(arrays, spare) if matrix.sources else None
            prepared.append(each)
            headers.append(each and each.header)
            size = each.memory.memory.size if each and each.refill else 0
            panels.append(each if 0 < size <= _LARGEST_REFILLED else None)
            nbytes += size if panels[-1] else 0
        vectors = self.vectors.of(arrays)
        if nbytes:
            vectors = vectors[:]  # the call holds this view for as long as it reads the panels
            self._lent.keep(_Lent(panels, weakref.ref(vectors), nbytes), is_new=last is None)
        return vectors, *headers, prepared


class _Matrix:
    """Kept apart too, since a constant matrix often comes with a plain bias."""

    def __init__(self, views: Sequence[View], layouts: _Layouts, dtype: np.dtype[Any]) -> None:
        self._views, self._layouts, self._dtype = views, layouts, dtype
        self.sources, self.key = _sources(views), sys.intern(repr((layouts.name, views)))
        self._joined = joined(tuple(views))

    def of(self, arrays: Any, spare: Any) -> Prepared:
        """`spare` is None, or what an earlier call got and has done with."""
        for source in self.sources:
            if id(arrays[source]) not in constant_ids:
                break
        else:
            sources = [arrays[source] for source in self.sources]
            return derived(sources, self.key, lambda: self._layouts.of_constant(self._blocks(arrays), self._dtype))
        if spare is None:
            return self._layouts.of_plain(self._blocks(arrays), self._dtype)
        spare.refill(self._blocks(arrays))
        return cast(Prepared, spare)

    def _blocks(self, arrays: Arrays) -> Blocks:
        if len(self._joined) != 1:
            return [view.of(arrays) for view in self._views]
        depth, columns = self._views[0].shape
        stack: Array = self._joined[0].of(arrays).reshape(depth, len(self._views), columns).swapaxes(0, 1)
        return stack


class _Vectors:
    """The cell's vectors in one line, a block each. A block is the sum of its terms, which are Views or numbers."""

    def __init__(self, geometry: Geometry) -> None:
        recurrence, self._dtype = geometry.recurrence, geometry.dtype
        starts = [*itertools.accumulate([geometry.padded[width] for width in recurrence.step.vectors], initial=0)]
        self.shape = buffers.shape_for(1, starts[-1], self._dtype)
        self.terms = [
            (vector, slice(starts[vector], starts[vector] + recurrence.widths[width]), term)
            for vector, width in enumerate(recurrence.step.vectors)
            for term in recurrence.vectors[vector]
            if term
        ]
        self.sources = _sources([term for *_, term in self.terms if isinstance(term, View)])
        self.key = repr((self.terms, self.shape))
        self._last: tuple[object, Any] = (None, None)

    def of(self, arrays: Any) -> Array:
        """Comparing so few bytes with the last call's is much quicker than laying them out."""
        contents = [arrays[source].tobytes() for source in self.sources]
        last = self._last
        if contents != last[0]:
            last = self._last = contents, self._lay_out(arrays)
        buffer: Array = last[1]
        return buffer

    @np.errstate(all="ignore")
    def _lay_out(self, arrays: Arrays) -> Array:
        buffer = np.zeros(self.shape, self._dtype)
        row = buffers.contents(buffer)[0]
        for _, place, term in self.terms:
            row[place] += term.of(arrays) if isinstance(term, View) else term
        return buffer


def _layouts(geometry: Geometry, matrix: int, backward: bool) -> _Layouts:
    weights, coding, arrangement = (
        geometry.recurrence.matrices[matrix],
        geometry.recurrence.coding,
        geometry.arrangements[matrix],
    )
    if low := low_precision.layout_for(weights, coding):
        layout = functools.partial(low, arrangement)
        return _Layouts(f"{arrangement} {weights.precision} {coding}", layout, layout)
    if backward:
        return _Layouts("transposed", packed_transposed, functools.partial(packed_transposed, is_kept=False))
    layout = functools.partial(packed, arrangement)
    return _Layouts(
        str(arrangement), layout, unpacked if geometry.reads_in_place else functools.partial(layout, is_kept=False)
    )


def _sources(views: Sequence[View]) -> list[int]:
    return list({view.source: None for view in views if view.source is not None})
