"""A user's op, kernel or gradient shadows nd's of that name, while nd's own code keeps its own."""

import inspect
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nd
from nd import kernels
from nd._core import own_ops

pytestmark = pytest.mark.usefixtures("own_declarations")
rng = np.random.default_rng(0)
x, y = rng.normal(size=(2, 3, 4))


@pytest.fixture(autouse=True)
def _without_compiling(request):
    with nd.use("onednn" if "order" in request.node.name else "generic"):
        yield


def declare(name, function):
    """A user's op that returns something like its first input."""

    @nd.op(name)
    class Mine:
        """Mine."""

        def infer(self, first, second=None):
            return dict(mine=nd.Spec(first.dtype, first.shape))

    nd.kernel(name, platform="generic")(lambda op, first, second: function(first))
    return Mine


def onnx_model(tmp_path, kind):
    helper = pytest.importorskip("onnx.helper")
    fed, made = (helper.make_tensor_value_info(name, 11, [3, 4]) for name in "xy")
    graph = helper.make_graph([helper.make_node(kind, ["x"], ["y"])], "one", [fed], [made])
    path = tmp_path / "one.onnx"
    path.write_bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString())
    return nd.load(path)


def test_an_op_shadows_a_built_in_in_every_cache():
    held = nd.ops.Relu
    for _ in range(3):
        assert np.array_equal(held(x), np.maximum(x, 0))
    revision, mine = kernels.revision(), declare("Relu", np.sin)
    assert kernels.revision() != revision and nd.registry["Relu"] is mine and list(nd.registry).count("Relu") == 1
    for result in (nd.ops.Relu(x), held(x), nd.execute("Relu", [x])):
        assert np.array_equal(result.mine, np.sin(x))
    assert nd.ops.Relu.__doc__ == "Mine." and "first" in inspect.signature(nd.ops.Relu).parameters
    assert nd.infer("Relu", [x])._fields == ("mine",)


def test_passes_leave_a_shadowing_op_alone_and_operators_keep_nds_own():
    for name in ("Relu", "Identity", "Add", "Elementwise", "Neg"):
        declare(name, np.sin)
    model = nd.trace(lambda x: -nd.ops.Identity(nd.ops.Add(nd.ops.Relu(x + y), y)) * 2, x)
    assert np.allclose(model(x), -2 * np.sin(np.sin(np.sin(x + y))))
    assert {"Relu", "Add", "Identity"} <= {node.op for node in model.nodes()}


def test_an_onnx_file_gets_nds_op_and_a_users_only_where_nd_has_none(tmp_path):
    declare("Tanh", np.sin)
    assert np.allclose(onnx_model(tmp_path, "Tanh")(x), np.tanh(x))
    declare("Hardmax", np.cos)
    assert np.allclose(onnx_model(tmp_path, "Hardmax")(x), np.cos(x))


def test_a_pickle_keeps_whose_op_it_holds():
    built_in = pickle.dumps(nd.trace(lambda x: nd.ops.Sin(x), x))
    declare("Sin", np.cos)
    mine = pickle.dumps(nd.trace(lambda x: nd.ops.Sin(x), x))
    assert np.allclose(pickle.loads(built_in)(x), np.sin(x)) and np.allclose(pickle.loads(mine)(x), np.cos(x))
    del nd.registry._ops["Sin"]
    with pytest.raises(nd.UnknownOpError, match="has not declared it in this process"):
        pickle.loads(mine)


def test_declaring_again_replaces_an_op_and_spares_its_models():
    declare("wave", np.sin)
    model = nd.trace(nd.ops.wave, x)
    for _ in range(3):
        assert np.allclose(nd.ops.wave(x), np.sin(x))
    declare("wave", np.cos)
    assert np.allclose(nd.ops.wave(x), np.cos(x)) and np.allclose(model(x), np.sin(x))


def test_registering_again_replaces_a_kernel_in_calls_and_in_models():
    declare("wave", np.sin)
    model = nd.trace(nd.ops.wave, x)
    for function in (np.cos, np.tan):
        nd.kernel("wave", platform="generic")(lambda op, first, second, f=function: f(first))
        for _ in range(4):
            assert np.allclose(nd.ops.wave(x), function(x)) and np.allclose(model(x), function(x))


def test_a_kernel_shadows_nds_in_the_users_calls_and_traces_only(tmp_path):
    for function in (np.sin, np.cos):
        nd.ops.Tanh(x)
        nd.kernel("Tanh", platform="generic")(lambda op, x, f=function: f(x))
        assert np.allclose(nd.ops.Tanh(x).output, function(x))
        traced = nd.trace(lambda x: nd.ops.Tanh(x) + 1, x)
        assert np.allclose(pickle.loads(pickle.dumps(traced))(x), function(x) + 1)
    assert np.allclose(own_ops.Tanh(x), np.tanh(x)) and np.allclose(onnx_model(tmp_path, "Tanh")(x), np.tanh(x))
    assert np.allclose(nd.ops.Sinh(x), np.sinh(x)) and nd.ops.Tanh.__doc__ == "The hyperbolic tangent."


