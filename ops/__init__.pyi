# Generated from the declarations by `make generate`. Do not edit.

from collections.abc import Callable, Sequence
from typing import Any, Literal

from numpy.typing import ArrayLike, DTypeLike

def __getattr__(name: str) -> Callable[..., Any]:
    """An op declared outside nd."""

def Abs(X: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The absolute value."""

def Acos(input: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The inverse cosine."""

def Acosh(input: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The inverse hyperbolic cosine."""

def adam_updater(g: ArrayLike, v: ArrayLike, m: ArrayLike, lr: ArrayLike, beta1: ArrayLike, beta2: ArrayLike, epsilon: ArrayLike, iteration: ArrayLike | None = None, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Adam's step u, to subtract from a parameter whose gradient is g, and its new state. v comes before m.

        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g²
        u = a * m / (sqrt(v) + epsilon)
        a = lr * sqrt(1 - beta2^t) / (1 - beta1^t), where t = iteration + 1

    If a is 0, NaN or infinite, epsilon takes its place. Unlike in PyTorch, epsilon is added to the uncorrected sqrt(v).
    """

def Add(A: ArrayLike, B: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """A + B."""

def add(x: ArrayLike, y: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """x + y, broadcast as in NumPy, in the dtype of x."""

def add_bp(x: ArrayLike, y: ArrayLike, gY: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradients of add."""

def And(A: ArrayLike, B: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Logical and."""

def ArgMax(data: ArrayLike, *, axis: int = 0, keepdims: bool = True, select_last_index: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The index of the first maximum along an axis, or of the last."""

def argmax(x: ArrayLike, axes: ArrayLike | None = None, *, keepdims: bool = False, dtype: DTypeLike = 'int64', outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The index of the first maximum over the axes, by default all, counted through them in C order.

    keepdims has no effect without axes.
    """

def ArgMin(data: ArrayLike, *, axis: int = 0, keepdims: bool = True, select_last_index: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The index of the first minimum along an axis, or of the last."""

def Asin(input: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The inverse sine."""

def Asinh(input: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The inverse hyperbolic sine."""

def Atan(input: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The inverse tangent."""

def Atanh(input: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The inverse hyperbolic tangent."""

def AveragePool(X: ArrayLike, *, auto_pad: Literal['notset', 'same_upper', 'same_lower', 'valid'] = 'notset', dilations: Sequence[int] | None = None, pads: Sequence[int] | None = None, strides: Sequence[int] | None = None, kernel_shape: Sequence[int], ceil_mode: bool = False, count_include_pad: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The mean of each window of X (batch, channels, *spatial). Padding counts as zeros with count_include_pad."""

def BatchNormalization(X: ArrayLike, scale: ArrayLike, B: ArrayLike, input_mean: ArrayLike, input_var: ArrayLike, *, epsilon: float = 1e-05, momentum: float = 0.9, training_mode: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """(X - input_mean) / sqrt(input_var + epsilon) * scale + B, for each channel.

    training_mode uses the statistics of X instead, and can give the running ones, moved toward them by 1 - momentum.
    """

def Bernoulli(input: ArrayLike, *, seed: float | None = None, stream: int = 0, dtype: DTypeLike | None = None, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """1 with the probability that the input gives, and otherwise 0. See `nd.seed` on seeds."""

def bias_add(x: ArrayLike, b: ArrayLike, *, channels_first: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Another name for biasadd."""

def biasadd(x: ArrayLike, b: ArrayLike, *, channels_first: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """x + b along the last axis, or along axis 1 with channels_first, in the dtype of b."""

def biasadd_bp(x: ArrayLike, b: ArrayLike, gY: ArrayLike, *, channels_first: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradients of biasadd."""

def BiasAddGrad(x: ArrayLike, b: ArrayLike, gY: ArrayLike, *, channels_first: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Another name for biasadd_bp."""

def BlackmanWindow(size: ArrayLike, *, output_datatype: DTypeLike = 'float32', periodic: bool = True, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """0.42 - 0.5 cos(t) + 0.08 cos(2t), at `size` even steps of t from 0 to 2π. The end is left out if periodic."""

def Cast(input: ArrayLike, *, saturate: bool = True, round_mode: Literal['up', 'down', 'nearest'] = 'up', to: DTypeLike, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Convert to the dtype `to`. Floats become integers by dropping the fraction; out of range that is undefined."""

def cast(x: ArrayLike, *, dtype: DTypeLike, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """x in another dtype, converted as by Cast."""

def CastLike(input: ArrayLike, target_type: ArrayLike, *, saturate: bool = True, round_mode: Literal['up', 'down', 'nearest'] = 'up', outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Convert to the dtype of target_type, as Cast does."""

def Ceil(X: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Round up."""

def Celu(X: ArrayLike, *, alpha: float = 1.0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """X where it is positive, else alpha * (exp(X / alpha) - 1)."""

def Clip(input: ArrayLike, min: ArrayLike | None = None, max: ArrayLike | None = None, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Limit each element to min..max. An absent bound is open, and max wins where they cross."""

def clipbynorm(x: ArrayLike, limit: ArrayLike, *, axes: Sequence[int] = (), outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """x * limit / n where its 2-norm n over the axes, by default all, exceeds the limit, and x elsewhere."""

def clipbynorm_bp(x: ArrayLike, gY: ArrayLike, limit: ArrayLike, *, axes: Sequence[int] = (), outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradient of clipbynorm for x."""

def Concat(*inputs: ArrayLike, axis: int, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Join the inputs along an axis."""

def concat(*inputs: ArrayLike, axis: int, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Join the inputs along an axis. One of rank 0 counts as a vector of one element."""

def concat_bp(*inputs: ArrayLike, axis: int, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradients of concat. The inputs are those of concat and then gY, which comes before an input for the axis."""

def concat_v2(*inputs: ArrayLike, axis: int, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Another name for concat."""

def concatv2(*inputs: ArrayLike, axis: int, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Another name for concat."""

def ConstantOfShape(input: ArrayLike, *, value: int | float = 0, dtype: DTypeLike = 'float32', outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """An array of the shape that the input gives, filled with one value."""

def Conv(X: ArrayLike, W: ArrayLike, B: ArrayLike | None = None, *, auto_pad: Literal['notset', 'same_upper', 'same_lower', 'valid'] = 'notset', dilations: Sequence[int] | None = None, pads: Sequence[int] | None = None, strides: Sequence[int] | None = None, group: int = 1, kernel_shape: Sequence[int] | None = None, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Correlate X (batch, channels, *spatial) with the filters W (filters, channels / group, *kernel), and add B.

    pads has the amounts before each spatial axis, then those after.
    """

def conv1d(x: ArrayLike, w: ArrayLike, b: ArrayLike | None = None, *, kernel: int = 0, stride: int = 1, pad: int = 0, dilation: int = 1, mode: Literal['explicit', 'same', 'causal'] = 'explicit', layout: Literal['bcw', 'bwc'] = 'bcw', weight_layout: Literal['kco', 'ock', 'okc'] = 'kco', outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """y[t] = b + the sum over j of x[t * stride + j * dilation - left] @ w[j], with zeros outside x, in w's dtype.

    The layouts name the axes: batch, channel and width for x and y, and kernel, channel and output for w. A `kernel` of
    0 or less is taken from w. With span = (kernel - 1) * dilation + 1, y has n steps:

        explicit  n = (W + 2 * pad - span) // stride + 1    left = pad
        same      n = ceil(W / stride)                      left = ((n - 1) * stride + span - W) / 2, toward zero
        causal    n = ceil(W / stride)                      left = span - 1
    """

def conv1d_bp(x: ArrayLike, w: ArrayLike, b: ArrayLike | None = None, gY: ArrayLike | None = None, *, kernel: int = 0, stride: int = 1, pad: int = 0, dilation: int = 1, mode: Literal['explicit', 'same', 'causal'] = 'explicit', layout: Literal['bcw', 'bwc'] = 'bcw', weight_layout: Literal['kco', 'ock', 'okc'] = 'kco', outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradients of conv1d. Of three inputs, the last is gY."""

def ConvInteger(x: ArrayLike, w: ArrayLike, x_zero_point: ArrayLike | None = None, w_zero_point: ArrayLike | None = None, *, auto_pad: Literal['notset', 'same_upper', 'same_lower', 'valid'] = 'notset', dilations: Sequence[int] | None = None, pads: Sequence[int] | None = None, strides: Sequence[int] | None = None, group: int = 1, kernel_shape: Sequence[int] | None = None, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Conv of x - x_zero_point with w - w_zero_point, in int32. Each filter may have a zero point of its own."""

def ConvTranspose(X: ArrayLike, W: ArrayLike, B: ArrayLike | None = None, *, auto_pad: Literal['notset', 'same_upper', 'same_lower', 'valid'] = 'notset', dilations: Sequence[int] | None = None, pads: Sequence[int] | None = None, strides: Sequence[int] | None = None, group: int = 1, kernel_shape: Sequence[int] | None = None, output_padding: Sequence[int] | None = None, output_shape: Sequence[int] | None = None, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The transpose of Conv, with W of shape (channels, filters / group, *kernel).

    pads are cut from the output, and output_padding lengthens its end. Given output_shape, the pads follow from that.
    """

def Cos(input: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The cosine."""

def Cosh(input: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The hyperbolic cosine."""

def CumSum(x: ArrayLike, axis: ArrayLike, *, exclusive: bool = False, reverse: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The running sum along an axis. An exclusive one leaves out the element itself."""

def DepthToSpace(input: ArrayLike, *, blocksize: int, mode: Literal['dcr', 'crd'] = 'dcr', outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Spread the channels of (batch, channels, height, width) over square blocks of pixels.

    The channel axis counts (row, column, depth) in mode `dcr`, and (depth, row, column) in `crd`, a pixel shuffle.
    """

def DequantizeLinear(x: ArrayLike, x_scale: ArrayLike, x_zero_point: ArrayLike | None = None, *, axis: int = 1, block_size: int = 0, output_dtype: DTypeLike | None = None, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """(x - x_zero_point) * x_scale, by default in the dtype of x_scale. Scales apply as in QuantizeLinear."""

def DFT(input: ArrayLike, dft_length: ArrayLike | None = None, axis: ArrayLike | None = None, *, inverse: bool = False, onesided: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The discrete Fourier transform along an axis, by default -2, of a signal cut or zero-padded to dft_length.

    The input's last axis is 1 if it is real. The inverse divides by the length. With onesided the spectrum is only
    the first dft_length // 2 + 1 bins and the signal is real, in either direction.
    """

def Div(A: ArrayLike, B: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """A / B. Integers round toward zero."""

def divide(x: ArrayLike, y: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """x / y, broadcast as in NumPy, in the dtype of x. Integers round toward zero."""

def divide_bp(x: ArrayLike, y: ArrayLike, gY: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradients of divide."""

def dot(x: ArrayLike, y: ArrayLike, z: ArrayLike | None = None, *, transpose_x: bool = False, transpose_y: bool = False, transpose_z: bool = False, alpha: float = 1.0, beta: float = 0.0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Another name for matmul."""

def Dropout(data: ArrayLike, ratio: ArrayLike | None = None, training_mode: ArrayLike | None = None, *, seed: int | None = None, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Dropout at inference: a copy of data, and a mask that is all True. A call that would drop anything is refused."""

def dynamic_bidirectional_rnn(x: ArrayLike, WxF: ArrayLike, WhF: ArrayLike, bF: ArrayLike, WxB: ArrayLike, WhB: ArrayLike, bB: ArrayLike, h0F: ArrayLike | None = None, h0B: ArrayLike | None = None, lengths: ArrayLike | None = None, *, layout: Literal['tns', 'nts', 'nst'] = 'nts', outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """static_bidirectional_rnn with a sequence output for each direction, and the layouts of dynamic_rnn."""

def dynamic_rnn(x: ArrayLike, Wx: ArrayLike, Wh: ArrayLike, b: ArrayLike, h0: ArrayLike | None = None, lengths: ArrayLike | None = None, *, layout: Literal['tns', 'nts', 'nst'] = 'nts', outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """static_rnn with a choice of layout. It is batch-major unless `layout` or the iArg timeMajor says otherwise."""

def dynamicQuantizedLstmLayer(x: ArrayLike, Wx: ArrayLike, Wr: ArrayLike, b: ArrayLike | None = None, seqLen: ArrayLike | None = None, hI: ArrayLike | None = None, cI: ArrayLike | None = None, Wp: ArrayLike | None = None, WxScale: ArrayLike | None = None, WxZero: ArrayLike | None = None, WrScale: ArrayLike | None = None, WrZero: ArrayLike | None = None, *, layout: Literal['tns', 'nts', 'nst'] = 'tns', direction: Literal['forward', 'backward', 'reverse', 'sum', 'concat', 'stack'] = 'forward', keep_idle_state: bool = False, candidate_activation: Literal['tanh', 'relu', 'sigmoid', 'affine', 'leaky_relu', 'thresholded_relu', 'scaled_tanh', 'hard_sigmoid', 'elu', 'softsign', 'softplus', 'identity', 'clamped_sigmoid'] = 'tanh', candidate_alpha: float | None = None, candidate_beta: float | None = None, gate_activation: Literal['tanh', 'relu', 'sigmoid', 'affine', 'leaky_relu', 'thresholded_relu', 'scaled_tanh', 'hard_sigmoid', 'elu', 'softsign', 'softplus', 'identity', 'clamped_sigmoid'] = 'sigmoid', gate_alpha: float | None = None, gate_beta: float | None = None, output_activation: Literal['tanh', 'relu', 'sigmoid', 'affine', 'leaky_relu', 'thresholded_relu', 'scaled_tanh', 'hard_sigmoid', 'elu', 'softsign', 'softplus', 'identity', 'clamped_sigmoid'] = 'tanh', output_alpha: float | None = None, output_beta: float | None = None, weight_dtype: Literal['int8', 'uint8'] = 'int8', gate_clip: float = 0.0, coupled_gates: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """lstmLayer on 8-bit weights, for inference: the DynamicQuantizeLSTM that onnxruntime's quantiser writes.

        value of Wx = (weight − WxZero) * WxScale of its column, and likewise for Wr

    Each row that is multiplied by them is first quantised as DynamicQuantizeLinear would quantise it alone, and the
    integers' product is exact. The h that is carried on is not rounded. All else is as in lstmLayer.
    """

def DynamicQuantizeLinear(x: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """QuantizeLinear to uint8, with the scale and zero point at which the codes just span x and 0.

    The scale is 1 if x is all zeros, and NaN if x holds NaN or infinity.
    """

def Einsum(*inputs: ArrayLike, equation: str, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The product of the inputs, summed over each letter that the output lacks: \"btc,c->bt\".

    A letter is an axis, \"...\" stands for all the others, and a size of 1 broadcasts. Without \"->\", the output has the
    \"...\" and then each letter that occurs once, in ASCII order. A call has at most 16 inputs and 52 different axes.
    """

def Elementwise(*inputs: ArrayLike, steps: Sequence[str], outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Several elementwise ops in one pass over the inputs, which broadcast. Graphs fuse chains into this op.

    Each of `steps` is an op's name and its operands: Abs, Neg, Relu, Sigmoid, Softplus, Sqrt or Tanh with one, and
    Add, Sub, Mul, Div, Max, Min or PRelu with two. An operand is a number that counts the inputs from 0, and then the
    results of the steps. Y is the last result: `steps=(\"Sigmoid 0\", \"Mul 0 1\")` gives x * σ(x).

    Only nd's own kernels get these further steps: Exp, Log, Erf, Gelu, GeluTanh, Sin, Cos, Floor, Ceil, Round,
    HardSwish and Softsign with one operand; Pow, Elu (x, alpha), Less, LessOrEqual and Equal with two; Clip,
    HardSigmoid (x, alpha, beta) and Where with three. A comparison gives 1 or 0, and Where takes all but 0 as true.
    """

def Elu(X: ArrayLike, *, alpha: float = 1.0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """X where it is positive, else alpha * (exp(X) - 1)."""

def Embedding(weights: ArrayLike, ids: ArrayLike, *, table: str = 'weights', outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The row of weights for each id. Unlike in Gather a negative id is refused, and a float drops its fraction.

    `table` is what an error calls the weights, such as the name of their layer.
    """

def embedding_lookup(*inputs: ArrayLike, partition_mode: int = 0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """table[indices] for two inputs: a table, and a vector of indices.

    With more, the last holds the indices in any shape, and the result stacks the other inputs that they choose.
    As in libnd4j, partition_mode has no effect.
    """

def Equal(A: ArrayLike, B: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """A == B."""

def Erf(input: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The error function."""

def Exp(input: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The exponential."""

def Expand(input: ArrayLike, shape: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Broadcast the input with a shape."""

def expand_dims(x: ArrayLike, axis: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Insert an axis of size 1, at this place in the result. The iArg wins over the input."""

def Flatten(input: ArrayLike, *, axis: int = 1, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """A matrix whose rows run over the axes before `axis`, and whose columns run over the rest."""

def Floor(X: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Round down."""

def Gather(data: ArrayLike, indices: ArrayLike, *, axis: int = 0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The slices of data at these indices along an axis."""

def gather(x: ArrayLike, indices: ArrayLike, axis: ArrayLike | None = None, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The slices of x at these indices along an axis, by default the first, as NumPy's take.

    A single index among the iArgs drops the axis. The indices are always checked, whatever the bArg says.
    """

def GatherElements(data: ArrayLike, indices: ArrayLike, *, axis: int = 0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """For each place in indices, the element of data at that place but with the index along `axis`."""

def GatherND(data: ArrayLike, indices: ArrayLike, *, batch_dims: int = 0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The slices of data that the tuples along the last axis of indices address, after batch_dims shared axes."""

def Gelu(X: ArrayLike, *, approximate: Literal['none', 'tanh'] = 'none', outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """X times the normal distribution function of X, or times its approximation by tanh."""

def Gemm(A: ArrayLike, B: ArrayLike, C: ArrayLike | None = None, *, alpha: float = 1.0, beta: float = 1.0, trans_a: bool = False, trans_b: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """alpha * A @ B + beta * C, with either matrix transposed first. C broadcasts to the product.

    A may also be a vector or a stack of matrices.
    """

def gemm(x: ArrayLike, y: ArrayLike, z: ArrayLike | None = None, *, transpose_x: bool = False, transpose_y: bool = False, transpose_z: bool = False, alpha: float = 1.0, beta: float = 0.0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Another name for matmul."""

def gemv(x: ArrayLike, y: ArrayLike, z: ArrayLike | None = None, *, transpose_x: bool = False, transpose_y: bool = False, transpose_z: bool = False, alpha: float = 1.0, beta: float = 0.0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Another name for matmul."""

def GlobalAveragePool(X: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The mean over all axes after the batch and the channels."""

def GlobalMaxPool(X: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The maximum over all axes after the batch and the channels."""

def Greater(A: ArrayLike, B: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """A > B."""

def GreaterOrEqual(A: ArrayLike, B: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """A >= B."""

def GroupNormalization(X: ArrayLike, scale: ArrayLike, bias: ArrayLike, *, num_groups: int, epsilon: float = 1e-05, stash_type: Literal[1] = 1, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """(X - mean) / sqrt(variance + epsilon) * scale + bias, with statistics for each group of channels of each row."""

def gru(x: ArrayLike, hI: ArrayLike, Wx: ArrayLike, Wh: ArrayLike, b: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """A GRU over a whole sequence, which resets after the recurrent product, unlike gruCell.

        (ar | au | ac) = x @ Wx + b        (sr | su | sc) = h₀ @ Wh
        r = σ(ar + sr)      u = σ(au + su)      c = tanh(ac + r * sc)
        h = u * h₀ + (1 - u) * c

    This is PyTorch's GRU with no recurrent bias. gruLayer adds that bias, directions and lengths.
    """

def gru_bp(x: ArrayLike, hI: ArrayLike, Wx: ArrayLike, Wh: ArrayLike, b: ArrayLike, gh: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradients of gru's inputs, from gh. They are the true ones, where libnd4j's are wrong in the reset gate."""

def gruCell(x: ArrayLike, h0: ArrayLike, Wru: ArrayLike, Wc: ArrayLike, bru: ArrayLike, bc: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """One step of TensorFlow's block GRU, which resets before the recurrent product.

        (r | u) = σ((x | h0) @ Wru + bru)
        c = tanh((x | r * h0) @ Wc + bc)
        h = u * h0 + (1 - u) * c

    For a whole sequence, use gruLayer with `reset_after=False`.
    """

def gruCell_bp(x: ArrayLike, h0: ArrayLike, Wru: ArrayLike, Wc: ArrayLike, bru: ArrayLike, bc: ArrayLike, gr: ArrayLike, gu: ArrayLike, gc: ArrayLike, gh: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradients of gruCell's inputs, from those of its four outputs.

    Pass zeros for an output that the loss does not use directly. libnd4j expects gh to be chained into gr, gu and gc
    already; here it must not be.
    """

def gruLayer(x: ArrayLike, Wx: ArrayLike, Wr: ArrayLike, b: ArrayLike | None = None, seqLen: ArrayLike | None = None, hI: ArrayLike | None = None, br: ArrayLike | None = None, resets: ArrayLike | None = None, recurrentMask: ArrayLike | None = None, *, layout: Literal['tns', 'nts', 'nst'] = 'tns', direction: Literal['forward', 'backward', 'reverse', 'sum', 'concat', 'stack'] = 'forward', keep_idle_state: bool = False, weight_precision: Literal['full', 'float16', 'int8', 'int16'] = 'full', gate_clip: float = 0.0, candidate_activation: Literal['tanh', 'relu', 'sigmoid', 'affine', 'leaky_relu', 'thresholded_relu', 'scaled_tanh', 'hard_sigmoid', 'elu', 'softsign', 'softplus', 'identity', 'clamped_sigmoid'] = 'tanh', candidate_alpha: float | None = None, candidate_beta: float | None = None, gate_activation: Literal['tanh', 'relu', 'sigmoid', 'affine', 'leaky_relu', 'thresholded_relu', 'scaled_tanh', 'hard_sigmoid', 'elu', 'softsign', 'softplus', 'identity', 'clamped_sigmoid'] = 'sigmoid', gate_alpha: float | None = None, gate_beta: float | None = None, reset_after: bool = True, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """A GRU over a whole sequence, with the layouts, directions, lengths and activations of lstmLayer.

        (ar | au | an) = x @ Wx + b        (sr | su | sn) = h₀ @ Wr + br
        r = gate(ar + sr)      u = gate(au + su)      n = candidate(an + r * sn)
        h = u * h₀ + (1 - u) * n

    That is PyTorch's and Keras's GRU. With `reset_after=False`, ONNX's default, the reset gate acts before the
    product: n = candidate(an + (r * h₀) @ Wr[n] + br[n]).

    An absent b, br or hI counts as zeros. `gate_clip` limits the argument of each activation; 0 is off.
    `resets`, `recurrentMask` and `weight_precision` are as in lstmLayer.
    """

def HammingWindow(size: ArrayLike, *, output_datatype: DTypeLike = 'float32', periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """alpha - beta cos(t), at `size` even steps of t from 0 to 2π. The end is left out if periodic."""

def HannWindow(size: ArrayLike, *, output_datatype: DTypeLike = 'float32', periodic: bool = True, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """0.5 - 0.5 cos(t), at `size` even steps of t from 0 to 2π. The end is left out if periodic."""

def HardSigmoid(X: ArrayLike, *, alpha: float = 0.2, beta: float = 0.5, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """clip(alpha * X + beta, 0, 1)."""

def HardSwish(X: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """X * clip(X / 6 + 1/2, 0, 1)."""

def Identity(input: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The input itself."""

def InstanceNormalization(input: ArrayLike, scale: ArrayLike, B: ArrayLike, *, epsilon: float = 1e-05, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """(input - mean) / sqrt(variance + epsilon) * scale + B, with statistics for each channel of each row."""

def IsInf(X: ArrayLike, *, detect_negative: bool = True, detect_positive: bool = True, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Whether each element is an infinity of a sign to detect."""

def IsNaN(X: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Whether each element is NaN."""

def layer_norm(x: ArrayLike, gain: ArrayLike, bias: ArrayLike | None = None, *, axes: Sequence[int] = (-1,), channels_first: bool = True, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """(x - mean) / (std + 1e-12) * gain + bias, with the mean and the population std over the axes.

    A quotient that is NaN counts as 0. Whatever the axes are, gain and bias lie along axis 1, or along the last axis
    with channels_first=False.
    """

def layer_norm_bp(x: ArrayLike, gain: ArrayLike, bias: ArrayLike | None = None, gY: ArrayLike | None = None, *, axes: Sequence[int] = (-1,), channels_first: bool = True, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradients of layer_norm without its 1e-12. A NaN in dx becomes 0. Of three inputs, the last is gY."""

def LayerNormalization(X: ArrayLike, Scale: ArrayLike, B: ArrayLike | None = None, *, axis: int = -1, epsilon: float = 1e-05, stash_type: Literal[1] = 1, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """(X - mean) / sqrt(variance + epsilon) * Scale + B, with statistics over the axes from `axis` on.

    Mean and InvStdDev are float32, which is ONNX's stash_type 1.
    """

def LeakyRelu(X: ArrayLike, *, alpha: float = 0.01, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """X where it is positive, else alpha * X."""

def Less(A: ArrayLike, B: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """A < B."""

def LessOrEqual(A: ArrayLike, B: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """A <= B."""

def Log(input: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The natural logarithm."""

def log_loss(predictions: ArrayLike, weights: ArrayLike, labels: ArrayLike, *, mode: Literal['none', 'sum', 'mean_by_weight', 'mean_by_count'] = 'mean_by_count', epsilon: float = 1e-07, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The binary cross-entropy E = -labels * log(p + epsilon) - (1 - labels) * log(1 - p + epsilon) of probabilities p.

    weights is a single value, or has the rank of E and broadcasts to it. By `mode`, the result is

        none            weights * E
        sum             the sum of that
        mean_by_weight  the sum, divided by that of the broadcast weights, or 0 if that is 0
        mean_by_count   the sum, divided by how many of them are not 0, or 0 if all are
    """

def log_loss_grad(predictions: ArrayLike, weights: ArrayLike, labels: ArrayLike, *, mode: Literal['none', 'sum', 'mean_by_weight', 'mean_by_count'] = 'mean_by_count', epsilon: float = 1e-07, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradients of log_loss, in the dtype of the predictions. The mode `none` counts as `sum`."""

def log_softmax(x: ArrayLike, *, axis: int = -1, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The logarithm of softmax, computed without its underflow."""

def log_softmax_bp(x: ArrayLike, gY: ArrayLike, *, axis: int = -1, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradient of log_softmax."""

def LogSoftmax(input: ArrayLike, *, axis: int = -1, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The logarithm of Softmax, computed without its underflow."""

def LowPrecisionMatMul(A: ArrayLike, B: ArrayLike, *, weight_precision: Literal['float16', 'int8', 'int16'], outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """A @ B with the weights B, a matrix or a stack of them, in `float16`, `int16` or `int8`. It has no gradient.

    It rounds as a recurrent layer does under `weight_precision`. With float16, B is rounded and the arithmetic is
    float32. With int8, each column of B is scaled to ±63 and each row of A to ±127, and both are rounded to integers.
    With int16, each is scaled to a Euclidean norm of 32767.
    """

def LpNormalization(input: ArrayLike, *, axis: int = -1, p: Literal[1, 2] = 2, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The input divided by its 1-norm or 2-norm along an axis. Where that is 0, so is the output."""

def lstm(x: ArrayLike, h0: ArrayLike, c0: ArrayLike, Wx: ArrayLike, Wh: ArrayLike, Wc: ArrayLike, Wp: ArrayLike, b: ArrayLike, *, peephole: bool = False, forget_bias: float = 0.0, cell_clip: float = 0.0, projection: bool = False, projection_clip: float = 0.0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """lstmCell over a whole sequence, forward in time. It returns h and c for every step."""

def lstmBlock(maxTSLength: ArrayLike, x: ArrayLike, cLast: ArrayLike, yLast: ArrayLike, W: ArrayLike, Wci: ArrayLike, Wcf: ArrayLike, Wco: ArrayLike, b: ArrayLike, *, peephole: bool = False, forget_bias: float = 0.0, cell_clip: float = 0.0, layout: Literal['tns', 'nts', 'nst'] = 'tns', stop_at_max_length: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """lstmBlockCell over a whole sequence, with its seven outputs for every step. The hidden state is y.

    As in libnd4j, maxTSLength has no effect. With `stop_at_max_length` the op stops after that many steps, as
    TensorFlow's BlockLSTM does, and every output is 0 from there on.

    The positional formats are 0 `tns`, 1 `nst` and 2 `nts`: the last two are the other way round in lstmLayer.
    """

def lstmBlockCell(x: ArrayLike, cLast: ArrayLike, yLast: ArrayLike, W: ArrayLike, Wci: ArrayLike, Wcf: ArrayLike, Wco: ArrayLike, b: ArrayLike, *, peephole: bool = False, forget_bias: float = 0.0, cell_clip: float = 0.0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """One step of TensorFlow's block LSTM, with every intermediate value as an output.

        (ai | az | af | ao) = (x | yLast) @ W + b
        i = σ(ai + Wci * cLast)      f = σ(af + Wcf * cLast + forget_bias)      z = tanh(az)
        c = clip(i * z + f * cLast, cell_clip)
        o = σ(ao + Wco * c)      h = tanh(c)      y = o * h

    The hidden state is y, not h. A clip of 0 or less is off. Without `peephole`, Wci, Wcf and Wco are not looked at.
    """

def lstmCell(x: ArrayLike, h0: ArrayLike, c0: ArrayLike, Wx: ArrayLike, Wh: ArrayLike, Wc: ArrayLike, Wp: ArrayLike, b: ArrayLike, *, peephole: bool = False, forget_bias: float = 0.0, cell_clip: float = 0.0, projection: bool = False, projection_clip: float = 0.0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """One LSTM step, with optional peepholes and projection.

        (zi | zf | zg | zo) = x @ Wx + h0 @ Wh + b        (pi | pf | po) = Wc, or zeros without `peephole`
        c = clip(σ(zf + pf * c0 + forget_bias) * c0 + σ(zi + pi * c0) * tanh(zg), cell_clip)
        h = σ(zo + po * c) * tanh(c)
        h = clip(h @ Wp, projection_clip)                 with `projection`

    Wc and Wp need their shapes even when they are switched off. A clip of 0 or less is off.
    """

def lstmLayer(x: ArrayLike, Wx: ArrayLike, Wr: ArrayLike, b: ArrayLike | None = None, seqLen: ArrayLike | None = None, hI: ArrayLike | None = None, cI: ArrayLike | None = None, Wp: ArrayLike | None = None, Wproj: ArrayLike | None = None, gateGain: ArrayLike | None = None, cellGain: ArrayLike | None = None, cellBias: ArrayLike | None = None, resets: ArrayLike | None = None, recurrentMask: ArrayLike | None = None, *, layout: Literal['tns', 'nts', 'nst'] = 'tns', direction: Literal['forward', 'backward', 'reverse', 'sum', 'concat', 'stack'] = 'forward', keep_idle_state: bool = False, weight_precision: Literal['full', 'float16', 'int8', 'int16'] = 'full', candidate_activation: Literal['tanh', 'relu', 'sigmoid', 'affine', 'leaky_relu', 'thresholded_relu', 'scaled_tanh', 'hard_sigmoid', 'elu', 'softsign', 'softplus', 'identity', 'clamped_sigmoid'] = 'tanh', candidate_alpha: float | None = None, candidate_beta: float | None = None, gate_activation: Literal['tanh', 'relu', 'sigmoid', 'affine', 'leaky_relu', 'thresholded_relu', 'scaled_tanh', 'hard_sigmoid', 'elu', 'softsign', 'softplus', 'identity', 'clamped_sigmoid'] = 'sigmoid', gate_alpha: float | None = None, gate_beta: float | None = None, output_activation: Literal['tanh', 'relu', 'sigmoid', 'affine', 'leaky_relu', 'thresholded_relu', 'scaled_tanh', 'hard_sigmoid', 'elu', 'softsign', 'softplus', 'identity', 'clamped_sigmoid'] = 'tanh', output_alpha: float | None = None, output_beta: float | None = None, cell_clip: float = 0.0, gate_clip: float = 0.0, projection_clip: float = 0.0, forget_bias: float = 0.0, coupled_gates: bool = False, norm_epsilon: float = 1e-05, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """An LSTM over a whole sequence, in one direction or both.

        (zi | zf | zg | zo) = x @ Wx + h₀ @ Wr + b        (pi | pf | po) = Wp
        i = gate(zi + pi * c₀)      f = gate(zf + pf * c₀ + forget_bias)      g = candidate(zg)
        c = clip(f * c₀ + i * g, cell_clip)
        h = gate(zo + po * c) * output(c)

    An absent b, Wp, hI or cI counts as zeros. A clip of 0 is off.

    With `seqLen`, a row of length L visits the times 0..L-1: upwards for direction `forward`, downwards for `reverse`.
    `backward` is libnd4j's mode 1, which takes the row as right-aligned and visits T-1 down to T-L. `sum`, `concat`
    and `stack` run forward and reverse. h is 0 at the other times, and x is not read there. A row of length 0 ends
    in a zero state, or with `keep_idle_state` in its initial one.

    Beyond libnd4j, and by keyword only:

    - `Wproj` projects h: h = clip(h @ Wproj, projection_clip).
    - `gate_clip` limits the argument of each of the four gates' activations, as onnxruntime does.
    - `coupled_gates` makes f = 1 - i.
    - `gateGain` turns on layer normalisation of each gate: its sum, peephole included, is standardised over the
      units and multiplied by the gain, and then b is added.
    - `cellGain` and `cellBias` do the same for c on its way into the output activation. The c carried on is untouched.
    - Where `resets` holds, that row's h₀ and c₀ are zeroed before that step, as at the start of an episode.
    - `recurrentMask` multiplies h₀ in its product with Wr, at every step. Draw it at random for recurrent dropout.
    - The output `c` is the cell state of every step. Under `sum` its directions are joined as under `concat`.
    - `weight_precision` holds Wx and Wr in `float16` or `int8`, for faster inference in float32 or narrower.
    """

def lstmLayer_bp(x: ArrayLike, Wx: ArrayLike, Wr: ArrayLike, b: ArrayLike | None = None, seqLen: ArrayLike | None = None, hI: ArrayLike | None = None, cI: ArrayLike | None = None, Wp: ArrayLike | None = None, gh: ArrayLike | None = None, ghL: ArrayLike | None = None, gcL: ArrayLike | None = None, Wproj: ArrayLike | None = None, gateGain: ArrayLike | None = None, cellGain: ArrayLike | None = None, cellBias: ArrayLike | None = None, gc: ArrayLike | None = None, *, layout: Literal['tns', 'nts', 'nst'] = 'tns', direction: Literal['forward', 'backward', 'reverse', 'sum', 'concat', 'stack'] = 'forward', keep_idle_state: bool = False, candidate_activation: Literal['tanh', 'relu', 'sigmoid', 'affine', 'leaky_relu', 'thresholded_relu', 'scaled_tanh', 'hard_sigmoid', 'elu', 'softsign', 'softplus', 'identity', 'clamped_sigmoid'] = 'tanh', candidate_alpha: float | None = None, candidate_beta: float | None = None, gate_activation: Literal['tanh', 'relu', 'sigmoid', 'affine', 'leaky_relu', 'thresholded_relu', 'scaled_tanh', 'hard_sigmoid', 'elu', 'softsign', 'softplus', 'identity', 'clamped_sigmoid'] = 'sigmoid', gate_alpha: float | None = None, gate_beta: float | None = None, output_activation: Literal['tanh', 'relu', 'sigmoid', 'affine', 'leaky_relu', 'thresholded_relu', 'scaled_tanh', 'hard_sigmoid', 'elu', 'softsign', 'softplus', 'identity', 'clamped_sigmoid'] = 'tanh', output_alpha: float | None = None, output_beta: float | None = None, cell_clip: float = 0.0, gate_clip: float = 0.0, projection_clip: float = 0.0, forget_bias: float = 0.0, coupled_gates: bool = False, norm_epsilon: float = 1e-05, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradients of lstmLayer's inputs, from those of its outputs: gh, ghL, gcL and, by keyword only, gc.

    At least one of these is needed. Each has the shape of its output, or is a scalar of any real dtype that fills that
    shape. The bArgs that choose lstmLayer's outputs say here which gradients are given.

    There is an output for each input of lstmLayer that is present, in order: dx, dWx, dWr, db, dSeqLen, dhI, dcI, dWp,
    dWproj, dgateGain, dcellGain and dcellBias. dSeqLen is a placeholder of zeros. At a time that a row does not visit,
    gh is ignored and dx is 0. A cell state that sits on the bound of `cell_clip` passes no gradient.
    """

def lstmLayerCell(x: ArrayLike, Wx: ArrayLike, Wr: ArrayLike, b: ArrayLike | None = None, hI: ArrayLike | None = None, cI: ArrayLike | None = None, Wp: ArrayLike | None = None, *, candidate_activation: Literal['tanh', 'relu', 'sigmoid', 'affine', 'leaky_relu', 'thresholded_relu', 'scaled_tanh', 'hard_sigmoid', 'elu', 'softsign', 'softplus', 'identity', 'clamped_sigmoid'] = 'tanh', candidate_alpha: float | None = None, candidate_beta: float | None = None, gate_activation: Literal['tanh', 'relu', 'sigmoid', 'affine', 'leaky_relu', 'thresholded_relu', 'scaled_tanh', 'hard_sigmoid', 'elu', 'softsign', 'softplus', 'identity', 'clamped_sigmoid'] = 'sigmoid', gate_alpha: float | None = None, gate_beta: float | None = None, output_activation: Literal['tanh', 'relu', 'sigmoid', 'affine', 'leaky_relu', 'thresholded_relu', 'scaled_tanh', 'hard_sigmoid', 'elu', 'softsign', 'softplus', 'identity', 'clamped_sigmoid'] = 'tanh', output_alpha: float | None = None, output_beta: float | None = None, cell_clip: float = 0.0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """One step of lstmLayer.

        (zi | zf | zg | zo) = x @ Wx + hI @ Wr + b        (pi | pf | po) = Wp
        c = clip(gate(zf + pf * cI) * cI + gate(zi + pi * cI) * candidate(zg), cell_clip)
        h = gate(zo + po * c) * output(c)

    An absent b or Wp counts as zeros. A clip of 0 is off. If x has no batch axis, the states have none either.
    """

def lstmLayerCellBp(x: ArrayLike, Wx: ArrayLike, Wr: ArrayLike, b: ArrayLike | None = None, hI: ArrayLike | None = None, cI: ArrayLike | None = None, Wp: ArrayLike | None = None, gh: ArrayLike | None = None, *, candidate_activation: Literal['tanh', 'relu', 'sigmoid', 'affine', 'leaky_relu', 'thresholded_relu', 'scaled_tanh', 'hard_sigmoid', 'elu', 'softsign', 'softplus', 'identity', 'clamped_sigmoid'] = 'tanh', candidate_alpha: float | None = None, candidate_beta: float | None = None, gate_activation: Literal['tanh', 'relu', 'sigmoid', 'affine', 'leaky_relu', 'thresholded_relu', 'scaled_tanh', 'hard_sigmoid', 'elu', 'softsign', 'softplus', 'identity', 'clamped_sigmoid'] = 'sigmoid', gate_alpha: float | None = None, gate_beta: float | None = None, output_activation: Literal['tanh', 'relu', 'sigmoid', 'affine', 'leaky_relu', 'thresholded_relu', 'scaled_tanh', 'hard_sigmoid', 'elu', 'softsign', 'softplus', 'identity', 'clamped_sigmoid'] = 'tanh', output_alpha: float | None = None, output_beta: float | None = None, cell_clip: float = 0.0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradients of lstmLayerCell's inputs, from gh. There is none for c, which counts as zeros.

    The outputs are dx, dWx, dWr, db, dhI, dcI and dWp, less those of absent inputs.
    """

def LSTMUnit(h0: ArrayLike, c0: ArrayLike, gates: ArrayLike, lengths: ArrayLike | None = None, t: ArrayLike | None = None, *, forget_bias: float = 0.0, drop_states: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """caffe2's LSTM step, at time t of a batch of sequences.

        (ai | af | ao | ag) = gates
        c = σ(af + forget_bias) * c0 + σ(ai) * tanh(ag)
        h = σ(ao) * tanh(c)

    A row whose length is t or less takes no step: it returns h0 and c0, or zeros with `drop_states`. Without `lengths`
    every row takes the step. The first bArg, caffe2's sequence_lengths, says whether `lengths` is given.
    """

def LstmUnitFunctor(gates: ArrayLike, prevState: ArrayLike | None = None, checkI: ArrayLike | None = None, checkF: ArrayLike | None = None, checkO: ArrayLike | None = None, *, gate_activation: Literal['sigmoid', 'relu', 'tanh', 'identity'] = 'sigmoid', output_activation: Literal['sigmoid', 'relu', 'tanh', 'identity'] = 'tanh', candidate_activation: Literal['sigmoid', 'relu', 'tanh', 'identity'] = 'tanh', outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Paddle's LSTM step. It returns the activated gates (g | i | f | o), the state c, s and the output h.

        (ag | ai | af | ao) = gates
        g = candidate(ag)      i = gate(ai + checkI * prevState)      f = gate(af + checkF * prevState)
        c = g * i + f * prevState      o = gate(ao + checkO * c)
        s = output(c)      h = o * s

    An absent input counts as zeros. Paddle's gate_act, cell_act and cand_act, which are the iArgs in that order, are
    `gate_activation`, `output_activation` and `candidate_activation`. Each takes a name or Paddle's code: 0 sigmoid,
    1 relu, 2 tanh, 3 identity (also \"linear\" or \"\"). This sigmoid limits its argument to [-40, 13].
    """

def LstmUnitGradFunctor(gates: ArrayLike, c: ArrayLike, s: ArrayLike, gh: ArrayLike, gc: ArrayLike, prevState: ArrayLike | None = None, checkI: ArrayLike | None = None, checkF: ArrayLike | None = None, checkO: ArrayLike | None = None, *, gate_activation: Literal['sigmoid', 'relu', 'tanh', 'identity'] = 'sigmoid', output_activation: Literal['sigmoid', 'relu', 'tanh', 'identity'] = 'tanh', candidate_activation: Literal['sigmoid', 'relu', 'tanh', 'identity'] = 'tanh', outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradients of Paddle's LstmUnitFunctor, from its results (the activated gates, c and s) and from gh and gc.

    gateGrad is the gradient of the gates before their activations, and stateGrad the whole gradient that reaches c.
    An absent input counts as zeros, and its gradient is still returned. Where Paddle adds to the gradients of the
    peepholes, this op returns the amounts to add.
    """

def LSTMUnitGradient(h0: ArrayLike, c0: ArrayLike, gates: ArrayLike, lengths: ArrayLike | None = None, t: ArrayLike | None = None, h: ArrayLike | None = None, c: ArrayLike | None = None, gh: ArrayLike | None = None, gc: ArrayLike | None = None, *, forget_bias: float = 0.0, drop_states: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradients of caffe2's LSTMUnit, from gh and gc.

    The gates are recomputed, but c is used as given; h is not read. dh0 is 0 for a row that takes the step. A row that
    takes none passes gh and gc on as dh0 and dc0, or zeros with `drop_states`, and its dGates is 0.
    """

def MatMul(A: ArrayLike, B: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """A @ B, as in NumPy: the leading axes broadcast, and either may be a vector."""

def matmul(x: ArrayLike, y: ArrayLike, z: ArrayLike | None = None, *, transpose_x: bool = False, transpose_y: bool = False, transpose_z: bool = False, alpha: float = 1.0, beta: float = 0.0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """alpha * x @ y + beta * z, where the last two axes of x, of y and of the product may each be swapped.

    x and y are vectors or matrices, or have equal ranks and equal batch axes. Of two dtypes the result has that with
    the higher code. z is given by keyword; without it, it is what the array in `out` holds, or else zeros.
    """

def matmul_bp(x: ArrayLike, y: ArrayLike, gY: ArrayLike, *, transpose_x: bool = False, transpose_y: bool = False, transpose_z: bool = False, alpha: float = 1.0, beta: float = 0.0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradients of matmul."""

def MatMulInteger(A: ArrayLike, B: ArrayLike, a_zero_point: ArrayLike | None = None, b_zero_point: ArrayLike | None = None, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """(A - a_zero_point) @ (B - b_zero_point) in int32, where only a sum that does not fit wraps round.

    There is one zero point, or one for each row of A or column of B.
    """

def Max(*data: ArrayLike, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The elementwise maximum of the inputs."""

def maximum(x: ArrayLike, y: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The larger of x and y, broadcast as in NumPy, in the dtype of x."""

def maximum_bp(x: ArrayLike, y: ArrayLike, gY: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradients of maximum. On a tie both get all of gY."""

def MaxPool(X: ArrayLike, *, auto_pad: Literal['notset', 'same_upper', 'same_lower', 'valid'] = 'notset', dilations: Sequence[int] | None = None, pads: Sequence[int] | None = None, strides: Sequence[int] | None = None, kernel_shape: Sequence[int], ceil_mode: bool = False, storage_order: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The maximum of each window of X (batch, channels, *spatial). Padding never wins.

    Indices are places in the flattened X. With storage_order its spatial axes count in column-major order.
    """

def Mean(*data: ArrayLike, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The elementwise mean of the inputs."""

def mean_sqerr_loss(predictions: ArrayLike, weights: ArrayLike, labels: ArrayLike, *, mode: Literal['none', 'sum', 'mean_by_weight', 'mean_by_count'] = 'mean_by_count', outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The squared error E = (predictions - labels)² of each element, weighted and reduced as in log_loss."""

def mean_sqerr_loss_grad(predictions: ArrayLike, weights: ArrayLike, labels: ArrayLike, *, mode: Literal['none', 'sum', 'mean_by_weight', 'mean_by_count'] = 'mean_by_count', outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradients of mean_sqerr_loss, in the dtype of the predictions. The mode `none` counts as `sum`."""

def MelWeightMatrix(num_mel_bins: ArrayLike, dft_length: ArrayLike, sample_rate: ArrayLike, lower_edge_hertz: ArrayLike, upper_edge_hertz: ArrayLike, *, output_datatype: DTypeLike = 'float32', outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The matrix (dft_length // 2 + 1, num_mel_bins) of triangular filters that are evenly spaced on the mel scale."""

def Min(*data: ArrayLike, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The elementwise minimum of the inputs."""

def minimum(x: ArrayLike, y: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The smaller of x and y, broadcast as in NumPy, in the dtype of x."""

def minimum_bp(x: ArrayLike, y: ArrayLike, gY: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradients of minimum. On a tie both get all of gY."""

def Mish(X: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """X * tanh(log(1 + exp(X)))."""

def mMul(x: ArrayLike, y: ArrayLike, z: ArrayLike | None = None, *, transpose_x: bool = False, transpose_y: bool = False, transpose_z: bool = False, alpha: float = 1.0, beta: float = 0.0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Another name for matmul."""

def mmul(x: ArrayLike, y: ArrayLike, z: ArrayLike | None = None, *, transpose_x: bool = False, transpose_y: bool = False, transpose_z: bool = False, alpha: float = 1.0, beta: float = 0.0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Another name for matmul."""

def Mod(A: ArrayLike, B: ArrayLike, *, fmod: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The remainder of A / B. It has the sign of B, or with fmod that of A."""

def Mul(A: ArrayLike, B: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """A * B."""

def Multinomial(input: ArrayLike, *, seed: float | None = None, stream: int = 0, dtype: DTypeLike = 'int32', sample_size: int = 1, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """`sample_size` classes for each row of (batch, classes), drawn with the probabilities softmax(input).

    See `nd.seed` on seeds.
    """

def multiply(x: ArrayLike, y: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """x * y, broadcast as in NumPy, in the dtype of x."""

def multiply_bp(x: ArrayLike, y: ArrayLike, gY: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradients of multiply."""

def Neg(X: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """-X."""

def NonZero(X: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The indices of the elements that are not 0, in C order: a row for each axis, and a column for each element."""

def Not(X: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Logical not."""

def OneHot(indices: ArrayLike, depth: ArrayLike, values: ArrayLike, *, axis: int = -1, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """A new axis of size `depth`, with values[1] at each index and values[0] elsewhere.

    An index out of range marks nothing. Floats as indices or as the depth drop their fraction.
    """

def onehot(indices: ArrayLike, depth: ArrayLike, on: ArrayLike | None = None, off: ArrayLike | None = None, *, axis: int = -1, dtype: DTypeLike = 'float32', outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """A new axis of size `depth`, with `on` (1) at each index and `off` (0) elsewhere.

    An index outside 0 to depth - 1 marks nothing, and a float drops its fraction. The iArg for the depth wins over the
    input, but the inputs on and off win over the tArgs.
    """

def Or(A: ArrayLike, B: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Logical or."""

def Pack(*inputs: ArrayLike, axis: int = 0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Another name for stack."""

def pack(*inputs: ArrayLike, axis: int = 0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Another name for stack."""

def Pad(data: ArrayLike, pads: ArrayLike, constant_value: ArrayLike | None = None, axes: ArrayLike | None = None, *, mode: Literal['constant', 'reflect', 'edge', 'wrap'] = 'constant', outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Pad the axes, by default all. pads has the amounts before each, then those after. Negative amounts cut."""

def ParallelConcat(*inputs: ArrayLike, axis: int, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Another name for concat."""

def permute(x: ArrayLike, axes: ArrayLike | None = None, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Axis k of the result is axis axes[k] of x. Without axes they are reversed."""

def Pow(X: ArrayLike, Y: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """X to the power Y, in the dtype of X."""

def PRelu(X: ArrayLike, slope: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """X where it is positive, else slope * X. The slope broadcasts to X."""

def quantizedLstmLayer(x: ArrayLike, Wx: ArrayLike, Wr: ArrayLike, Wscale: ArrayLike, b: ArrayLike | None = None, seqLen: ArrayLike | None = None, hI: ArrayLike | None = None, cI: ArrayLike | None = None, *, layout: Literal['tns', 'nts', 'nst'] = 'tns', direction: Literal['forward', 'backward', 'reverse', 'sum', 'concat', 'stack'] = 'forward', keep_idle_state: bool = False, data_scale: float, data_shift: int, weight_bits: int = 7, output_dtype: Literal['float32', 'uint8'] = 'float32', outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """lstmLayer on uint8 data and int8 weights, for inference. `nd.quantization.quantize_lstm` makes its arguments.

        value of x, hI or h = (code − data_shift) / data_scale
        value of Wx or Wr   = weight / Wscale of its column

    Each step is lstmLayer's on those values, with its default activations, and its h is then rounded to the nearest
    code. b and the cell state stay float32. The outputs h and hL hold the codes or their values, by `output_dtype`.
    Layouts, directions and `seqLen` are lstmLayer's, and where that gives zeros this gives the code of zero.

    Nothing saturates silently. The codes must span [−1, 1], which h can reach. Every weight must fit a signed integer
    of `weight_bits`: −64..63 by default, because x86 without VNNI adds pairs of products in 16 bits. Direction `sum`
    needs float32 outputs.
    """

def QuantizeLinear(x: ArrayLike, y_scale: ArrayLike, y_zero_point: ArrayLike | None = None, *, axis: int = 1, block_size: int = 0, output_dtype: DTypeLike | None = None, precision: DTypeLike | None = None, saturate: bool = True, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """rint(x / y_scale) + y_zero_point, saturated to the zero point's dtype, by default uint8. NaN gives its least.

    There is one scale and zero point, or one for each place on `axis`, or one for each `block_size` of those places.
    The division is in `precision`, by default the dtype of y_scale. `saturate` concerns only 8-bit floats.
    """

def RandomNormal(*, seed: float | None = None, stream: int = 0, mean: float = 0.0, scale: float = 1.0, shape: Sequence[int], dtype: DTypeLike = 'float32', outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Samples of the normal distribution, whose standard deviation is `scale`. See `nd.seed` on seeds."""

def RandomNormalLike(input: ArrayLike, *, seed: float | None = None, stream: int = 0, mean: float = 0.0, scale: float = 1.0, dtype: DTypeLike | None = None, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """RandomNormal in the shape of the input, and by default in its dtype."""

def RandomUniform(*, seed: float | None = None, stream: int = 0, low: float = 0.0, high: float = 1.0, shape: Sequence[int], dtype: DTypeLike = 'float32', outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Samples of the uniform distribution from `low` up to but without `high`. See `nd.seed` on seeds."""

def RandomUniformLike(input: ArrayLike, *, seed: float | None = None, stream: int = 0, low: float = 0.0, high: float = 1.0, dtype: DTypeLike | None = None, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """RandomUniform in the shape of the input, and by default in its dtype."""

def Range(start: ArrayLike, limit: ArrayLike, delta: ArrayLike, *, stash_type: Literal[1] = 1, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """start, start + delta and so on, up to but without limit. 16-bit floats count in float32: ONNX's stash_type 1."""

def Reciprocal(X: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """1 / X."""

def reduce_max(x: ArrayLike, axes: ArrayLike | None = None, *, keepdims: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The maximum over the axes, by default all."""

def reduce_max_bp(x: ArrayLike, gY: ArrayLike, axes: ArrayLike | None = None, *, keepdims: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradient of reduce_max. On a tie the first maximum gets all of gY."""

def reduce_mean(x: ArrayLike, axes: ArrayLike | None = None, *, keepdims: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The mean over the axes, by default all."""

def reduce_mean_bp(x: ArrayLike, gY: ArrayLike, axes: ArrayLike | None = None, *, keepdims: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradient of reduce_mean."""

def reduce_sum(x: ArrayLike, axes: ArrayLike | None = None, *, keepdims: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The sum over the axes, by default all."""

def reduce_sum_bp(x: ArrayLike, gY: ArrayLike, axes: ArrayLike | None = None, *, keepdims: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradient of reduce_sum."""

def ReduceL1(data: ArrayLike, axes: ArrayLike | None = None, *, keepdims: bool = True, noop_with_empty_axes: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The sum of absolute values over the axes. No axes means all of them, or none with noop_with_empty_axes."""

def ReduceL2(data: ArrayLike, axes: ArrayLike | None = None, *, keepdims: bool = True, noop_with_empty_axes: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The Euclidean norm over the axes. No axes means all of them, or none with noop_with_empty_axes."""

def ReduceLogSum(data: ArrayLike, axes: ArrayLike | None = None, *, keepdims: bool = True, noop_with_empty_axes: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The logarithm of the sum over the axes. No axes means all of them, or none with noop_with_empty_axes."""

def ReduceLogSumExp(data: ArrayLike, axes: ArrayLike | None = None, *, keepdims: bool = True, noop_with_empty_axes: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The logarithm of the sum of exponentials over the axes. No axes means all of them, or none with noop_with_empty_axes."""

def ReduceMax(data: ArrayLike, axes: ArrayLike | None = None, *, keepdims: bool = True, noop_with_empty_axes: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The maximum over the axes. No axes means all of them, or none with noop_with_empty_axes."""

def ReduceMean(data: ArrayLike, axes: ArrayLike | None = None, *, keepdims: bool = True, noop_with_empty_axes: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The mean over the axes. No axes means all of them, or none with noop_with_empty_axes."""

def ReduceMin(data: ArrayLike, axes: ArrayLike | None = None, *, keepdims: bool = True, noop_with_empty_axes: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The minimum over the axes. No axes means all of them, or none with noop_with_empty_axes."""

def ReduceProd(data: ArrayLike, axes: ArrayLike | None = None, *, keepdims: bool = True, noop_with_empty_axes: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The product over the axes. No axes means all of them, or none with noop_with_empty_axes."""

def ReduceSum(data: ArrayLike, axes: ArrayLike | None = None, *, keepdims: bool = True, noop_with_empty_axes: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The sum over the axes. No axes means all of them, or none with noop_with_empty_axes."""

def ReduceSumSquare(data: ArrayLike, axes: ArrayLike | None = None, *, keepdims: bool = True, noop_with_empty_axes: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The sum of squares over the axes. No axes means all of them, or none with noop_with_empty_axes."""

def Relu(X: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """max(X, 0)."""

def relu(x: ArrayLike, *, floor: float = 0.0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """max(x, floor)."""

def relu_bp(x: ArrayLike, gY: ArrayLike, *, floor: float = 0.0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradient of relu: gY where x > 0, whatever the floor."""

def ReluGrad(x: ArrayLike, gY: ArrayLike, *, floor: float = 0.0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Another name for relu_bp."""

def Reshape(data: ArrayLike, shape: ArrayLike, *, allowzero: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The same elements in another shape. One size may be -1, for the rest. 0 copies data's size, unless allowzero."""

def reshape(x: ArrayLike, shape: ArrayLike | None = None, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The elements of x, in C order, in another shape. One size may be -1, for the rest.

    0 is a size, and beside it the -1 follows from the sizes that are not 0. The iArgs may start with -99 or -102, which
    ask libnd4j for C or Fortran layout in memory and change no element.
    """

def Resize(X: ArrayLike, roi: ArrayLike | None = None, scales: ArrayLike | None = None, sizes: ArrayLike | None = None, *, mode: Literal['nearest', 'linear', 'cubic'] = 'nearest', coordinate_transformation_mode: Literal['half_pixel', 'half_pixel_symmetric', 'pytorch_half_pixel', 'align_corners', 'asymmetric', 'tf_half_pixel_for_nn', 'tf_crop_and_resize'] = 'half_pixel', nearest_mode: Literal['round_prefer_floor', 'round_prefer_ceil', 'floor', 'ceil', 'simple'] = 'round_prefer_floor', antialias: bool = False, axes: Sequence[int] | None = None, cubic_coeff_a: float = -0.75, exclude_outside: bool = False, extrapolation_value: float = 0.0, keep_aspect_ratio_policy: Literal['stretch', 'not_larger', 'not_smaller'] = 'stretch', outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Resample X along `axes`, by default all, to `sizes` or to floor(size * scale). An empty input counts as absent.

    Sizes and coordinates are computed in float32, as in onnxruntime. Past its ends an axis repeats its edge, unless
    exclude_outside leaves those taps out. Interpolated integers are rounded to the nearest, and saturate.
    nearest_mode `simple` is that of opset 10: `ceil` along an axis that shrinks, and otherwise `floor`.
    roi has the start on each axis and then the ends, as fractions. Only tf_crop_and_resize reads it.
    """

def reverse_sequence(x: ArrayLike, lengths: ArrayLike, *, time_axis: int = 0, batch_axis: int = 1, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """x with the first lengths[b] steps of each row b in reverse, and the others where they were."""

def ReverseSequence(input: ArrayLike, sequence_lens: ArrayLike, *, batch_axis: Literal[0, 1] = 1, time_axis: Literal[0, 1] = 0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The input with the first sequence_lens steps of each row in reverse, and the others where they were."""

def rms_prop_updater(g: ArrayLike, v: ArrayLike, lr: ArrayLike, decay: ArrayLike, epsilon: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """RMSProp's step u, to subtract from a parameter whose gradient is g, and its new state.

    v = decay * v + (1 - decay) * g²
    u = lr * g / (sqrt(v) + epsilon)
    """

def RMSNormalization(X: ArrayLike, scale: ArrayLike, *, axis: int = -1, epsilon: float = 1e-05, stash_type: Literal[1] = 1, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """X / sqrt(mean(X²) + epsilon) * scale, with the mean over the axes from `axis` on. Y has the dtype of scale."""

def rnnLayer(x: ArrayLike, Wx: ArrayLike, Wr: ArrayLike, b: ArrayLike | None = None, seqLen: ArrayLike | None = None, hI: ArrayLike | None = None, br: ArrayLike | None = None, resets: ArrayLike | None = None, recurrentMask: ArrayLike | None = None, *, layout: Literal['tns', 'nts', 'nst'] = 'tns', direction: Literal['forward', 'backward', 'reverse', 'sum', 'concat', 'stack'] = 'forward', keep_idle_state: bool = False, weight_precision: Literal['full', 'float16', 'int8', 'int16'] = 'full', gate_clip: float = 0.0, candidate_activation: Literal['tanh', 'relu', 'sigmoid', 'affine', 'leaky_relu', 'thresholded_relu', 'scaled_tanh', 'hard_sigmoid', 'elu', 'softsign', 'softplus', 'identity', 'clamped_sigmoid'] = 'tanh', candidate_alpha: float | None = None, candidate_beta: float | None = None, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """A plain RNN over a whole sequence, with the layouts, directions, lengths and activations of lstmLayer.

        h = candidate(x @ Wx + b + h₀ @ Wr + br)

    An absent b, br or hI counts as zeros. `gate_clip` limits the argument of the activation; 0 is off.
    `resets`, `recurrentMask` and `weight_precision` are as in lstmLayer.
    """

def Round(X: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Round to the nearest whole number, and halves to the even one."""

def ScaledConvInteger(x: ArrayLike, w: ArrayLike, scale: ArrayLike, x_zero_point: ArrayLike | None = None, w_zero_point: ArrayLike | None = None, offset: ArrayLike | None = None, bias: ArrayLike | None = None, *, auto_pad: Literal['notset', 'same_upper', 'same_lower', 'valid'] = 'notset', dilations: Sequence[int] | None = None, pads: Sequence[int] | None = None, strides: Sequence[int] | None = None, group: int = 1, kernel_shape: Sequence[int] | None = None, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """float32(ConvInteger + offset) * scale + bias, with one of each or one for each filter. Graphs fuse into it."""

def ScaledMatMulInteger(A: ArrayLike, B: ArrayLike, scale: ArrayLike, a_zero_point: ArrayLike | None = None, b_zero_point: ArrayLike | None = None, offset: ArrayLike | None = None, bias: ArrayLike | None = None, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """float32(MatMulInteger + offset) * scale + bias, with one of each or one for each column. Graphs fuse into it."""

def ScatterElements(data: ArrayLike, indices: ArrayLike, updates: ArrayLike, *, axis: int = 0, reduction: Literal['none', 'add', 'mul', 'max', 'min', 'mean'] = 'none', outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """A copy of data with updates written, or combined by `reduction`, where GatherElements would read."""

def ScatterND(data: ArrayLike, indices: ArrayLike, updates: ArrayLike, *, reduction: Literal['none', 'add', 'mul', 'max', 'min', 'mean'] = 'none', outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """A copy of data with updates written, or combined by `reduction`, where GatherND would read."""

def Selu(X: ArrayLike, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """gamma * X where X is positive, else gamma * alpha * (exp(X) - 1)."""

def SequenceMask(lengths: ArrayLike, x: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The bool [T, B, 1] that says whether step t lies within the length of row b. Only the shape of x is read."""

def sgd_updater(g: ArrayLike, lr: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The step u = lr * g, to subtract from a parameter whose gradient is g."""

def Shape(data: ArrayLike, *, start: int = 0, end: int | None = None, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The sizes of the axes start..end of data, which count and clamp as in a Python slice."""

def Sigmoid(X: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """1 / (1 + exp(-X))."""

def sigmoid(x: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """1 / (1 + exp(-x))."""

def sigmoid_bp(x: ArrayLike, gY: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradient of sigmoid."""

def Sign(input: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """-1, 0 or 1, by the sign of each element."""

def Sin(input: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The sine."""

def Sinh(input: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The hyperbolic sine."""

def Size(data: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The number of elements."""

def Slice(data: ArrayLike, starts: ArrayLike, ends: ArrayLike, axes: ArrayLike | None = None, steps: ArrayLike | None = None, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """data[start:end:step] on each of the axes, which are by default the first ones. The output may be a view."""

def slice(x: ArrayLike, begin: ArrayLike, size: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The block of x at `begin` that has `size`, with an entry for each axis. A size of -1 runs to the end."""

def slice_bp(x: ArrayLike, begin: ArrayLike, size: ArrayLike, gY: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradient of slice, which must have no size of 0. Of two inputs, the last is gY."""

def Softmax(input: ArrayLike, *, axis: int = -1, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """exp(input), divided by its sum along an axis."""

def softmax(x: ArrayLike, *, axis: int = -1, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """exp(x), divided by its sum along an axis."""

def softmax_bp(x: ArrayLike, gY: ArrayLike, *, axis: int = -1, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradient of softmax."""

def softmax_cross_entropy_loss(predictions: ArrayLike, weights: ArrayLike, labels: ArrayLike, *, mode: Literal['none', 'sum', 'mean_by_weight', 'mean_by_count'] = 'mean_by_count', smoothing: float = 0.0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The cross-entropy E of logits along their last axis, weighted and reduced as in log_loss.

        E = -sum(((1 - smoothing) * labels + smoothing / n) * log_softmax(predictions))

    n is the size of axis 1, which is the number of classes only in a matrix. For logits (B, C), E has shape (B, 1),
    though the modes that give a scalar also take weights of shape (B,).
    """

def softmax_cross_entropy_loss_grad(predictions: ArrayLike, weights: ArrayLike, labels: ArrayLike, *, mode: Literal['none', 'sum', 'mean_by_weight', 'mean_by_count'] = 'mean_by_count', smoothing: float = 0.0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradients of softmax_cross_entropy_loss, in the dtype of the predictions. The mode `none` counts as `sum`.

    For logits (B, C), weights is a single value or has shape (B,).
    """

def Softplus(X: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """log(1 + exp(X))."""

def Softsign(input: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """input / (1 + abs(input))."""

def SpaceToDepth(input: ArrayLike, *, blocksize: int, mode: Literal['dcr', 'crd'] = 'dcr', outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The inverse of DepthToSpace: each square block of pixels becomes channels."""

def sparse_softmax_cross_entropy_loss_with_logits(labels: ArrayLike, logits: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """-log_softmax(logits)[label] for each label, along the last axis of logits."""

def sparse_softmax_cross_entropy_loss_with_logits_grad(labels: ArrayLike, logits: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradient of the sum of those losses for the logits: softmax(logits) - onehot(labels)."""

def Split(input: ArrayLike, split: ArrayLike | None = None, *, axis: int = 0, num_outputs: int | None = None, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Cut an axis into parts of the sizes `split`, or into num_outputs equal parts of which the last may be smaller.

    The outputs may be views.
    """

def split(x: ArrayLike, axis: ArrayLike | None = None, *, count: int, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Cut an axis, by default the first, into `count` equal parts.

    Of two listed inputs the one with a single element is the axis, or the first if both have. The iArg wins over it.
    """

def Sqrt(X: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The square root."""

def Squeeze(data: ArrayLike, axes: ArrayLike | None = None, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Remove these axes of size 1, or all such axes."""

def squeeze(x: ArrayLike, axes: ArrayLike | None = None, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Remove those of the axes, by default all, that have size 1. The iArgs win over the input."""

def sru(x: ArrayLike, W: ArrayLike, b: ArrayLike, c0: ArrayLike, mask: ArrayLike | None = None, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """sruCell over a whole sequence whose last axis is time. W is the transpose of sruCell's.

    x is first multiplied by `mask`, the same at every step, and the masked x is used throughout.
    """

def sru_bi(x: ArrayLike, W: ArrayLike, b: ArrayLike, c0: ArrayLike, mask: ArrayLike | None = None, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """A simple recurrent unit whose first K features run forward in time, and whose last K run backward.

    x is first multiplied by `mask`. Feature j takes z, af and ar from the columns 3j, 3j+1 and 3j+2 of x @ W, bf from
    b[j] and br from b[2K+j]. The step is sruCell's, but for a second use of the mask:

        h = r * mask * tanh(c) + (1 - r) * x
    """

def sru_bp(x: ArrayLike, W: ArrayLike, b: ArrayLike, c0: ArrayLike, c: ArrayLike, gcLast: ArrayLike, gh: ArrayLike, mask: ArrayLike | None = None, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradients of sru's inputs, from gh and from gcLast, the gradient of c at the last step.

    The gates are recomputed, but c is used as given. dW holds one gradient for each example: sum over its first axis
    for the gradient of W. b may have a leading axis of 1, as db always does.
    """

def sruCell(x: ArrayLike, c0: ArrayLike, W: ArrayLike, b: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """One step of a simple recurrent unit.

        (z | af | ar) = x @ W        (bf | br) = b
        f = σ(af + bf)      r = σ(ar + br)
        c = f * c0 + (1 - f) * z
        h = r * tanh(c) + (1 - r) * x

    The input and the state have the same width, K.
    """

def stack(*inputs: ArrayLike, axis: int = 0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Join inputs of one shape along a new axis, at this place in the result."""

def static_bidirectional_rnn(x: ArrayLike, WxF: ArrayLike, WhF: ArrayLike, bF: ArrayLike, WxB: ArrayLike, WhB: ArrayLike, bB: ArrayLike, h0F: ArrayLike | None = None, h0B: ArrayLike | None = None, lengths: ArrayLike | None = None, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Two static_rnn over one sequence: F runs forward, and B backward from each row's own end.

    They may differ in width. h holds the features of F and then those of B. The initial states come together or not
    at all, so of eight inputs the last is `lengths`.
    """

def static_rnn(x: ArrayLike, Wx: ArrayLike, Wh: ArrayLike, b: ArrayLike, h0: ArrayLike | None = None, lengths: ArrayLike | None = None, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """A plain RNN over a time-major sequence.

        h = tanh(x @ Wx + h₀ @ Wh + b[:H] + b[H:])

    An absent h0 counts as zeros. With `lengths`, h is 0 from each row's length on, and hFinal is the last state
    computed: for a row of length 0 that is h0. Of five inputs, the last is h0 if it has rank 2, and else `lengths`.
    """

def STFT(signal: ArrayLike, frame_step: ArrayLike, window: ArrayLike | None = None, frame_length: ArrayLike | None = None, *, onesided: bool = True, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The DFT of each frame of signal (batch, length, 1 or 2) times the window, as (batch, frames, bins, 2).

    A real signal may lack the last axis. Nothing is padded. frame_length is by default that of the window, or else of
    the signal. With onesided there are frame_length // 2 + 1 bins.
    """

def StopGradient(input: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The input itself, as a value through which no gradient passes. It may be a view."""

def strided_slice(x: ArrayLike, begin: ArrayLike, end: ArrayLike, strides: ArrayLike, *, begin_mask: int = 0, ellipsis_mask: int = 0, end_mask: int = 0, new_axis_mask: int = 0, shrink_mask: int = 0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """x[index], as in Python, where entry k of the index is the first of these whose mask has bit k set.

    ellipsis_mask  ...
    new_axis_mask  None
    shrink_mask    begin[k]
    otherwise      begin[k]:end[k]:strides[k], with a bound left open by begin_mask or end_mask
    """

def strided_slice_bp(x: ArrayLike, gY: ArrayLike, begin: ArrayLike, end: ArrayLike, strides: ArrayLike, *, begin_mask: int = 0, ellipsis_mask: int = 0, end_mask: int = 0, new_axis_mask: int = 0, shrink_mask: int = 0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradient of strided_slice."""

def stridedslice(x: ArrayLike, begin: ArrayLike, end: ArrayLike, strides: ArrayLike, *, begin_mask: int = 0, ellipsis_mask: int = 0, end_mask: int = 0, new_axis_mask: int = 0, shrink_mask: int = 0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Another name for strided_slice."""

def Sub(A: ArrayLike, B: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """A - B."""

def sub(x: ArrayLike, y: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Another name for subtract."""

def subtract(x: ArrayLike, y: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """x - y, broadcast as in NumPy, in the dtype of x."""

def subtract_bp(x: ArrayLike, y: ArrayLike, gY: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradients of subtract."""

def Sum(*data: ArrayLike, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The elementwise sum of the inputs."""

def Swish(X: ArrayLike, *, alpha: float = 1.0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """X * sigmoid(alpha * X)."""

def Tan(input: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The tangent."""

def Tanh(input: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The hyperbolic tangent."""

def tanh(x: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The hyperbolic tangent."""

def tanh_bp(x: ArrayLike, gY: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradient of tanh. It takes x, where TensorFlow's TanhGrad takes tanh(x)."""

def TanhGrad(x: ArrayLike, gY: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Another name for tanh_bp."""

def ThresholdedRelu(X: ArrayLike, *, alpha: float = 1.0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """X where it is above alpha, else 0."""

def Tile(input: ArrayLike, repeats: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Repeat the whole input along each axis."""

def TopK(X: ArrayLike, K: ArrayLike, *, axis: int = -1, largest: bool = True, sorted: bool = True, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The K largest or smallest elements along an axis, and their indices. Of equal ones the earlier comes first.

    The result is in order even where `sorted` does not ask for that. NaN counts as the largest.
    """

def Transpose(data: ArrayLike, *, perm: Sequence[int] | None = None, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Axis i of the output is axis perm[i] of data. By default the axes are reversed. The output may be a view."""

def transpose(x: ArrayLike, axes: ArrayLike | None = None, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """x with its axes reversed, or in the order `axes`, as in permute."""

def Trilu(input: ArrayLike, k: ArrayLike | None = None, *, upper: bool = True, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Keep the upper or lower triangle of each matrix, from the diagonal k, and zero the rest."""

def unpack(x: ArrayLike, *, axis: int = 0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Another name for unstack."""

def Unsqueeze(data: ArrayLike, axes: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Insert axes of size 1, at these places in the output."""

def unstack(x: ArrayLike, *, axis: int = 0, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """An output for each index along an axis, without that axis."""

def Where(condition: ArrayLike, X: ArrayLike, Y: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """X where the condition holds, else Y."""

def Xor(A: ArrayLike, B: ArrayLike, *, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """Logical xor."""

def xw_plus_b(x: ArrayLike, w: ArrayLike, b: ArrayLike, *, transpose_w: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """x @ w + b for a matrix x, in the dtype of x. With transpose_w, w has a row for each output."""

def xw_plus_b_bp(x: ArrayLike, w: ArrayLike, b: ArrayLike, gY: ArrayLike, *, transpose_w: bool = False, outputs: Sequence[str] | None = None, platform: str | None = None, out: Sequence[Any] | None = None) -> Any:
    """The gradients of xw_plus_b."""
