"""ONNX files that nd writes, as onnxruntime runs them. The tests of ONNX and Keras files export their models too."""

import random

import numpy as np
import onnx
import pytest

import nd
from nd._core.declaration import is_random, shape_giving
from nd.ops.recurrent.recurrence import RecurrentOp
from nd.ops.recurrent.views import ABSENT
from nd.testing.drawing import as_written, draw
from nd.testing.sampler import Sampler
from tests.core.conftest import own_declarations  # noqa: F401
from tests.graph.networks import TAGGER_SPECS, WEIGHTS, floats, tagger, tagger_inputs
from tests.onnx.files import onnxruntime_session, parsed
from tests.saving.exporting import assert_exports, exported, kinds_of
from tests.saving.samples import SAMPLES, cell
from tools.generate import built_in_ops

F = nd.ops
MATRIX = nd.Spec("float32", ("B", 4))
RECURRENT = [each for each in built_in_ops() if issubclass(each, RecurrentOp)]

NOT_EXPORTED = {"ScaledConvInteger", "ScaledMatMulInteger", "ConvInteger", "MatMulInteger"}
"""ONNX lacks the first two, and onnxruntime the zero points for each channel that the others' examples have."""

TENSOR = [
    each for each in built_in_ops() if each.__module__.startswith("nd.ops.tensor") and each.name not in NOT_EXPORTED
]


@pytest.fixture(autouse=True)
def without_compiling():
    with nd.use("generic"):
        yield


def assert_call_exports(case):
    """With every input fed but those that give shapes."""
    call = case.validate()
    fed = {
        f"in{at}": np.array(case.inputs[at], order="C") for at in case.present if at not in shape_giving(type(call.op))
    }

    def function(**given):
        inputs = [given.get(f"in{at}", array) for at, array in enumerate(case.inputs)]
        return list(nd.execute(case.name, inputs, outputs=case.outputs, **case.attributes))

    model = nd.trace(function, **fed)
    if is_random(call.op):
        made = onnxruntime_session(exported(model)).run(None, fed)
        assert [nd.Spec(each.dtype, each.shape) for each in made] == list(model.outputs.values())
        return None
    rounding = 2e-2 if any(each.dtype == np.float16 for each in fed.values()) else 1e-4
    return assert_exports(model, fed, tolerance=rounding + max(map(call.op.allowed_error, call.outputs.values())))


@pytest.mark.parametrize("declared", TENSOR, ids=lambda declared: declared.name)
def test_the_examples_of_every_tensor_op(declared):
    for example in declared.examples:
        assert_call_exports(as_written(Sampler({}, random.Random(0)), declared, example))


X, BYTES = floats(2, 8, 6, 4), np.int8([[100, -128, 7], [100, 5, 0]])
FORMS = {
    "Where of bools": (lambda x: F.Where(x > 0, x > 1, x < -1), X),
    "sums that wrap": (lambda x: [F.ReduceSum(x, [0]), F.CumSum(x, [1]), F.Sum(x, x, x), x @ BYTES.T], BYTES),
    "integers": (lambda x: [F.Relu(x), F.Gemm(x, x, trans_b=True, alpha=2.0)], BYTES.astype(np.int64)),
    "shapes in int32": (lambda x: F.Slice(F.Reshape(x, np.int32([4, -1])), np.int32([1]), [3]), X),
    "vectors of one": (lambda x: [F.Clip(x, np.float32([-1]), np.float32([1])), F.TopK(x, 2)[0], F.Unsqueeze(x, 1)], X),
    "Gemm of a stack": (lambda x: F.Gemm(x, WEIGHTS[3], WEIGHTS[3][0], trans_a=True, beta=0.5), X),
    "Mod of floats": (lambda x: F.Mod(x, np.float32([0.3, -0.3, 2, -2])), X),
    "SpaceToDepth": (lambda x: F.SpaceToDepth(x, blocksize=2, mode="crd"), X),
    "old Upsample": (lambda x: F.Resize(x, None, np.float32([1, 1, 0.7, 1.6]), nearest_mode="simple"), X),
    "dilated pool": (lambda x: F.MaxPool(x, kernel_shape=(2, 3), dilations=(2, 2), auto_pad="same_lower"), X),
    "ceil_mode": (lambda x: F.MaxPool(x, kernel_shape=(1, 3), strides=(2, 2), ceil_mode=True), X),
    "float64": (lambda x: [F.Softplus(x * 500), F.Elu(x), F.Mish(x), F.HardSwish(x), F.LeakyRelu(x)], X.astype(float)),
    "bfloat16": (lambda x: F.Cast(F.Abs(F.Cast(x, to="bfloat16")), to="float32"), X),
    "STFT of a real signal": (lambda x: F.STFT(x, 2, np.hanning(6).astype(np.float32)), floats(3, 17)),
    "OneHot": (lambda x: F.OneHot(x, 9, np.array([False, True])), BYTES),
    "constants and inputs as outputs": (lambda x: dict(x=x, again=x, fixed=BYTES, twice=BYTES), X),
}


