"""The convolution kernel: gather the windows of some positions into lines, then multiply those by the weights.

Arrays have their channels last here, whatever their strides: x is [N, H, W, C], and out has a row for each position.
"""

from ..language import (
    Area,
    Arrays,
    Bool,
    Int,
    Matrix,
    Operand,
    Pointer,
    Record,
    Variable,
    context,
    each,
    either,
    flushing_denormals,
    fma,
    greatest,
    least,
    repeat_while,
    select,
    when,
)
from ..language.buffers import as_matrix, capacity
from ..language.copying import copy_run
from ..matmul.kernel import multiply

_CACHE_WAY = 4096  # lines a multiple of so many bytes apart evict each other from the nearest cache


class Filters(Record):
    routine: Pointer
    start: Pointer
    stride: Int
    vector_pitch: Int
    group_stride: Int

    def matrix(self, group: Int, left: Int) -> Matrix:
        """The weights of a group, from the filter `left` on."""
        return Matrix(self.start + group * self.group_stride + left // context().lanes * self.vector_pitch, self.stride)


class Convolution(Record):
    groups: Int
    channels: Int  # in one group
    filters: Int  # in one group
    is_depthwise: Bool
    """Each filter sees one channel of its own. Then there is one group, and the weights are a line for each tap."""

    out_height: Int
    taps_down: Int
    stride_down: Int
    dilation_down: Int
    pad_top: Int
    out_width: Int
    taps_across: Int
    stride_across: Int
    dilation_across: Int
    pad_left: Int


class ConvOperands(Arrays):
    x: Operand
    bias: Operand
    out: Operand
    windows: Operand


def convolve(
    c: Convolution, filters: Filters, arrays: ConvOperands, start: Int, stop: Int, left: Int, right: Int
) -> None:
    """Compute the positions `start..stop`, for the filters `left..right` of each group."""
    windows, depth = as_matrix(arrays.windows), c.taps_down * c.taps_across * c.channels
    bias, in_place = Matrix(arrays.bias.data, 0), _is_its_own_windows(c, arrays.x)
    with flushing_denormals():
        for first in each(start, stop, capacity(arrays.windows)):
            count = least(stop - first, capacity(arrays.windows))
            out = Matrix(arrays.out.at(first), arrays.out.stride(0))
            for group in each(0, c.groups):
                with when(~in_place):
                    gather(c, arrays.x, first, count, group, windows)
                unpacked = Matrix(arrays.x.data, arrays.x.stride(2)).from_(first, group * c.channels)
                weights, column = filters.matrix(group, left), group * c.filters + left
                for is_depthwise in either(c.is_depthwise):
                    if is_depthwise:
                        _sum_taps(c, windows, weights, bias, out, count)
                    else:
                        size, a = (count, right - left, depth), select(in_place, unpacked, windows)
                        multiply(filters.routine, size, a, weights, out.from_(0, column), bias.from_(0, column))


def place_of(c: Convolution, position: Int) -> tuple[Int, Int, Int]:
    """The image, the row and the column."""
    rows = position // c.out_width
    return rows // c.out_height, rows % c.out_height, position % c.out_width


def _is_its_own_windows(c: Convolution, x: Operand) -> Bool:
    """Whether each position reads just its own channels, and those lie in evenly spaced lines."""
    images, height, width, pitch = x.size(0), x.size(1), x.size(2), x.stride(2)
    is_pointwise = (c.taps_down * c.taps_across * c.stride_down * c.stride_across).equals(1) & ~c.is_depthwise
    is_unpadded = c.pad_top.equals(0) & c.pad_left.equals(0) & c.out_height.equals(height) & c.out_width.equals(width)
    is_even = ((height < 2) | x.stride(1).equals(width * pitch)) & (
        (images < 2) | x.stride(0).equals(height * width * pitch)
    )
    is_spread = pitch % _CACHE_WAY > 0
    return is_pointwise & is_unpadded & is_even & is_spread & x.stride(3).equals(context().dtype.itemsize)


def gather(c: Convolution, x: Operand, first: Int, count: Int, group: Int, windows: Matrix) -> None:
    """Copy the windows of so many positions into lines."""
    # The taps of a row are one run if each ends where the next begins.
    row_stride, tap_stride, pitch = c.dilation_down * x.stride(1), c.dilation_across * x.stride(2), x.stride(2)
    stride = select(c.channels.equals(1), tap_stride, x.stride(3))
    is_one_run, taps, width = tap_stride.equals(c.channels * stride), c.taps_down * c.taps_across, x.size(2)
    done = Variable(Int.of(0))
    with repeat_while(lambda: done.value < count):
        image, row, start = place_of(c, first + done.value)
        top = row * c.stride_down - c.pad_top
        first_down, last_down = _inside(top, c.taps_down, c.dilation_down, x.size(1))
        corner = x.at(image, top, 0, group * c.channels)
        for column in each(start, least(start + count - done.value, c.out_width)):
            window, left = windows.from_(done.value), column * c.stride_across - c.pad_left
            first_across, last_across = _inside(left, c.taps_across, c.dilation_across, width)
            across = greatest(last_across - first_across, 0)
            with when(greatest(last_down - first_down, 0) * across < taps):
                window.clear(Area(Int.of(1), Int.of(0), taps * c.channels))
            together = select(is_one_run, greatest(across, 1), 1)
            for down in each(first_down, last_down):
                for tap in each(first_across, last_across, together):
                    source = corner + left * pitch + down * row_stride + tap * tap_stride
                    target = window.at(0, (down * c.taps_across + tap) * c.channels)
                    copy_run(target, source, stride, together * c.channels)
            done.value += 1


def _inside(origin: Int, taps: Int, dilation: Int, size: Int) -> tuple[Int, Int]:
    """The range of taps that fall on the input, and not in its padding."""
    first, last = Variable(Int.of(0)), Variable(taps)
    with when((origin < 0) | (origin + (taps - 1) * dilation >= size)):  # division is slow
        first.value, beyond = ((greatest(edge - origin, 0) + dilation - 1) // dilation for edge in (0, size))
        last.value = least(beyond, taps)
    return first.value, last.value


def _sum_taps(c: Convolution, windows: Matrix, weights: Matrix, bias: Matrix, out: Matrix, count: Int) -> None:
    for window in each(0, count):
        for channel in each(0, c.channels, context().lanes):
            total = Variable(bias.at(0, channel).load_first(c.channels - channel))
            for tap in each(0, c.taps_down * c.taps_across):
                total.value = fma(windows[window, tap * c.channels + channel], weights[tap, channel], total.value)
            out.at(window, channel).store_first(c.channels - channel, total.value)
