"""Resizing, Fourier transforms and random numbers, against onnxruntime."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node as node

import nd
from tests.graph.networks import floats
from tests.onnx.files import assert_agrees, declare, graph, onnxruntime_session, save

TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
FILTERS = [
    *(dict(nearest_mode=each) for each in ROUNDINGS),
    dict(mode="linear"),
    dict(mode="linear", antialias=1),
    dict(mode="cubic"),
    dict(mode="cubic", exclude_outside=1, cubic_coeff_a=-0.5),
]
IMAGE = [declare("x", shape=("N", 3, "H", "W"))]


def images():
    last = floats(2, 9, 37, 3).transpose(0, 3, 1, 2)
    return [{"x": x} for x in (floats(2, 3, 10, 23), last, floats(1, 3, 4, 5))]


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_resize(tmp_path, transform):
    targets = dict(up=np.float32([1, 1, 2, 3]), mixed=np.float32([1, 1, 0.3, 1.7]))
    nodes = [
        node("Resize", ["x", "", target], [f"y{at}{target}"], coordinate_transformation_mode=transform, **options)
        for (at, options), target in itertools.product(enumerate(FILTERS), targets)
        if not (options.get("antialias") and transform not in TRANSFORMS[:3])
    ]
    assert_agrees(save(tmp_path, graph(nodes, IMAGE, [each.output[0] for each in nodes], **targets), 19), *images())


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_to_sizes_and_along_one_axis(tmp_path, mode):
    nodes = [
        node("Resize", ["x", "", "", "sizes"], ["a"], mode=mode, axes=[2, 3]),
        node("Resize", ["x", "", "", "sizes"], ["b"], mode=mode, axes=[2, 3], keep_aspect_ratio_policy="not_smaller"),
        node("Reshape", ["x", "rows"], ["signal"]),
        node("Resize", ["signal", "", "scales"], ["c"], mode=mode),
    ]
    weights = dict(sizes=[7, 31], rows=[0, 0, -1], scales=np.float32([1, 1, 300]))
    assert_agrees(save(tmp_path, graph(nodes, IMAGE, "abc", **weights), 19), *images())


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("kind", "opset", "scales"), [("Resize", 10, (0.6, 0.4)), ("Resize", 10, (1.5, 2)), ("Upsample", 9, (2, 2.5))]
)
def test_the_older_forms_of_resize(tmp_path, kind, opset, scales, mode):
    nodes = [node(kind, ["x", "scales"], ["y"], mode=mode)]
    assert_agrees(save(tmp_path, graph(nodes, IMAGE, scales=np.float32([1, 1, *scales])), opset), *images())


@pytest.mark.parametrize("scale", [0.7, 1 / 3, 1 / 300, 0.9, 1.1, 2 / 7, 0.53, 1.06, np.pi, 41 / 47])
def test_a_resized_length_is_rounded_as_in_float32(scale):
    scales, lengths = nd.Spec("float32", (1,), [float(np.float32(scale))]), range(1, 1000, 1)
    found = [nd.registry["Resize"]().infer(nd.Spec("float32", (n,)), None, scales)["Y"].shape[0] for n in lengths]
    assert found == (np.float32(lengths) * np.float32(scale)).astype(int).tolist()


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_new_image_size_is_not_planned_again(tmp_path, mode):
    nodes = [node("Resize", ["x", "", "scales"], ["y"], mode=mode)]
    path = save(tmp_path, graph(nodes, IMAGE, scales=np.float32([1, 1, 2, 1.5])))
    model = assert_agrees(path, *({"x": floats(2, 3, size, size + 7)} for size in range(5, 25)))
    assert model.outputs["y"].shape == ("N", 3, "2*H", "(3*W)//2")
    assert sum(len(plans._instances) for plans in model._planner._plans.values()) <= 2


def test_nor_is_one_that_gives_the_sizes_or_meets_an_awkward_scale(tmp_path):
    nodes = [
        node("Resize", ["x", "", "scales"], ["small"]),
        node("Shape", ["x"], ["sizes"]),
        node("Resize", ["small", "", "", "sizes"], ["y"], mode="linear"),
    ]
    path = save(tmp_path, graph(nodes, IMAGE, scales=np.float32([1, 1, 0.53, 0.9])))
    model, theirs = nd.load(path), onnxruntime_session(path)
    for size in range(90, 110):
        x = floats(1, 3, size, size - 50)
        np.testing.assert_allclose(model(x)[0], theirs.run(None, {"x": x})[0], atol=1e-5)
    assert sum(len(plans._instances) for plans in model._planner._plans.values()) <= 4


@pytest.mark.parametrize(
    ("kind", "inputs", "attributes", "opset"),
    [
        ("DepthToSpace", [floats(2, 18, 4, 5)], dict(blocksize=3), 13),
        ("DepthToSpace", [floats(2, 12, 4, 5)], dict(blocksize=2, mode="CRD"), 13),
        ("SpaceToDepth", [floats(2, 5, 6, 9)], dict(blocksize=3), 13),
        ("GroupNormalization", [floats(2, 6, 5), floats(3), floats(3)], dict(num_groups=3), 18),
        ("DFT", [floats(2, 7, 3, 2)], dict(inverse=1), 17),
        ("DFT", [floats(2, 7, 5, 1), np.array(8)], dict(onesided=1, axis=2), 17),
        ("DFT", [floats(2, 7, 5, 2), np.array(4), np.array(1)], {}, 20),
        ("STFT", [floats(2, 67, 1), np.array(5), floats(20)], {}, 17),
        ("STFT", [floats(2, 67), np.array(5), floats(20), np.array(20)], dict(onesided=0), 17),
        ("HammingWindow", [np.array(9)], dict(periodic=0), 17),
        ("BlackmanWindow", [np.array(12)], dict(output_datatype=TensorProto.DOUBLE), 17),
        ("MelWeightMatrix", [*map(np.array, (40, 400, 16000)), *map(np.float32, (20, 8000))], {}, 17),
    ],
)
def test_an_op_agrees_with_onnxruntime(tmp_path, kind, inputs, attributes, opset):
    arrays = {f"x{at}": np.asarray(array) for at, array in enumerate(inputs)}
    fed = {name: array for name, array in arrays.items() if array.ndim}
    stored = {name: array for name, array in arrays.items() if name not in fed}
    assert_agrees(save(tmp_path, graph([node(kind, arrays, ["y"], **attributes)], fed, **stored), opset), fed)


def noise(folder, **attributes):
    return save(folder, graph([node("RandomNormalLike", ["x"], ["y"], **attributes)], [declare("x", shape=["T"])]))


def draws(model):
    return np.concatenate([model.run({"x": np.zeros(length, np.float32)})["y"] for length in (3, 3, 5, 3)])


def test_a_seeded_node_repeats_in_each_load_and_not_in_each_call(tmp_path):
    path = noise(tmp_path, seed=3.5)
    first, second = draws(nd.load(path)), draws(nd.load(path))
    assert np.array_equal(first, second) and len(set(first)) == len(first)
    assert not np.array_equal(first, draws(nd.load(noise(tmp_path, seed=4.5))))


@pytest.mark.parametrize("attributes", [{}, dict(seed=1.0)], ids=str)
def test_a_block_seeds_any_model(tmp_path, attributes):
    model = nd.load(noise(tmp_path, **attributes))

    def seeded(value):
        with nd.seed(value):
            return draws(model).tolist()

    assert seeded(0) == seeded(0) != seeded(1)
    assert len({*seeded(0), *draws(model), *draws(model)}) == 3 * 14
    with pytest.raises(nd.ArgumentError, match="seed: value is -1"):
        nd.seed(-1)


@pytest.mark.parametrize(
    ("kind", "x", "attributes"),
    [
        ("RandomNormal", None, dict(shape=[20000], mean=2.0, scale=0.5, dtype=TensorProto.DOUBLE)),
        ("RandomUniform", None, dict(shape=[20000], low=-1.0, high=2.0)),
        ("RandomUniformLike", np.zeros(20000, np.int64), dict(dtype=TensorProto.FLOAT)),
        ("Multinomial", np.float32([[1, -np.inf, 0, 2]]), dict(sample_size=20000)),
    ],
)
def test_the_distribution_is_that_of_onnxruntime(tmp_path, kind, x, attributes):
    stored = {} if x is None else dict(x=x)
    path = save(tmp_path, graph([node(kind, stored, ["y"], seed=1.0, **attributes)], **stored))
    model, (expected,) = nd.load(path), onnxruntime_session(path).run(None, {})
    (found,), levels = model(), np.quantile(expected, [0.1, 0.3, 0.5, 0.7, 0.9])
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(*[(each.reshape(-1, 1) <= levels).mean(axis=0) for each in (found, expected)], atol=0.02)
    assert not np.array_equal(found, model()[0])


def test_bernoulli_gives_one_with_the_probability_of_its_input():
    probabilities = np.tile([0, 0.2, 0.9, 1], (20000, 1))  # onnxruntime gives 0 with it
    with nd.seed(0):
        np.testing.assert_allclose(nd.ops.Bernoulli(probabilities).output.mean(axis=0), probabilities[0], atol=0.01)


def test_a_uniform_sample_never_rounds_up_to_high():
    with nd.seed(0):
        assert nd.ops.RandomUniform(shape=(50000,), dtype="float16").output.max() < 1
