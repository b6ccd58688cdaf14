"""Every kernel over every size up to 70 on each axis in turn, with all its memory ending at guard pages."""

import functools
import sys

import ml_dtypes
import numpy as np

import nd
import nd.platforms.numba
from nd._core import plugins
from tests.numba import guarded

LARGEST = 70
BASE_SIZES = dict(T=2, B=3, I=5, H=7, P=4)
DTYPES = [(np.float32, 1e-4), (np.float64, 1e-11), (np.float32, 1e-4), (np.float16, 2e-2), (ml_dtypes.bfloat16, 1e-1)]

rng = np.random.default_rng(0)


def recurrent_calls(new, axis, T, B, I, H, P):
    lengths = rng.integers(0, T + 1, B)
    projected = dict(Wproj=new(2, H, P), Wp=new(2, 3 * H), hI=new(2, B, P), cI=new(2, B, H), seqLen=lengths)
    everything = dict(direction="sum", outputs=("h", "hL", "cL", "c"), keep_idle_state=True)
    yield "lstmLayer", [new(T, B, I), new(2, I, 4 * H), new(2, P, 4 * H), new(2, 4 * H)], projected | everything
    if axis == "P":
        return
    if axis == "H":  # one row, and enough steps for the weights to be packed, their gates joined or interleaved
        yield "lstmLayer", [new(7, 1, I), new(I, 4 * H), new(H, 4 * H), new(4 * H)], dict(Wp=new(3 * H))
    # Transposed weights, as PyTorch keeps them, and features that are not contiguous.
    normalised = dict(gateGain=new(4 * H), cellGain=new(H), cellBias=new(H), norm_epsilon=0.1, layout="nst")
    yield "lstmLayer", [new(B, I, T), new(4 * H, I).T, new(4 * H, H).T], normalised
    gru = dict(hI=new(B, H), br=new(3 * H), reset_after=bool((T + B + I + H) % 2), direction="backward", seqLen=lengths)
    yield "gruLayer", [new(T, B, I), new(I, 3 * H), new(H, 3 * H), new(3 * H)], gru
    masked = dict(candidate_activation="softsign", resets=new(T, B) > 0, recurrentMask=new(B, H))
    yield "rnnLayer", [new(T, B, I), new(I, H), new(H, H), new(H)], masked
    if axis != "I":
        yield "sru_bi", [new(T, B, 2 * H), new(2 * H, 6 * H), new(4 * H), new(B, 2 * H), new(B, 2 * H)], {}
    if axis in "BH":
        yield "LstmUnitFunctor", [new(B, 4 * H), new(B, H), new(H), None, new(H)], {}


def tensor_calls(new, axis, T, B, I, H, P):
    """T and P are the sizes that a convolution slides over, I its channels and H its filters."""
    yield "Conv", [new(B, I, T + 1, P + 1), new(H, I, 3, 2), new(H)], dict(pads=(1, 2, 2, 0), dilations=(1, 2))
    channels_last = new(B, T + 1, 2 * I).transpose(0, 2, 1)
    yield "Conv", [channels_last, new(2 * H, I, P + 1)], dict(group=2, strides=(2,), pads=(P, 1))
    yield "Conv", [new(B, H + 1, T + 2), new(H + 1, 1, 2), new(H + 1)], dict(group=H + 1)
    yield "Conv", [new(B, T + 1, P + 1, 2 * I).transpose(0, 3, 1, 2), new(2 * H, I, 1, 1)], dict(group=2)
    yield "ConvTranspose", [new(B, I, T + 2), new(I, H, P + 1)], dict(strides=(3,), pads=(1, 0))
    if axis in "TH":
        yield ("Softmax", "LogSoftmax")[(T + H) % 2], [new(T, H)], {}
        yield (
            "Concat",
            [new(B, T, H), new(B, H, 5).transpose(0, 2, 1), new(1, 1, 1).repeat(B, 0).repeat(H, 2)],
            dict(axis=1),
        )
    if axis != "P":
        yield "MatMul", [new(T, B, I), new(I, H)], {}
        yield "MatMul", [new(B, T + 7, I), new(B, H, I).transpose(0, 2, 1)], {}
        yield "Gemm", [new(T, I, B), new(H, I), new(H)], dict(trans_a=True, trans_b=True)
        yield "Elementwise", [new(T, 16 * H), new(16 * H)], dict(steps=("Sigmoid 0", "Mul 2 1"))
        yield "Elementwise", [new(B, T, H).T, new(H, 1, 1), new(T, B)], dict(steps=("Add 0 1", "Tanh 3", "Mul 4 2"))


