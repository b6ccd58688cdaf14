"""What the convolution kernels are given: the geometry, the arrays, and a block of the output.

Arrays have their channels last and contiguous here: x is [N, H, W, C], and out [N, H, W, filters].

A transposed convolution is several phases. Each is a convolution with some of the taps, whose outputs lie a stride
apart. A plain one has a single phase, and a position is then one output.
"""

from ..language import Arrays, Bool, Int, Operand, Pointer, Record, Variable, select, when

MOST_POSITIONS = 512
"""In one block."""


class Phase(Record):
    row: Int
    column: Int
    """Of its output, among those of a position."""
    skip_down: Int
    skip_across: Int
    """From the corner of a position's window to the first tap."""
    lines: Int
    runs: Int
    run: Int
    """The shape of its windows, as in `Windows`."""
    weights: Int
    """The offset of its panels."""
    panel_bytes: Int


class Convolution(Record):
    routine: Pointer
    phases: Pointer
    channels: Int  # in one group
    filters: Int  # in one group
    panel_filters: Int
    panels: Int  # in one group
    pitch: Int  # the bytes of all the channels
    out_pitch: Int  # and of all the filters
    is_pooled: Bool
    """Whether `out` takes the maxima of windows of the outputs, which are counted here before that."""
    row_step: Int
    """A block of one row may read just one row of x in so many. The dilation and the span down count those."""

    outputs_down: Int
    stride_down: Int
    dilation_down: Int
    pad_down: Int
    span_down: Int
    phases_down: Int
    block_down: Int
    blocks_down: Int
    pool_down: Int

    outputs_across: Int
    stride_across: Int
    dilation_across: Int
    pad_across: Int
    span_across: Int
    phases_across: Int
    block_across: Int
    blocks_across: Int
    pool_across: Int


class Block(Record):
    """Some positions of one image, and some panels of filters, counted through the groups."""

    image: Int
    top: Int
    left: Int
    height: Int
    width: Int
    first_panel: Int
    last_panel: Int
    out: Pointer
    out_stride: Int
    """Where the first filter of its first output goes, and the bytes from there to the next row."""


class ConvOperands(Arrays):
    x: Operand
    bias: Operand
    out: Operand
    padded: Operand
    unpooled: Operand


def place_of(index: Int, height: Int, width: Int) -> tuple[Int, Int, Int]:
    """The image, the row and the column."""
    rows, column = divided(index, width)
    return *divided(rows, height), column


def divided(number: Int, divisor: Int) -> tuple[Int, Int]:
    """`divmod`. A division takes as long as a small tile, so there is none where the quotient is plain."""
    quotient = Variable(select(divisor.equals(1), number, 0))
    with when((number >= divisor) & (divisor > 1)):
        quotient.value = number // divisor
    return quotient.value, number - quotient.value * divisor
