"""The functions of tensor ops: within a few units in the last place over the whole range, denormals included.

The error function, GELU, the sine, the cosine and the power are for float32 alone.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir

from . import Bool, Variable, Vector, context, fma, functions, nearest_power, polynomial, when, where
from .context import computing_in, emit
from .functions import LN2_HIGH, LN2_LOW, LOG2_E

# Both were fitted for the least relative error by reweighted least squares.
# erf(x) = x P(x²) / Q(x²), up to where it rounds to 1.
_ERF_P = (1.1283791, 0.1897191, 0.051498566, 0.0035811304, 0.0002303805)
_ERF_Q = (1.0, 0.5014666, 0.11279972, 0.014426623, 0.001053812, 2.3159446e-05, -1.1220974e-07)
_ERF_FLAT = 4.0
# Φ(-x) = exp(-x²/2) P(x) / Q(x), from 0 to where it underflows.
_TAIL_P = (0.5, 0.43829486, 0.18323503, 0.040633187, 0.004116302)
_TAIL_Q = (1.0, 1.6744747, 1.2025027, 0.46947035, 0.10185874, 0.010317919)
_TAIL_END = 14.5

# 1 / 2π in pieces of 29 bits, whose products with a float32 are exact in float64.
_TURN_BITS = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E4107F9458EAF7
_TURN = [(_TURN_BITS >> 232 - 29 * piece) % 2**29 / 2 ** (29 * piece) for piece in range(1, 8)]
_FEW_TURNS = 2.0**20  # up to here two pieces do


def round_even(x: Vector) -> Vector:
    """To the nearest whole number, and halves to the even one. LLVM's own would need a library on some CPUs."""
    shift = 2.0 ** np.finfo(context().dtype).nmant
    return where(abs(x) < shift, (abs(x) + shift - shift).with_sign_of(x), x)


def floor(x: Vector) -> Vector:
    nearest = round_even(x)
    return where(nearest > x, nearest - 1.0, nearest)


def exp(x: Vector) -> Vector:
    form = np.finfo(context().dtype)
    vanishes = x < (form.minexp - form.nmant - 1) * math.log(2)  # kept from underflowing, which is slow
    return where(vanishes, 0.0, _exp_of_sum(where(vanishes, 0.0, x).at_most((form.maxexp + 1) * math.log(2))))


def _exp_of_sum(x: Vector, small: Vector | None = None, factor: Vector | None = None) -> Vector:
    """factor * e^(x + small). The power of two is applied in halves, so that it may be beyond the dtype's range."""
    count = (x * LOG2_E).rounded()
    reduced = fma(count, -LN2_HIGH, x)
    reduced = fma(count, -LN2_LOW, reduced if small is None else reduced + small)
    series = polynomial(reduced, [1 / math.factorial(n) for n in range(14 if context().dtype == np.float64 else 8)])
    half, first = nearest_power(count, 0.5)
    return (series if factor is None else series * factor) * first * nearest_power(count - half, 1.0)[1]


def log(x: Vector) -> Vector:
    form = np.finfo(context().dtype)
    is_denormal = x < float(form.tiny)
    exponent, fraction = _split(where(is_denormal, x * 2.0**form.nmant, x))
    exponent = where(is_denormal, exponent - float(form.nmant), exponent)
    # ln(1 + f) = 2 artanh(s) with s = f / (2 + f), and 2s = f - sf.
    f = fraction - 1.0
    s = f / (f + 2.0)
    rest = s * s * polynomial(s * s, [2 / (2 * n + 3) for n in range(10 if form.bits == 64 else 4)])
    y = fma(exponent, LN2_HIGH, fma(exponent, LN2_LOW, fma(s, rest - f, f)))
    return where(x > 0.0, where(x < math.inf, y, x), where(x.equals(0.0), -math.inf, math.nan))