def pointwise_calls(new, axis, T, B, I, H, P):
    """Reductions, pools, indexing and casts, with H the size that their vectors run along."""
    if axis != "H":
        return
    image = new(B, 3, P, H).transpose(0, 3, 1, 2)
    yield ("MaxPool", "AveragePool")[H % 2], [image], dict(kernel_shape=(2, 3), pads=(1, 1, 0, 2), strides=(1, 2))
    yield "InstanceNormalization", [image, new(H), new(H)], {}
    yield "LayerNormalization", [new(B, H + 1), new(H + 1)], {}
    yield "ArgMax", [new(B, H + 1)], dict(axis=1, select_last_index=bool(H % 2))
    yield "Where", [new(B, H) > 0, new(B, H), new(H)], {}
    yield "Cast", [abs(new(H)) * 99], dict(to=("uint8", "int64", "bool")[H % 3])
    yield "Gather", [new(B, I), rng.integers(-I, I, H, np.int32)], dict(axis=1)
    yield "ScatterND", [new(I, H), np.array([[4], [-5]]), new(2, H)], {}


def gradient_calls(new, axis, T, B, I, H, P):
    """The kernels that only backward passes have."""
    if axis == "H":
        image = new(B, 3, P, H).transpose(0, 3, 1, 2)
        yield ("MaxPool", "AveragePool")[H % 2], [image], dict(kernel_shape=(2, 3), pads=(1, 1, 0, 2), strides=(1, 2))
        yield "Conv", [image, new(H, 1, 2, 3)], dict(group=H, pads=(1, 1, 0, 2))
        yield "Gather", [new(I, H), np.array([4, -1, 0])], {}
    if axis in "IH":
        yield "Conv", [new(B, 3, P, I).transpose(0, 3, 1, 2), new(H, I, 2, 3)], dict(pads=(1, 1, 0, 2))


def tiled_calls(new, axis, T, B, I, H, P):
    """Convolutions that are large enough for Winograd's method."""
    x = new(B, T + 8, P + 8, I + 16).transpose(0, 3, 1, 2)
    yield "Conv", [x, nd.constant(new(H + 16, I + 16, 3, 3)), new(H + 16)], dict(pads=(1, 2, 1, 0)), 1e-4
    if axis in "TIH":
        signal, W = new(1, T + 200, I + 64).transpose(0, 2, 1), nd.constant(new(H + 64, I + 64, 5))
        yield "Conv", [signal, W, new(H + 64)], dict(dilations=(2,)), 1e-4


def low_precision_calls(new, axis, T, B, I, H, P):
    """With the error that one code rounded the other way can bring."""
    if axis == "P":
        return
    gru = [new(T, B, I), new(I, 3 * H), new(H, 3 * H), new(3 * H)]
    yield "gruLayer", gru, dict(weight_precision="float16"), 1e-4
    yield "gruLayer", gru, dict(weight_precision="int8", reset_after=False), 2e-2
    yield "LowPrecisionMatMul", [new(T, B, I), new(I, H)], dict(weight_precision="float16"), 1e-4
    yield "LowPrecisionMatMul", [new(B, T, I), new(B, I, H)], dict(weight_precision="int8"), 2e-2
    yield "gruLayer", gru, dict(weight_precision="int16", reset_after=False), 1e-3
    x, hI = (rng.integers(0, 256, shape, np.uint8) for shape in [(T, B, I), (B, H)])
    Wx, Wr = (rng.integers(-64, 64, (rows, 4 * H), np.int8) for rows in (I, H))
    coding = dict(data_scale=120.0, data_shift=125, output_dtype="uint8", hI=hI)
    yield "quantizedLstmLayer", [x, Wx, Wr, abs(new(4 * H)) + 300], coding, 2e-2


