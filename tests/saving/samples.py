"""Files that every release must open, with inputs and the outputs of other libraries. They are never written again.

`python -m tests.saving.samples` makes those that do not exist yet.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

import nd
from tests.graph.networks import TAGGER_SPECS, WEIGHTS, tagger_inputs
from tests.onnx.files import onnxruntime_session, parsed

CONTROL = """
g (float[T, B, 3] x, int32[B] lengths, int64 trips, bool negates, float gain)
  => (float[T, 2, B, 2] y, float[2, B, 5] last, float[B, T, 3] sums, float[N, 3] powers,
      float16[2] halves, int8[2] codes) {
    y = LSTM <hidden_size = 2, direction = "bidirectional", clip = 0.9> (x, W, R, bias, lengths)
    every, state = GRU <hidden_size = 5, direction = "bidirectional", linear_before_reset = 1> (x, V, U)
    last = If (negates) <
        then_branch = t () => (float[2, B, 5] a) { a = Neg (state) },
        else_branch = e () => (float[2, B, 5] b) { b = Mul (state, gain) }
    >
    first = ReduceMax <axes = [0], keepdims = 0> (x)
    total, sums = Scan <num_scan_inputs = 1, scan_input_directions = [1], scan_output_axes = [1],
        body = s (float[B, 3] sum, float[B, 3] row) => (float[B, 3] next, float[B, 3] shown) {
            next = Add (sum, row)
            shown = LeakyRelu <alpha = 0.25> (next)
        }
    > (first, x)
    empty = SequenceEmpty ()
    rest, list = Loop <
        body = l (int64 i, bool go, float[B, 3] p, seq(float[B, 3]) items)
            => (bool on, float[B, 3] q, seq(float[B, 3]) more) {
            on = Identity (go)
            q = Mul (p, total)
            more = SequenceInsert (items, q, front)
        }
    > (trips, yes, first, empty)
    powers = ConcatFromSequence <axis = 0> (list)
    halves = Identity (stored_halves)
    codes = Identity (stored_codes)
}"""


def control():
    """If, Loop, Scan, a sequence, two recurrent layers, a default and metadata, with onnxruntime's outputs."""
    generator = np.random.default_rng(0)
    shapes = dict(W=(2, 8, 3), R=(2, 8, 2), bias=(2, 16), V=(2, 15, 3), U=(2, 15, 5), gain=())
    weights = {name: generator.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    others = dict(yes=True, front=0, stored_halves=np.float16([0.1, -7]), stored_codes=np.int8([-128, 5]))
    proto = onnx.load_model_from_string(parsed(CONTROL, **weights, **others))
    onnx.helper.set_model_props(proto, {"language": "ελληνικά"})
    x = generator.standard_normal((6, 4, 3), np.float32)
    inputs = dict(x=x, lengths=np.int32([6, 1, 0, 4]), trips=np.array(3), negates=np.array(False))
    return nd.load(proto), inputs, onnxruntime_session(proto.SerializeToString()).run(None, inputs)


def cell(x, lengths, h, c, reverse=False):
    """An LSTM, with torch's order of gates."""

    def step(state, x):
        i, f, g, o = np.split(x @ WEIGHTS[0] + state[0] @ WEIGHTS[1] + WEIGHTS[2], 4, axis=-1)
        c = nd.math.sigmoid(f) * state[1] + nd.math.sigmoid(i) * np.tanh(g)
        h = nd.math.sigmoid(o) * np.tanh(c)
        return (h, c), h

    (h, c), y = nd.scan(step, (h, c), x, lengths=lengths, reverse=reverse)
    return {"y": y, "hN": h, "cN": c}


def cells():
    """A traced cell with lengths, a layer and a product, all on float16 weights, and an int8 product.

    The outputs are torch's, on weights that it has rounded.
    """
    import torch

    def halves(x, lengths, h, c):
        made, layer = cell(x, lengths, h, c, reverse=True), nd.ops.lstmLayer(x, *WEIGHTS[:3], lengths, h, c)
        return made | {"scores": layer.h @ WEIGHTS[3]}

    def whole(**inputs):
        codes = nd.ops.LowPrecisionMatMul(inputs["h"], WEIGHTS[3], weight_precision="int8")
        return nd.trace(halves, *TAGGER_SPECS).with_weight_precision("float16").run(inputs) | {"codes": codes}

    inputs = tagger_inputs(5, 3) | {"lengths": np.int32([5, 1, 3])}
    model = nd.trace(whole, **dict(zip(inputs, TAGGER_SPECS, strict=True)))
    x, lengths, h, c = map(torch.tensor, inputs.values())
    Wx, Wr, b, Wy = map(torch.tensor, WEIGHTS)
    lstm = torch.nn.LSTM(4, 6, bidirectional=True).requires_grad_(False)
    for parameter, values in zip(lstm.parameters(), 2 * [Wx.T.half(), Wr.T.half(), b, 0 * b], strict=True):
        parameter.copy_(values)
    packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
    y, (hN, cN) = lstm(packed, (h.repeat(2, 1, 1), c.repeat(2, 1, 1)))
    forward, backward = torch.nn.utils.rnn.pad_packed_sequence(y)[0].chunk(2, dim=-1)
    rows, columns = h.abs().amax(1, keepdim=True) / 127, Wy.abs().amax(0) / 63
    codes = (h / rows).round() @ (Wy / columns).round() * rows * columns
    return model, inputs, [each.numpy() for each in (backward, hN[1], cN[1], forward @ Wy.half().float(), codes)]


class Sample(NamedTuple):
    name: str
    make: Callable

    @property
    def file(self):
        return Path(__file__).with_name(f"{self.name}.nd")

    def stored(self, side):
        """The inputs ("in") or the expected outputs ("out") by name."""
        with np.load(self.file.with_suffix(".npz")) as arrays:
            return {key.partition(".")[2]: arrays[key] for key in arrays if key.startswith(f"{side}.")}


SAMPLES = [Sample("version_1_control", control), Sample("version_1_cells", cells)]

if __name__ == "__main__":
    for sample in SAMPLES:
        if not sample.file.exists():
            model, inputs, outputs = sample.make()
            model.save(sample.file)
            names = [*(f"in.{name}" for name in inputs), *(f"out.{name}" for name in model.outputs)]
            np.savez(sample.file.with_suffix(".npz"), **dict(zip(names, [*inputs.values(), *outputs], strict=True)))
