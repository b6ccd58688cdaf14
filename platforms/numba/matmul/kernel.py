"""The matrix kernel: out = init + a @ w, a register tile at a time.

Every tile sums an element's products along the depth, in the same order. So an element's bits depend neither on
the tile it falls in nor on the rows and columns around it: not on the batch, the chunking or the threads.
"""

import enum
import functools
from typing import Any

import numpy as np

from ..language import (
    CACHE_LINE,
    NO,
    TARGET,
    Bool,
    Int,
    Matrix,
    Number,
    Pointer,
    Record,
    Storage,
    Variable,
    Vector,
    call,
    cases,
    context,
    each,
    either,
    fma,
    greatest,
    least,
    repeat_while,
    round_up,
    select,
    splat,
    subroutine,
    when,
)
from ..language.cpu.amx import HAS_AMX
from ..language.cpu.caches import CACHES
from ..runtime.loader import compiled
from . import int8, int16
from .amx import byte_sums

_MOST_ROWS = 6
FEW_ROWS = _MOST_ROWS
"""A product with at most this many rows reads w only once, so packing w for it costs more than it saves."""

# By the number of registers, the width of a tile of 1 to 6 rows. Its sums and its shorter side must fit in them.
_TILE_VECTORS = {16: (8, 6, 4, 3, 2, 2), 32: (8, 8, 6, 4, 4, 4)}
_UNROLL = 4
_FETCHES = max(TARGET.vector_bytes * _UNROLL // (2 * CACHE_LINE), 1)  # a turn and panel: two strips then fetch it all
_BLOCK_DEPTH = 512  # a strip of a that is this deep stays in the nearest cache

# AMD's cores stream a w this large from their last cache unaided. Crowding prefetches into few strips slows them.
_STREAMED_BYTES = 5 * 2**20 if TARGET.cpu.startswith("znver") else 0
_FEW_STRIPS = 3


class Form(enum.Enum):
    """The layout of a and w. Each has a kernel of its own, since a tile has no registers to spare for more strides."""

    PACKED = "packed"
    """w is in panels one vector wide, `w_stride` apart."""
    FLOAT16 = "float16"
    """As PACKED, with w stored as float16."""
    INT8 = "int8"
    """w is in the panels of `int8`, and the rows of a are rounded to bytes first."""
    INT16 = "int16"
    """As INT8, with `int16`."""
    ROWS = "rows"
    """w is in rows, `w_stride` apart."""
    OUTER = "outer"
    """As ROWS, with a stored transposed: out = init + aᵀ @ w. The rows of w are padded to whole vectors."""

    def __str__(self) -> str:
        return self.value


INTEGERS = {Form.INT8: int8, Form.INT16: int16}
"""For each form that multiplies integers, the module that lays them out, multiplies them and scales their sums."""


class Product(Record):
    """The arguments of out [rows, columns] = init + a [rows, depth] @ w [depth, columns]. Strides are in bytes."""

    rows: Int
    columns: Int
    depth: Int
    a: Pointer
    a_stride: Int
    w: Pointer
    w_stride: Int
    has_init: Bool
    init: Pointer
    init_stride: Int
    out: Pointer
    out_stride: Int
    backwards: Bool
    """Visit the columns from last to first. A caller that alternates finds part of w still in cache."""
    apart: Int
    """This much of the depth, at its end, is summed from zero and then added to the rest. `kernels.spans` says why."""
    all_columns: Int
    """Of the matrix that w is a part of, if it is one. Their size says whether w has to come from far memory."""
    rounding: Pointer
    """For INT8: an `int8.Rounding`."""
    scratch: Pointer
    """For integers: `codes.scratch_bytes` of memory."""

    # The kernel sets these itself, for each strip of rows in a block of columns:
    strip: Int
    next_block: Int
    """The distance in vectors to the block of w that comes next, or 0 if that is not to be prefetched."""
    fetch_step: Int
    """The bytes of each of that block's panels from one prefetch to the next."""


def product_routine(form: Form, dtype: np.dtype[Any]) -> int:
    """The address of the compiled kernel, which `multiply` takes."""
    return compiled(product, dtype, form=form).address


def depth_stride(form: Form) -> int:
    """The bytes from one row of w to the next, within a panel."""
    return TARGET.vector_bytes // (2 if form is Form.FLOAT16 else 1)


def multiply(
    routine: Pointer,
    size: tuple[Number, Number, Number],
    a: Matrix,
    w: Matrix,
    out: Matrix,
    init: Matrix | None,
    **more: Any,
) -> None:
    """Emit a call of the kernel. `size` is the rows, the columns and the depth. `init` may be `out` itself."""
    rows, columns, depth = size
    fields = dict(rows=rows, columns=columns, depth=depth, a=a.start, a_stride=a.stride, w=w.start, w_stride=w.stride)
    if init is not None:
        fields |= dict(has_init=1, init=init.start, init_stride=init.stride)
    call(routine, Product.build(out=out.start, out_stride=out.stride, **fields | more))


def product(whole: Product, *, form: Form) -> None:
    """The kernel. A few rows make one strip across all of w, and more are multiplied block by block."""
    if integers := INTEGERS.get(form):
        a = Matrix(whole.a, whole.a_stride)
        codes = integers.round_rows(a, whole.rows, whole.depth, whole.rounding, whole.scratch)
        whole = whole.changed(a=codes.start, a_stride=codes.stride)
    on_amx = form is Form.INT8 and HAS_AMX
    for has_few in either(whole.rows <= _MOST_ROWS):
        if has_few:
            for rows in cases(whole.rows, range(1, _MOST_ROWS + 1), first=1):
                _strip(whole, form=form, rows=rows)
        elif on_amx:
            _on_amx(whole)
        else:
            _in_blocks(whole, form=form)


@subroutine
def _on_amx(p: Product) -> None:
    """Many rows in int8, on a CPU that has tile registers."""
    a, w, steps = Matrix(p.a, p.a_stride), Matrix(p.w, p.w_stride), int8.packed_depth(p.depth)
    init, out, columns, has_init = Matrix(p.init, p.init_stride), Matrix(p.out, p.out_stride), p.columns, p.has_init
    for sums in byte_sums(a, w, p.rows, _vectors(p), steps, p.backwards):
        column = sums.panel * context().lanes
        scaled = int8.scaling(w.at(sums.panel) + steps * TARGET.vector_bytes)
        for is_usual in either(~has_init & (column + context().lanes <= columns)):
            for row in each(sums.row, sums.row + sums.rows):
                start, numbers = Variable(splat(0.0)), a.at(row) + 4 * steps
                if is_usual:
                    out[row, column] = scaled(sums.values[row - sums.row, 0], numbers, start.value)
                    continue
                with when(has_init):
                    start.value = init.at(row, column).load_first(columns - column)
                total = scaled(sums.values[row - sums.row, 0], numbers, start.value)
                out.at(row, column).store_first(columns - column, total)


@subroutine
def _in_blocks(whole: Product, *, form: Form) -> None:
    """Cut the depth into blocks. Each adds to the output of the one before."""
    # The depth stays in one block if part of it is summed apart, and for integers, whose scales follow the codes.
    deepest = greatest(whole.depth, 1)
    block_depth = deepest if form in INTEGERS else select(whole.apart > 0, deepest, _BLOCK_DEPTH)
    for done in each(0, deepest, block_depth):
        is_first = done.equals(0)
        part = whole.changed(
            depth=least(whole.depth - done, block_depth),
            a=whole.a + done * _a_steps(whole, form)[1],
            w=whole.w + done * _w_steps(whole, form)[1],
            has_init=whole.has_init | ~is_first,
            init=select(is_first, whole.init, whole.out),
            init_stride=select(is_first, whole.init_stride, whole.out_stride),
        )
        _across_blocks(part, form)


def _across_blocks(p: Product, form: Form) -> None:
    """Cut the columns into blocks, and pass every strip of rows over one block before the next."""
    vectors, block, lanes = _vectors(p), _block_width(p, form), context().lanes
    w_across = _w_steps(p, form)[0]
    # Three vectors of columns fill a tile of four rows, and would leave half of one of six idle.
    strips = select(vectors.equals(3), round_up(p.rows, 4) // 4, round_up(p.rows, _MOST_ROWS) // _MOST_ROWS)
    # A small w is likely to be in the second-level cache already.
    size = greatest(p.all_columns // lanes, vectors) * _panel_bytes(p, form)
    prefetches = (size > CACHES.second // 2) & ((strips > _FEW_STRIPS) | (size > _STREAMED_BYTES))
    fetch_step = (depth_stride(form) * _UNROLL // _FETCHES + strips - 1) // strips
    for passed in each(0, vectors, block):
        first = select(p.backwards, greatest(vectors - passed - block, 0), passed)
        row = Variable(Int.of(0))
        for strip in each(0, strips):
            height = Variable(p.rows - row.value)
            with when(strip < strips - 1):  # 8 rows are 4 + 4, which beats 6 + 2
                height.value = (height.value + strips - strip - 1) // (strips - strip)
            part = p.changed(
                columns=least(p.columns - first * lanes, least(block, vectors - passed) * lanes),
                a=p.a + row.value * _a_steps(p, form)[0],
                w=p.w + first * w_across,
                init=Matrix(p.init, p.init_stride).at(row.value, first * lanes),
                out=Matrix(p.out, p.out_stride).at(row.value, first * lanes),
                next_block=select(prefetches, select(p.backwards, 0 - block, block), 0),
                strip=strip,
                fetch_step=fetch_step,
            )
            for rows in cases(height.value, range(1, _MOST_ROWS + 1), first=1):
                _strip(part, form=form, rows=rows)
            row.value += height.value


def _vectors(p: Product) -> Int:
    return round_up(p.columns, context().lanes) // context().lanes


def _steps(p: Product, form: Form) -> Int:
    """How many multiply-adds make one vector of sums."""
    steps: Int = INTEGERS[form].packed_depth(p.depth) if form in INTEGERS else p.depth
    return steps


def _panel_bytes(p: Product, form: Form) -> Int:
    return greatest(_steps(p, form), 1) * depth_stride(form)


def _block_width(p: Product, form: Form) -> Int:
    """The width of a block of columns in vectors, chosen so that the blocks are about equal.

    A block stays in the second-level cache, beside the next, while every row passes over it. All of a is read again for
    each block, so the blocks grow with a.
    """
    tile, a_bytes = _TILE_VECTORS[TARGET.registers][-1], p.rows * _steps(p, form) * context().dtype.itemsize
    size = least(greatest(a_bytes, CACHES.second // 8), CACHES.second * 3 // 8)
    widest = greatest(size // (_panel_bytes(p, form) * tile), 1) * tile
    width = Variable(greatest(_vectors(p), 1))
    with when(width.value > widest):
        blocks = (width.value + widest - 1) // widest
        width.value = round_up((width.value + blocks - 1) // blocks, tile)
    return width.value


@subroutine
def _strip(p: Product, *, form: Form, rows: int) -> None:
    """Compute a strip of up to six rows across all the columns of `p`, tile by tile."""
    widest = _TILE_VECTORS[TARGET.registers][rows - 1]
    whole = p.columns // context().lanes if form is Form.ROWS else _vectors(p)
    left = Variable(whole)
    with repeat_while(lambda: left.value > 0):
        # A narrow tile waits on its own sums, so the last two share what is left.
        width = select(left.value <= widest, left.value, least((left.value + 1) // 2, widest))
        vector = select(p.backwards, left.value - width, whole - left.value)
        for vectors in cases(width, range(1, widest + 1), first=1):
            _tile(Product(p.pointer), vector, form, rows, vectors)
        left.value -= width
    if form is Form.ROWS:
        with when(whole < _vectors(p)):
            _tile(p, whole, form, rows, 1, w_ends=True)


def _tile(p: Product, vector: Int, form: Form, rows: int, vectors: int, w_ends: bool = False) -> None:
    """Compute `rows` by `vectors` sums in registers, starting at the column of vector number `vector`.

    With `w_ends` the rows of w end inside the vector, so their loads are masked.
    """
    lanes = context().lanes
    a_across, a_down = _a_steps(p, form)
    w_across, w_down = _w_steps(p, form)
    a, w = Variable(p.a), Variable(p.w + vector * w_across)
    init = Matrix(p.init, p.init_stride).from_(0, vector * lanes)
    out = Matrix(p.out, p.out_stride).from_(0, vector * lanes)
    last_lanes = p.columns - (vector + vectors - 1) * lanes
    places = [(r, v) for r in range(rows) for v in range(vectors)]

    def element(matrix: Matrix, r: int, v: int) -> Vector:
        return matrix[r, v * lanes] if v < vectors - 1 else matrix.at(r, v * lanes).load_first(last_lanes)

    def load_init() -> dict[tuple[int, int], Variable[Vector]]:
        loaded = {place: Variable(splat(0.0)) for place in places}
        with when(p.has_init):
            for place, total in loaded.items():
                total.value = element(init, *place)
        return loaded

    integers, adds_init_last = INTEGERS.get(form), form in (*INTEGERS, Form.OUTER)
    storage = Storage.FLOAT16 if form is Form.FLOAT16 else Storage.FULL
    sums = {place: Variable(splat(0.0)) for place in places} if adds_init_last else load_init()
    multiply_add = integers.multiply_add if integers else fma

    def advance() -> None:
        starts = [w.value + v * w_across for v in range(vectors)]
        weight = functools.cache(lambda v: starts[v].load_first(last_lanes) if w_ends else starts[v].load(storage))
        factor = functools.cache(lambda r: (a.value + r * a_across).broadcast())
        # The shorter side of the tile stays in registers, while the longer passes through one.
        for r, v in places if rows >= vectors else sorted(places, key=lambda place: place[1]):
            sums[r, v].value = multiply_add(factor(r), weight(v), sums[r, v].value)
        a.value += a_down
        w.value += w_down

    def accumulate(count: Int) -> None:
        for fetches in either(is_far if rows > 3 and form not in (Form.ROWS, Form.OUTER) else NO):
            for _ in each(0, count // _UNROLL):
                for _unrolled in range(_UNROLL):
                    advance()
                if fetches:
                    for _fetch in range(_FETCHES):
                        for v in range(vectors):
                            (ahead.value + v * w_across).prefetch(is_soon=False)
                        ahead.value += p.fetch_step
        for _ in each(0, count % _UNROLL):
            advance()

    def store() -> None:
        for (r, v), total in sums.items():
            if v < vectors - 1:
                out[r, v * lanes] = total.value
            else:
                out.at(r, v * lanes).store_first(last_lanes, total.value)

    # While the strips pass over one block of w, each fetches its share of every panel of the next from far memory.
    is_far = ~p.next_block.equals(0)
    ahead = Variable(
        w.value + p.next_block * w_across + p.strip * (_steps(p, form) // _UNROLL * _FETCHES) * p.fetch_step
    )

    if adds_init_last:
        for r in range(rows if form is Form.OUTER else 0):  # a weight's gradient is large, and has left the cache
            for line in range(0, vectors * TARGET.vector_bytes, CACHE_LINE):
                (init.at(r) + line).prefetch()
        accumulate(_steps(p, form))
        # The scales follow the codes.
        scalings = [integers.scaling(w.value + v * w_across) for v in range(vectors)] if integers else None
        for (r, v), start in load_init().items():
            total, numbers = sums[r, v], a.value + r * a_across
            total.value = scalings[v](total.value, numbers, start.value) if scalings else total.value + start.value
        store()
        return
    for part in each(0, select(p.apart > 0, 2, 1)):
        accumulate(select(part > 0, p.apart, p.depth - p.apart))
        with when(part > 0):
            for (r, v), total in sums.items():
                total.value += element(out, r, v)
        store()
        for total in sums.values():
            total.value = splat(0.0)


def _a_steps(p: Product, form: Form) -> tuple[Number, Number]:
    """The bytes from one row of a to the next, and from one of its columns to the next."""
    itemsize = context().dtype.itemsize
    return (itemsize, p.a_stride) if form is Form.OUTER else (p.a_stride, itemsize)


def _w_steps(p: Product, form: Form) -> tuple[Number, Number]:
    """The bytes from one vector of w's columns to the next, and from one of its rows to the next."""
    if form in (Form.ROWS, Form.OUTER):
        return TARGET.vector_bytes, p.w_stride
    return p.w_stride, depth_stride(form)