def quantized_calls(new, axis, T, B, I, H, P):
    """Integer products, which are exact, with the ops around them. And Resize, which is compiled for float32 too."""

    def codes(*shape, dtype=np.uint8):
        return rng.integers(0, 256, shape, np.uint8).view(dtype)

    zero, scaling = np.array(99, np.uint8), [codes(H).astype(np.int32), new(H)]
    x = codes(B, T + 1, P + 1, I).transpose(0, 3, 1, 2)
    yield "ScaledConvInteger", [x, codes(H, I, 3, 2), new(H), zero, codes(H), *scaling], dict(pads=(1, 2, 2, 0)), 0
    if axis in "IH":
        yield "MatMulInteger", [codes(T, B, I), codes(I, H, dtype=np.int8), zero], {}, 0
        yield "DynamicQuantizeLinear", [new(I, H)], {}, 0
        yield "DequantizeLinear", [codes(I, H), new(1), zero], {}, 0
        coding = [abs(new(4 * H)) / 64, codes(4 * H)] * 2
        lstm = [new(T, B, I), codes(I, 4 * H), codes(H, 4 * H), *[None] * 5, *coding]
        yield "dynamicQuantizedLstmLayer", lstm, dict(weight_dtype="uint8"), 2e-2
    if axis in "IP":
        mode = dict(mode=("nearest", "linear")[(I + P) % 2])
        yield "Resize", [new(B, P + 1, I), None, np.float32([1, 2.5, 1 if axis == "I" else 0.7])], mode, 1e-4


def paired_calls(H):
    """Two rows of a layer that is wide enough for each step to do part of the next, at any vector width."""
    for op, gates in [("lstmLayer", 4), ("gruLayer", 3), ("rnnLayer", 1)]:
        shapes = [(5, 2, 3), (3, gates * H), (H, gates * H)]
        yield op, [(rng.normal(size=shape) / 16).astype(np.float32) for shape in shapes], {}, 1e-4


def at_guard(value):
    return guarded.copy(value) if isinstance(value, np.ndarray) else value


def assert_close(results, references, tolerance, context):
    for got, expected in zip(results, references, strict=True):
        if expected is not None:
            got, expected = got.astype(np.float64), expected.astype(np.float64)
            assert abs(got - expected).max(initial=0) <= tolerance * abs(expected).max(initial=1), context


def check(op, inputs, keywords, tolerance, gradients=True):
    inputs, keywords = list(map(at_guard, inputs)), {name: at_guard(value) for name, value in keywords.items()}
    context = (op, [getattr(each, "shape", each) for each in inputs], inputs[0].dtype)
    print(context, file=sys.stderr)  # the last line says where a crash was
    got = nd.execute(op, inputs, platform="numba", **keywords)
    if not gradients:
        assert_close(got, nd.execute(op, inputs, platform="generic", **keywords), tolerance, context)
        return
    expected, backward = nd.vjp(op, inputs, platform="generic", **keywords)
    given = [at_guard(rng.normal(size=output.shape).astype(output.dtype)) for output in expected]
    saved, our_backward = nd.vjp(op, inputs, platform="numba", **keywords)
    assert_close([*got, *saved, *our_backward(given)], [*expected, *expected, *backward(given)], tolerance, context)


def guard_allocations():
    """For the rest of this process."""
    ours = ("nd.platforms.numba", "nd.platforms.engines")
    plugins.load_kernels("numba")
    guarded.allocate_in([module for name, module in sys.modules.items() if name.startswith(ours)])
    guarded.allocate_in_plans()


def sweep():
    """Returns the number of calls checked."""
    guard_allocations()
    count = 0
    for axis in BASE_SIZES:
        for size in range(LARGEST + 1):
            dtype, tolerance = DTYPES[size % len(DTYPES)]  # five is prime to every width, so each meets every remainder

            def new(*shape, dtype=dtype):
                return (rng.normal(size=shape) / 4).astype(dtype)

            for op, inputs, keywords in recurrent_calls(new, axis, **BASE_SIZES | {axis: size}):
                check(op, inputs, keywords, tolerance)
                count += 1
            for op, inputs, keywords in tensor_calls(new, axis, **BASE_SIZES | {axis: size}):
                wide = [each.astype(np.float64 if dtype == np.float64 else np.float32) for each in inputs]
                check(op, wide, keywords, min(tolerance, 1e-4), gradients=False)
            wide_new = functools.partial(new, dtype=np.float64 if dtype == np.float64 else np.float32)
            for call in pointwise_calls(wide_new, axis, **BASE_SIZES | {axis: size}):
                check(*call, min(tolerance, 1e-4), gradients=False)
            for call in gradient_calls(wide_new, axis, **BASE_SIZES | {axis: size}) if size % 7 == 1 else ():
                check(*call, min(tolerance, 1e-4))
            for calls in (tiled_calls, low_precision_calls, quantized_calls):
                for call in calls(functools.partial(new, dtype=np.float32), axis, **BASE_SIZES | {axis: size}):
                    check(*call, gradients=False)
    for H in (192, 193, 271):
        for call in paired_calls(H):
            check(*call, gradients=False)
    return count
