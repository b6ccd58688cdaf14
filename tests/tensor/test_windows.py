"""Convolutions and pools against torch and onnxruntime, on random values."""

import numpy as np
import pytest

import nd

torch = pytest.importorskip("torch")
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

pytestmark = [pytest.mark.parametrize("rank", [1, 2, 3]), pytest.mark.parametrize("seed", range(6))]


class Draw:
    def __init__(self, seed, rank):
        self.rng, self.rank = np.random.default_rng([seed, rank]), rank

    def floats(self, *shape):
        return self.rng.standard_normal(shape, np.float32)

    def each(self, low, high):
        return tuple(self.rng.integers(low, np.add(high, 1), self.rank).tolist())

    def image(self, channels):
        return self.floats(*(13, 11, 10)[: self.rank], channels, 2).T  # strided


def agree(name, inputs, outputs=("Y",), **attributes):
    feeds = dict(zip("XWB", inputs, strict=False))
    spelt = {key: value.upper() if isinstance(value, str) else value for key, value in attributes.items()}
    make = onnx.helper
    graph = make.make_graph(
        [make.make_node(name, feeds, outputs, **spelt)],
        name,
        [make.make_tensor_value_info(key, onnx.TensorProto.FLOAT, None) for key in feeds],
        [make.make_empty_tensor_value_info(key) for key in outputs],
    )
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", 22)], ir_version=10)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    for got, wanted in zip(nd.execute(name, inputs, outputs=outputs, **attributes), expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-4, strict=True)


def test_conv(seed, rank):
    draw, group = Draw(seed, rank), 1 + seed % 3
    inputs = [draw.image(3 * group), draw.floats(4 * group, 3, *draw.each(1, 4)), draw.floats(4 * group)]
    common = dict(group=group, strides=draw.each(1, 3))
    agree("Conv", inputs, pads=draw.each(0, 3) + draw.each(0, 3), dilations=draw.each(1, 3), **common)
    agree("Conv", inputs[:2], auto_pad=("same_upper", "same_lower")[seed % 2], **common)


def test_conv_transpose(seed, rank):
    draw, group = Draw(seed, rank), 1 + seed % 3
    inputs = [draw.image(3 * group), draw.floats(3 * group, 4, *draw.each(3, 4)), draw.floats(4 * group)]
    common = dict(group=group, strides=(strides := draw.each(1, 3)))
    padding = dict(pads=draw.each(0, 3) + draw.each(0, 3), output_padding=draw.each(0, np.subtract(strides, 1)))
    agree("ConvTranspose", inputs, dilations=draw.each(1, 3), **padding, **common)
    agree("ConvTranspose", inputs[:2], auto_pad=("same_upper", "same_lower")[seed % 2], **common)


def test_max_pool(seed, rank):
    draw = Draw(seed, rank)
    window = dict(kernel_shape=draw.each(2, 4), strides=draw.each(1, 3), dilations=draw.each(1, 2))
    options = dict(pads=draw.each(0, 1) + draw.each(0, 1), ceil_mode=seed % 2, storage_order=seed // 3)
    agree("MaxPool", [draw.image(3)], ("Y", "Indices"), **window, **options)


@pytest.mark.parametrize("count_include_pad", [False, True])
def test_average_pool(seed, rank, count_include_pad):
    draw = Draw(seed, rank)
    x, kernel, strides, pads = draw.image(3), draw.each(2, 7), draw.each(1, 4), draw.each(0, 1)
    options = dict(ceil_mode=bool(seed % 2), count_include_pad=count_include_pad)
    expected = getattr(torch.nn.functional, f"avg_pool{rank}d")(torch.tensor(x), kernel, strides, pads, **options)
    got = nd.ops.AveragePool(x, kernel_shape=kernel, strides=strides, pads=pads * 2, **options).Y
    np.testing.assert_allclose(got, expected.numpy(), atol=1e-5, strict=True)