@pytest.mark.parametrize("name", FORMS)
def test_forms_that_onnx_or_onnxruntime_lacks(name):
    function, x = FORMS[name]
    assert_exports(nd.trace(function, x), {"x": x})


def test_bernoulli_gives_one_with_its_probability():
    session = onnxruntime_session(exported(nd.trace(lambda x: F.Bernoulli(x), MATRIX)))
    np.testing.assert_array_equal(session.run(None, {"x": np.float32([[0, 1, 1, 0]])})[0], [[0, 1, 1, 0]])


@pytest.mark.parametrize("declared", RECURRENT, ids=lambda declared: declared.name)
def test_drawn_calls_of_every_recurrent_op(declared):
    for seed in range(6 if declared.name.endswith("Layer") else 2):
        case = draw(Sampler({}, random.Random(seed)), declared)
        try:
            arrays = [*(case.inputs[at] for at in case.present), *case.execute("generic")]
        except nd.Error:
            continue
        if all(array.size and array.dtype.name != "bfloat16" for array in arrays):  # which onnxruntime cannot be fed
            try:
                assert_call_exports(case)
            except Exception as error:
                error.add_note(case.outline())
                raise


@pytest.mark.parametrize("direction", ["forward", "backward", "reverse", "sum", "concat", "stack"])
@pytest.mark.parametrize(("name", "gates"), [("lstm", 4), ("gru", 3), ("rnn", 1)])
def test_a_layer_is_one_node_that_runs_at_any_size(name, gates, direction):
    D = (2,) if direction in ("sum", "concat", "stack") else ()
    layout = dict(sum="nst", concat="nts", backward="nts").get(direction, "tns")
    weights = [floats(*D, *shape) / 2 for shape in [(4, 5 * gates), (5, 5 * gates), (5 * gates,)]]
    options = dict(layout=layout, direction=direction, keep_idle_state=direction in ("sum", "reverse"))

    def shapes(T, B):
        return dict(x=tuple(dict(t=T, n=B, s=4)[axis] for axis in layout), hI=(*D, B, 5))

    specs = {key: nd.Spec("float32", shape) for key, shape in shapes("T", "B").items()}
    model = nd.trace(
        lambda x, hI, n: nd.execute(f"{name}Layer", [x, *weights, n, hI], **options),
        **specs,
        n=nd.Spec("int64", ("B",)),
    )
    calls = [
        {key: floats(*shape) for key, shape in shapes(max(n), len(n)).items()} | {"n": np.array(n)}
        for n in ([7, 0, 3], [1])
    ]
    kinds = kinds_of(assert_exports(model, *calls).graph)
    assert kinds.count(name.upper()) == 1 and "Scan" not in kinds


@pytest.mark.parametrize("direction", ["backward", "sum"])
def test_a_layer_with_every_option_is_a_scan_that_runs_at_any_size(direction):
    D = (2,) if direction == "sum" else ()
    shapes = dict(Wx=(4, 20), Wr=(2, 20), b=(20,), Wp=(15,), Wproj=(5, 2), gateGain=(20,), cellGain=(5,), cellBias=(5,))
    options = {name: floats(*D, *shape) for name, shape in shapes.items()} | dict(layout="nts", direction=direction)
    options |= dict(cell_clip=0.8, projection_clip=1.1, gate_clip=2, output_activation="elu", output_alpha=0.5)

    def inputs(T, B, lengths):
        masks = dict(resets=floats(B, T) > 0.7, recurrentMask=floats(*D, B, 2))
        return dict(x=floats(B, T, 4), seqLen=np.array(lengths), hI=floats(*D, B, 2), **masks)

    calls = inputs(7, 3, [7, 0, 3]), inputs(1, 1, [1])
    specs = {name: nd.Spec(a.dtype, [{7: "T", 3: "B"}.get(n, n) for n in a.shape]) for name, a in calls[0].items()}
    model = nd.trace(lambda **given: F.lstmLayer(**given, **options, outputs=("h", "hL", "cL", "c")), **specs)
    assert kinds_of(assert_exports(model, *calls).graph).count("Scan") == 1 + len(D)


def test_an_input_that_no_sweep_reads_is_not_dropped(monkeypatch):
    model = nd.trace(lambda x, resets: F.lstmLayer(x, *WEIGHTS[:2], resets=resets), floats(5, 3, 4), floats(5, 3) > 0)
    sweeps = nd.registry["lstmLayer"].sweeps
    monkeypatch.setattr(
        nd.registry["lstmLayer"], "sweeps", lambda op, given, made: sweeps(op, given | {"resets": ABSENT}, made)
    )
    with pytest.raises(nd.UnsupportedError, match="lstmLayer: its input resets would be lost"):
        exported(model)


