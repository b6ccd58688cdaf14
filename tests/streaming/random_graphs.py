"""Seeded random ONNX graphs that can stream, of values shaped (rows, channels, steps)."""

import numpy as np
from onnx import helper

from tests.onnx.files import declare, graph, model

END = 2**63 - 1
CHANNELS = 3


class RandomGraph:
    """Each block takes a value and gives one. Those in `SAME` keep the length, so that branches can meet."""

    def __init__(self, seed, is_causal, rows="B", steps="T"):
        self.random, self.is_causal = np.random.default_rng(seed), is_causal
        self.nodes, self.weights, self.story = [], {}, []
        x = "x"
        for _ in range(self.number(2, 5)):
            x = self.block(x, self.SAME + self.RESIZING)
        self.nodes.append(helper.make_node("Identity", [x], ["y"]))
        inputs = [declare("x", shape=[rows, CHANNELS, steps])]
        self.content = model(graph(self.nodes, inputs, **self.weights), opset=19).SerializeToString()

    def number(self, low, high):
        return int(self.random.integers(low, high + 1))

    def pick(self, *choices):
        return choices[self.number(0, len(choices) - 1)]

    def floats(self, *shape):
        return self.random.standard_normal(shape, np.float32) / 2

    def node(self, kind, *inputs, **attributes):
        names = [x if isinstance(x, str) else f"w{len(self.nodes)}_{at}" for at, x in enumerate(inputs)]
        self.weights |= {name: x for name, x in zip(names, inputs, strict=True) if not isinstance(x, str)}
        self.nodes.append(helper.make_node(kind, names, [made := f"{kind}{len(self.nodes)}"], made, **attributes))
        return made

    def block(self, x, choices):
        self.story.append((choice := self.pick(*choices)).__name__)
        return choice(self, x)

    def halves(self, total):
        after = 0 if self.is_causal else self.number(0, total)
        return total - after, after

    def window(self):
        kernel, dilation = self.number(1, 4), self.number(1, 3)
        return kernel, dilation, (kernel - 1) * dilation

    def convolve(self, x, kernel, **attributes):
        return self.node("Conv", x, self.floats(CHANNELS, CHANNELS, kernel), self.floats(CHANNELS), **attributes)

    def steps_of(self, x):
        return self.node("Shape", x, start=2)

    def conv(self, x):
        kernel, dilation, reach = self.window()
        return self.node("Tanh", self.convolve(x, kernel, dilations=[dilation], pads=self.halves(reach)))

    def pad_then_conv(self, x):
        kernel, dilation, reach = self.window()
        mode = self.pick("constant", "edge", *["reflect"] * (not self.is_causal))
        padded = self.node("Pad", x, self.halves(reach), np.float32(0.5), [2], mode=mode)
        return self.convolve(
            self.pick(padded, padded, self.node("Sigmoid", padded))
            if mode == "constant" or not self.is_causal
            else padded,
            kernel,
            dilations=[dilation],
        )

    def chomp(self, x):
        kernel, dilation, reach = self.window()
        return self.node(
            "Slice", self.convolve(x, kernel, dilations=[dilation], pads=[reach] * 2), [0], [-reach or END], [2]
        )

    def pool(self, x, stride=1):
        kernel = self.number(2, 4)
        kind, more = self.pick(("MaxPool", {}), ("AveragePool", {}), ("AveragePool", dict(count_include_pad=1)))
        return self.node(kind, x, kernel_shape=[kernel], pads=self.halves(kernel - 1), strides=[stride], **more)

    def shift(self, x):
        by = self.number(1, 3)
        if self.is_causal or self.number(0, 1):
            return self.node("Slice", self.node("Pad", x, [by, 0], "", [2]), [0], self.steps_of(x), [2])
        return self.node("Pad", x, [-by, by], "", [2])

    def prefix(self, x):
        shape = self.node("Concat", self.node("Shape", x, end=1), [CHANNELS, 2], axis=0)
        joined = self.node("Concat", self.node("Expand", self.floats(1, CHANNELS, 2), shape), x, axis=2)
        return self.convolve(joined, 3)

    def recurrent(self, x):
        kind, gates = self.pick(("LSTM", 4), ("GRU", 3), ("RNN", 1))
        weights = [self.floats(1, gates * CHANNELS, CHANNELS) for _ in range(2)]
        bias = self.floats(1, 2 * gates * CHANNELS)
        y = self.node(kind, self.node("Transpose", x, perm=[2, 0, 1]), *weights, bias, hidden_size=CHANNELS)
        return self.node("Transpose", self.node("Squeeze", y, [1]), perm=[1, 2, 0])

    def running_sum(self, x):
        return self.node("Sin", self.node("CumSum", self.node("Cos", x), 2, exclusive=self.number(0, 1)))

    def running_mean(self, x):
        limit = self.node("Add", self.node("Squeeze", self.steps_of(x), [0]), 1)
        return self.node("Div", self.node("CumSum", x, -1), self.node("Cast", self.node("Range", 1, limit, 1), to=1))

    def dense_on_merged_rows(self, x):
        turned = self.node("Transpose", x, perm=self.pick([0, 2, 1], [2, 0, 1]))
        back = np.argsort(self.nodes[-1].attribute[0].ints).tolist()
        flat = self.node("Gemm", self.node("Reshape", turned, [-1, CHANNELS]), self.floats(CHANNELS, CHANNELS))
        return self.node(
            "Transpose", self.node("Reshape", self.node("Softmax", flat), self.node("Shape", turned)), perm=back
        )

    def branches(self, x):
        first, second = self.block(x, self.SAME), self.pick(x, self.block(x, self.SAME))
        if self.number(0, 1):
            return self.node(self.pick("Add", "Mul"), first, second)
        return self.node("Conv", self.node("Concat", first, second, axis=1), self.floats(CHANNELS, 2 * CHANNELS, 1))

    def down_and_up(self, x):
        stride, kernel = self.number(2, 3), self.number(2, 5)
        low = self.block(self.convolve(x, kernel, strides=[stride], pads=self.halves(kernel - 1)), self.SAME[:-2])
        return self.node("Add", x, self.node("Slice", self.spread(low, stride, cuts=False), [0], self.steps_of(x), [2]))

    def spread(self, x, stride=None, cuts=True):
        stride = stride or self.number(1, 3)
        kernel, dilation = self.number(1 if cuts else stride, 5), self.number(1, 2)
        pads = [self.number(0, kernel // 2) if cuts and not (end == 0 and self.is_causal) else 0 for end in (0, 1)]
        weights = self.floats(CHANNELS, CHANNELS, kernel), self.floats(CHANNELS)
        more = dict(strides=[stride], dilations=[dilation], pads=pads, output_padding=[self.number(0, stride - 1)])
        return self.node("ConvTranspose", x, *weights, **more)

    def strided_conv(self, x):
        kernel, dilation, reach = self.window()
        pads = self.halves(reach) if self.is_causal else [self.number(0, 3), self.number(0, 3)]
        return self.convolve(x, kernel, dilations=[dilation], pads=pads, strides=[self.number(1, 3)])

    def strided_pool(self, x):
        return self.pool(x, self.number(2, 3))

    def two_axes(self, x):
        """A window over time and one more axis, in either order, which changes that axis too."""
        other = self.pick(2, 3)
        planes = [self.node("Unsqueeze", self.node(kind, x), [other]) for kind in ("Neg", "Sin", "Cos")]
        image, kind = self.node("Concat", *planes, axis=other), self.pick("Conv", "ConvTranspose", "AveragePool")
        kernel, strides = ([self.number(1, most) for _ in range(2)] for most in (3, 2))
        pads = [self.halves(size - 1)[end] * (kind != "ConvTranspose") for end in (0, 1) for size in kernel]
        weights = [] if kind == "AveragePool" else [self.floats(CHANNELS, CHANNELS, *kernel)]
        made = self.node(kind, image, *weights, kernel_shape=kernel, strides=strides, pads=pads)
        return self.node("ReduceSum", made, [other], keepdims=0)

    def thin_out(self, x):
        start, end = (0, END) if self.is_causal else (self.number(0, 2), self.pick(END, -1))
        return self.node("Slice", x, [start], [end], [2], [self.number(1, 2)])

    def upsample(self, x):
        way = self.pick(dict(mode="linear"), dict(mode="cubic"), {}, {}) if not self.is_causal else {}
        return self.node("Resize", x, "", np.float32([1, 1, self.number(2, 3)]), **way)

    def shuffle(self, x):
        wide = self.node("Transpose", self.node("Concat", x, self.node("Neg", x), axis=1), perm=[0, 2, 1])
        return self.node("Transpose", self.node("Reshape", wide, [0, -1, CHANNELS]), perm=[0, 2, 1])

    SAME = (
        conv,
        pad_then_conv,
        chomp,
        pool,
        shift,
        prefix,
        recurrent,
        running_sum,
        running_mean,
        dense_on_merged_rows,
        branches,
        down_and_up,
    )
    RESIZING = (spread, strided_conv, strided_pool, two_axes, thin_out, upsample, shuffle)