def _split(x: Vector) -> tuple[Vector, Vector]:
    """A positive normal number as 2^exponent * fraction, where the fraction lies between √½ and √2."""
    form, builder = np.finfo(context().dtype), emit()
    whole = ir.VectorType(ir.IntType(form.bits), x.lanes)
    bits, least = (builder.bitcast(each.code, whole) for each in (x, x.like(math.sqrt(0.5))))
    places = whole([int(form.nmant)] * x.lanes)
    exponent = builder.ashr(builder.sub(bits, least), places)
    fraction = builder.bitcast(builder.sub(bits, builder.shl(exponent, places)), x.code.type)
    short = builder.trunc(exponent, ir.VectorType(ir.IntType(32), x.lanes))
    return Vector(builder.sitofp(short, x.code.type)), Vector(fraction)


def erf(x: Vector) -> Vector:
    square = (x * x).at_most(_ERF_FLAT**2)  # past this the quotient only grows
    return (x * polynomial(square, _ERF_P) / polynomial(square, _ERF_Q)).clip(1.0)


def gelu(x: Vector) -> Vector:
    is_far = abs(x) > _TAIL_END
    size = where(is_far, 0.0, abs(x))
    # The first twelve bits have an exact square. Rounding all of it would cost the tail two digits.
    leading = size + 2.0**15 - 2.0**15
    ratio = size * polynomial(size, _TAIL_P) / polynomial(size, _TAIL_Q)
    tail = _exp_of_sum(leading * leading * -0.5, (size - leading) * (size + leading) * -0.5, ratio)
    return where(x > 0.0, x, x * 0.0) - tail


def gelu_by_tanh(x: Vector) -> Vector:
    scale = math.sqrt(8 / math.pi)
    return x * functions.sigmoid(x * fma(x * x, 0.044715 * scale, scale))


def sine(x: Vector, is_cosine: bool = False) -> Vector:
    is_large = abs(x) > _FEW_TURNS
    with _in_float64(x) as (wide,):
        leading = wide * _TURN[0]
        turns = Variable(fma(wide, math.fsum(_TURN[1:]), leading - leading.rounded()))
        with when(_any(is_large)):
            total = wide.like(0.0)
            for piece in _TURN:
                total += wide * piece - round_even(wide * piece)
                total -= total.rounded()
            turns.value = where(is_large, total, turns.value)
        t = turns.value
        angle = (0.25 - abs(t) if is_cosine else t.at_most(0.5 - t).at_least(-0.5 - t)) * math.tau
    r = _converted(angle)
    y = fma(r, r * r * polynomial(r * r, [(-1) ** n / math.factorial(2 * n + 1) for n in range(1, 7)]), r)
    return y if is_cosine else where(x.equals(0.0), x, y)


def power(x: Vector, y: Vector) -> Vector:
    """As C's `powf`. A square and a cube are products."""
    is_product = y.equals(2.0) | y.equals(3.0)
    result = Variable(where(y.equals(2.0), x * x, x * x * x))
    with when(_any(~is_product)):
        result.value = where(is_product, result.value, _any_power(x, y))
    return result.value


def _any_power(x: Vector, y: Vector) -> Vector:
    with _in_float64(abs(x), y) as (base, exponent):
        wide = functions.exp((exponent * log(base)).clip(200.0))
    size = where(abs(x).equals(1.0) & y.equals(y), 1.0, _converted(wide))
    is_whole = round_even(y).equals(y)
    signed = where(is_whole & ~round_even(y * 0.5).equals(y * 0.5), size.with_sign_of(x), size)
    return where(y.equals(0.0) | x.equals(1.0), 1.0, where((x < 0.0) & (x > -math.inf) & ~is_whole, math.nan, signed))


@contextlib.contextmanager
def _in_float64(*vectors: Vector) -> Iterator[list[Vector]]:
    with computing_in(np.dtype(np.float64)):
        yield [*map(_converted, vectors)]


def _converted(x: Vector) -> Vector:
    """From the other float to the dtype of the context."""
    convert: Any = emit().fpext if context().dtype == np.float64 else emit().fptrunc
    return Vector(convert(x.code, ir.VectorType(context().element, x.lanes)))


def _any(lanes: Bool) -> Bool:
    bits = ir.IntType(lanes.code.type.count)
    return Bool(emit().icmp_unsigned("!=", emit().bitcast(lanes.code, bits), bits(0)))