def test_an_op_with_a_name_of_libnd4js_shadows_that_name_alone():
    for name in ("matmul", "relu"):
        declare(name, np.negative)
        assert np.array_equal(nd.execute(name, [x]).mine, -x)
    assert np.allclose(nd.execute("mmul", [x, y], iargs=[0, 1]).z, x @ y.T)
    assert np.array_equal(nd.execute("relu_bp", [x, y]).dx, y * (x > 0))


def test_a_shadowing_kernel_comes_first_in_the_order():
    assert nd.explain("Softmax", [x]).chosen == "numba"
    nd.kernel("Softmax", platform="generic")(lambda op, x: -x)
    assert np.array_equal(nd.ops.Softmax(x), -x) and nd.explain("Softmax", [x], platform="numba").chosen == "numba"


def test_a_gradient_shadows_nds():
    inputs = [rng.normal(size=shape) for shape in [(5, 3, 4), (4, 6), (6, 6)]]
    seeds = [rng.normal(size=(5, 3, 6)), None]
    before = nd.vjp("rnnLayer", inputs)[1](seeds)[0]

    @nd.gradient("rnnLayer", platform="generic")
    def straight_through(op, x, *others):
        return nd.ops.rnnLayer(x, *others), lambda *_: [np.ones_like(x)]

    assert (nd.vjp("rnnLayer", inputs)[1](seeds)[0] == 1).all()
    assert np.array_equal(own_ops.vjp("rnnLayer", inputs)[1](seeds)[0], before)


def test_an_engine_shadows_nds_for_every_recurrent_op():
    from nd.platforms import sweeping

    class Sevens:
        def __init__(self, sweeps, dtype):
            pass

        def run(self, arrays):
            arrays[-1][...] = 7

    inputs = [rng.normal(size=shape) for shape in [(5, 3, 4), (4, 6), (6, 6)]]
    before = nd.ops.rnnLayer(*inputs).hL
    sweeping.register("generic", Sevens)
    assert (nd.ops.rnnLayer(*inputs).hL == 7).all() and np.array_equal(own_ops.rnnLayer(*inputs).hL, before)


def test_nds_own_code_calls_no_op_by_the_users_names():
    root = Path(nd.__file__).parent
    by_name = re.compile(
        r"^ *from (nd import .*\b(ops|execute|vjp)\b|\S*_core\.execution import .*\b(execute|vjp)\b)", re.M
    )
    paths = [root / "quantization.py", *(p for part in ("graph", "interop") for p in (root / part).rglob("*.py"))]
    assert [path.name for path in paths if by_name.search(path.read_text("utf-8"))] == []


PACKAGE = """
import nd

@nd.op("Embedding")
class Theirs:
    def infer(self, x):
        return dict(theirs=x)

nd.op("softmax")(type("AlsoTheirs", (), dict(infer=lambda self, x: dict(theirs=x))))
"""
PLATFORM = "import nd\nnd.kernel('Neg', platform='lent')(lambda op, x: -x)"
PROGRAM = """
import nd, sys
nd.infer("Relu", [[1.0]])
assert "their_ops" not in sys.modules
assert nd.infer("softmax", [[1.0]])._fields == nd.infer("Embedding", [[1.0]])._fields == ("theirs",)
nd.op("Neg")(type("Mine", (), dict(infer=lambda self, x: dict(mine=x))))
assert "no kernel" in nd.explain("Neg", [[1.0]]).declined["lent"]
"""


def test_installed_packages_keep_their_meaning(tmp_path):
    info = tmp_path / "theirs-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: theirs\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[nd.ops]\ntheirs = their_ops\n[nd.platforms]\nlent = their_platform\n")
    (tmp_path / "their_ops.py").write_text(PACKAGE)
    (tmp_path / "their_platform.py").write_text(PLATFORM)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(Path(nd.__file__).parent.parent)])}
    subprocess.run([sys.executable, "-c", PROGRAM], env=environment, check=True)


def test_an_outside_kernel_of_elementwise_gets_only_the_basic_steps():
    seen = []

    @nd.kernel("Elementwise", platform="outside")
    def chain(op, *inputs):
        seen.extend(op.steps)
        return nd.ops.Elementwise(*inputs, steps=op.steps, platform="generic")

    model = nd.trace(lambda x: nd.ops.Tanh(nd.ops.Neg(nd.ops.Exp(x))), x)
    with nd.use("outside"):
        assert np.allclose(model(x), np.tanh(-np.exp(x)))
        assert np.allclose(nd.ops.Elementwise(x, steps=["Exp 0"]), np.exp(x))
    assert seen == ["Neg 0", "Tanh 1"]
    with pytest.raises(nd.UnsupportedError, match="only nd's own kernels get the step 'Exp 0'"):
        nd.ops.Elementwise(x, steps=["Exp 0"], platform="outside")


def test_a_users_gradient_comes_before_the_rule_but_not_in_nds_own_code():
    def declines(op, spec):
        return None if spec.ndim == 2 else "it takes matrices"

    nd.gradient("Round", platform="generic", declines=declines)(lambda op, x: (np.rint(x), lambda g: g))
    for given, passed in [(x, y), (x[0], 0 * y[0])]:
        seed = y if given.ndim == 2 else y[0]
        for target in ("Round", nd.trace(nd.ops.Round, given)):
            np.testing.assert_array_equal(nd.vjp(target, [given])[1]([seed])[0], passed)
    assert not nd.vjp(nd.trace(np.round, x), [x])[1]([y])[0].any()
