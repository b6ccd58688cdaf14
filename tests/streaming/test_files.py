"""ONNX files in uneven chunks give onnxruntime's whole run."""

import io
import warnings

import numpy as np
import pytest
import torch

import nd
from examples.real_models import MODELS, ZOO
from tests.onnx.files import onnxruntime_session, parsed
from tests.streaming.chunking import assert_close, assert_streams, cut
from tests.streaming.networks import Crn, DeepFilter, TasNet
from tests.streaming.random_graphs import CHANNELS, RandomGraph

random = np.random.default_rng(0)


def from_zoo(name):
    if not (path := ZOO / name).exists():
        pytest.skip(f"{name} is not in ../shared/zoo")
    return nd.load(path), onnxruntime_session(path)


@pytest.mark.parametrize("name", ["dfn3_enc.onnx", "dfn3_erb_dec.onnx", "dfn3_df_dec.onnx"])
def test_deepfilternet_serves_two_rows_though_its_batch_is_fixed(name):
    model, session = from_zoo(name)
    time = {name: spec.shape.index("S") for name, spec in model.inputs.items()}
    rows = [
        {
            n: random.standard_normal([19 if s == "S" else s for s in spec.shape], np.float32)
            for n, spec in model.inputs.items()
        }
        for _ in range(2)
    ]
    expected = list(map(np.concatenate, zip(*(session.run(None, row) for row in rows), strict=True)))
    both = {name: np.concatenate([row[name] for row in rows]) for name in time}
    stream, axes = model.stream(time=time), [spec.shape.index("S") for spec in model.outputs.values()]
    calls = assert_streams(stream, both, time, expected, axes)
    assert stream.delay == 0
    assert not any(array.size for array in calls[-1].values())


@pytest.mark.parametrize("seed", range(10))
def test_random_graphs(seed):
    is_causal, length = seed % 2 == 0, 37 + seed
    graph = RandomGraph(seed, is_causal, rows="B" if seed % 3 else 1, steps="T" if seed % 5 else length)
    x = {"x": random.standard_normal((2, CHANNELS, length), np.float32)}
    session = onnxruntime_session(graph.content)
    expected = np.concatenate([session.run(None, {"x": row[None]})[0] for row in x["x"]])
    with nd.use("generic" if seed > 1 else "numba"):
        stream = nd.load(graph.content).stream(time={"x": 2})
        assert_streams(stream, x, {"x": 2}, [expected], [2])
    assert stream.delay == 0 or not is_causal


@pytest.mark.parametrize(
    ("name", "x"),
    [
        ("turbofan_loop.onnx", random.standard_normal((2, 50, 25), np.float32)),
        ("tf2onnx_simple.onnx", random.standard_normal((2, 11, 3), np.float32)),
        ("tf2onnx_masked.onnx", np.int32([[3, 0, 0, 5, 1, 0, 2], [0, 0, 4, 4, 0, 1, 0]])),
    ],
)
def test_a_loop_that_counts_the_steps_gives_its_result_so_far(name, x):
    model, session = from_zoo(name)
    inputs, time = dict.fromkeys(model.inputs, x), dict.fromkeys(model.inputs, 1)
    with nd.use("generic"):
        assert_streams(model.stream(time=time), inputs, time, session.run(None, inputs), [None])


def test_a_file_that_exposes_the_state_of_one_row_serves_several():
    model, session = from_zoo("gtcrn.onnx")
    caches = {name: f"{name}_out" for name in model.inputs if name != "mix"}
    frames = random.standard_normal((2, 257, 3, 2), np.float32)

    def alone(row):
        state, made = {name: 0 * array for name, array in MODELS["gtcrn"].feeds().items() if name in caches}, []
        for step in range(3):
            enhanced, *after = session.run(None, {"mix": frames[[row], :, step : step + 1], **state})
            state = dict(zip(caches, after, strict=True))
            made.append(enhanced)
        return made

    first, second, stream = alone(0), alone(1), model.stream(caches)
    assert_close(stream.run(cut({"mix": frames[:1]}, {"mix": 2}, 0, 1))["enh"], first[0])
    assert stream.join() == range(1, 2)
    both = stream.run({"mix": np.stack([frames[0, :, 1:2], frames[1, :, :1]])})["enh"]
    assert_close(both, np.concatenate([first[1], second[0]]))
    with pytest.raises(nd.ShapeError, match="the chunk has 1 rows, expected 2"):
        stream.run({"mix": frames[:1, :, :1]})
    stream.state = stream.state
    stream.leave([0])
    assert_close(stream.run({"mix": frames[1:, :, 1:2]})["enh"], second[1])


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("at = Range (zero, steps, one)  i = Mod (at, steps)  y = Gather (x, i)", "uses the length"),
        ("at = Range (zero, steps, one)  i = Mul (at, at)  y = Gather (x, i)", "picks steps from anywhere"),
        ("at = Range (zero, steps, one)  i = Sub (zero, at)  y = Gather (x, i)", "picks steps from anywhere"),
        (
            "at = Range (zero, steps, one)  i = Mul (at, zero)  j = Unsqueeze (i, ones)  y = ScatterND (x, j, x)",
            "writes to other steps",
        ),
        ("shape = Shape (x)  i = Mod (ones, shape)  y = Slice (x, i, shape)", "divides by the length"),
    ],
)
def test_indices_that_do_not_follow_the_steps_are_refused(body, reason):
    constants = "<int64 zero = {0}, int64 one = {1}, int64[1] ones = {1}>"
    model = nd.load(parsed(f"g (float[T] x) => (float[] y) {constants} {{ steps = Size (x)  {body} }}"))
    with pytest.raises(nd.UnsupportedError, match=reason):
        model.stream(time={"x": 0})


def test_files_from_torch():
    """A Conv-TasNet with a cumulative norm, a CRN with a GRU along frequency and a deep filter, free and fixed."""
    networks = [(TasNet(), (2, 53), [2]), (Crn(), (2, 11, 9), [1, None]), (DeepFilter(), (2, 23, 9), [1, 1])]
    for network, shape, axes in networks:
        x = torch.randn(shape, generator=torch.Generator().manual_seed(0))
        expected = [each.detach().numpy() for each in network.eval()(x)]
        for example, free in [(x, {0: "B", 1: "T"}), (x[:1], {})]:
            with warnings.catch_warnings(action="ignore"):
                options = dict(input_names=["x"], dynamic_axes={"x": free}, dynamo=False)
                torch.onnx.export(network, (example,), file := io.BytesIO(), **options)
            with nd.use("generic"):
                stream = nd.load(file.getvalue()).stream(time={"x": 1})
                assert_streams(stream, {"x": x.numpy()}, {"x": 1}, expected, axes, sizes=[1, 9, 4])
                assert stream.rows == 2