def test_a_file_has_named_axes_and_loads_again(tmp_path):
    model = nd.trace(tagger, *TAGGER_SPECS)
    model.save(path := tmp_path / "tagger.onnx")
    session, inputs = onnxruntime_session(path), tagger_inputs(5, 3)
    assert [each.shape for each in session.get_inputs()] == [["T", "B", 4], ["B"], ["B", 6], ["B", 6]]
    assert [each.shape for each in session.get_outputs()] == [["T", "B", 2], ["B", 6], ["B", 6]]
    np.testing.assert_allclose(nd.load(path).run(inputs)["scores"], model.run(inputs)["scores"], atol=1e-6)


def test_control_flow_defaults_and_metadata_are_kept():
    model, inputs = nd.load(SAMPLES[0].file), SAMPLES[0].stored("in")
    proto = assert_exports(
        model, inputs, inputs | {"gain": np.array(3, np.float32)}, inputs | {"negates": np.array(True)}
    )
    assert {"If", "Loop", "Scan", "LSTM", "GRU"} <= set(kinds_of(proto.graph))
    assert {each.key: each.value for each in proto.metadata_props} == {"language": "ελληνικά"}
    assert len(proto.graph.output[3].type.tensor_type.shape.dim) == 2  # of a ConcatFromSequence


def test_a_scan_that_counts_its_steps():
    text = """g (float[T, 2] x, float[9, 2] table) => (float[T, 2] y) {
        last, y = Scan <num_scan_inputs = 1, body = b (int64 i, float[2] row) => (int64 next, float[2] sum) {
            next = Add (i, one)  entry = Gather (table, i)  sum = Add (row, entry)
        }> (zero, x)
    }"""
    assert_exports(nd.load(parsed(text, zero=0, one=1)), {"x": floats(5, 2), "table": floats(9, 2)})


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("precision", ["full", "float16", "int16", "int8"])
def test_a_cell_is_a_scan(reverse, precision):
    model = nd.trace(lambda x, lengths, h, c: cell(x, lengths, h, c, reverse), *TAGGER_SPECS)
    calls = tagger_inputs(7, 3) | {"lengths": np.int32([7, 0, 3])}, tagger_inputs(1, 1)
    proto = assert_exports(model.with_weight_precision(precision), *calls, tolerance=1e-5)
    assert kinds_of(proto.graph).count("Scan") == 1


@pytest.mark.usefixtures("own_declarations")
def test_a_users_op_is_written_by_its_definition():
    @nd.op("Relu")
    class Gated:
        gain: float = 1.0

        def signature(self, B, H):
            return dict(x=nd.Float[B, 2 * H]), dict(y=nd.Float[B, H])

        def define(self, x):
            a, b = np.split(x, 2, axis=-1)
            return self.gain * a * np.tanh(b)

    session, x = onnxruntime_session(exported(nd.trace(lambda x: F.Relu(x, gain=3), MATRIX))), floats(5, 4)
    np.testing.assert_allclose(session.run(None, {"x": x})[0], 3 * x[:, :2] * np.tanh(x[:, 2:]), atol=1e-5)


def test_quantised_weights_stay_small_and_equal_weights_are_one():
    codes, W = np.ones((4, 300), np.int8), floats(300, 300)
    text = """g (float[B, 4] x) => (float[B, 300] y) {
        U = DequantizeLinear (codes, scale)  a = MatMul (x, U)  b = MatMul (a, V)  y = MatMul (b, W)
    }"""
    model = nd.load(parsed(text, codes=codes, scale=np.float32(0.1), V=W, W=W))
    graph = assert_exports(model, {"x": floats(3, 4)}, tolerance=0.02).graph  # onnxruntime goes on to quantise x
    assert sorted(len(each.raw_data) for each in graph.initializer) == [4, codes.nbytes, W.nbytes]


def users_op(x):
    @nd.op("Tanh")
    class NotTanh:
        def infer(self, x):
            return {"y": x}

    return F.Tanh(x)


REFUSED = {
    "node 'Tanh_0': Tanh: it is a user's op": users_op,
    "node 'ScatterND_0': ScatterND: reduction is 'mean'": lambda x: F.ScatterND(
        x, [[0]], floats(1, 4), reduction="mean"
    ),
    "the output 'x' has the name of an input": lambda x: {"x": -x},
    "an empty name": lambda x: {"": -x},
    "UTF-8": lambda x: {"\ud800": -x},
    "ONNX cannot hold it: .*STFT_1": lambda x: F.STFT(F.Reshape(x, [1, -1, 2]), 1, floats(2)),
}


@pytest.mark.usefixtures("own_declarations")
@pytest.mark.parametrize("message", REFUSED)
def test_what_onnx_cannot_hold_is_named_and_nothing_is_written(message, tmp_path):
    with pytest.raises(nd.UnsupportedError, match=f"m.onnx: .*{message}"):
        nd.trace(REFUSED[message], MATRIX).save(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_an_input_of_open_rank_needs_a_spec():
    model = nd.load(parsed("g (float[] x) => (float[] y) { y = Relu (x) }"))
    with pytest.raises(nd.UnsupportedError, match="the input 'x': its dtype and rank are open"):
        exported(model)
    onnx.checker.check_model(exported(nd.trace(lambda x: model(x), MATRIX)))
