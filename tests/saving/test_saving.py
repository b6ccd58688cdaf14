"""What a .nd file keeps, and how it is written."""

import enum
import math
import os
import stat
from typing import Any

import numpy as np
import pytest

import nd
from nd.interop.native.encoding import DTYPES
from nd.shapes import as_dtype, fresh, symbol
from tests.core.conftest import own_declarations  # noqa: F401
from tests.graph.networks import TAGGER_SPECS, WEIGHTS, floats, tagger, tagger_inputs
from tests.onnx.files import parsed
from tests.saving.documents import unpack
from tests.saving.reloading import assert_survives_saving, bits, saved

pytestmark = pytest.mark.usefixtures("own_declarations")

VECTOR = nd.Spec("float32", ("N",))


@pytest.fixture(scope="module")
def model():
    return nd.trace(tagger, *TAGGER_SPECS)


def test_a_file_loads_from_a_path_its_bytes_or_a_file_object(model, tmp_path):
    model.save(path := tmp_path / "tägger 1.ND")
    inputs = tagger_inputs(5, 3)
    with path.open("rb") as file:
        for source in (path, str(path), path.read_bytes(), file):
            assert bits(nd.load(source).run(inputs)) == bits(model.run(inputs))
    assert saved(nd.load(path)) == path.read_bytes()


def test_constants_of_every_dtype_and_layout_keep_their_bits():
    generator = np.random.default_rng(0)
    arrays = {name: np.frombuffer(generator.bytes(96), as_dtype(name)).reshape(2, -1) for name in DTYPES[1:]}
    arrays |= dict(bool=floats(3) > 0, scalar=np.float32(-0.0), empty=floats(2, 0, 3), strided=floats(4, 6).T[::-2])
    swapped = nd.trace(lambda: arrays | {"swapped": arrays["int32"].astype(">i4")})
    assert bits(nd.load(saved(swapped)).run({})) == bits(arrays | {"swapped": arrays["int32"]})


def test_equal_weights_are_stored_once():
    W = floats(20, 20)
    model = nd.trace(lambda x: x @ W @ W.copy() @ W.T.copy().T, nd.Spec("float32", ("B", 20)))
    assert unpack(saved(model))[1] == W.tobytes()


def test_shape_arithmetic_is_stored_as_its_result_unless_an_input_can_change_it():
    text = """g (float[N, 6] x, float[N] z, int64[1] parts) => (float[] y, float[] w, bool same)
    <int64[1] parts = {2}> {
        shape = Shape (x)  zero = Constant <value_ints = [0]> ()  one = Constant <value_ints = [1]> ()
        rows = Gather (shape, zero)  width = Gather (shape, one)  twice = Add (width, width)  y = Expand (one, twice)
        each = Div (width, parts)  split = Concat <axis = 0> (rows, parts, each)  w = Reshape (x, split)
        count = Shape (z)  same = Equal (rows, count)
    }"""
    model, x = nd.load(parsed(text)), floats(4, 6)
    calls = dict(x=x, z=floats(4)), dict(x=x, z=floats(5), parts=np.array([3]))
    assert assert_survives_saving(model, *calls).run(calls[1])["w"].shape == (4, 3, 2)
    stored = {op["name"] for op in unpack(saved(model))[0]["ops"]}
    assert stored == {"Shape", "Gather", "Div", "Concat", "Reshape", "Equal"}


def test_sizes_keep_their_names_and_formulas():
    N, odd = symbol("N"), symbol("N + 1")
    specs = [nd.Spec("float32", shape) for shape in [(N, odd, "?"), (2 * N + 1, N * odd - 3), ((N + 3) // 2, odd // N)]]
    loaded = assert_survives_saving(nd.trace(lambda a, b, c: (a, b, c), *specs))
    assert [size.symbols for size in loaded.inputs["a"].shape] == [{"N"}, {"N + 1"}, {"?"}]
    assert loaded.inputs["b"].shape[0].symbols == {"N"}
    with pytest.raises(nd.ShapeError):
        loaded(floats(2, 4, 1), floats(6, 5), floats(2, 2))


def test_an_unknown_size_is_not_taken_for_one_of_the_loading_process():
    unknown = fresh()
    rows, columns = nd.load(saved(nd.trace(lambda x: x, nd.Spec("float32", (unknown, unknown))))).inputs["x"].shape
    assert rows == columns != unknown


def test_platforms_precisions_and_odd_attributes_are_kept():
    def function(x):
        h = nd.ops.lstmLayer(x, *WEIGHTS[:3], platform="generic", weight_precision="int8", cell_clip=math.inf).h
        return [h, *(nd.ops.ConstantOfShape([2], value=value) for value in (0.5, -0.0, math.nan, -math.inf))]

    loaded = assert_survives_saving(nd.trace(function, TAGGER_SPECS[0]), {"x": floats(5, 3, 4)})
    assert loaded.nodes()[0].platform == "generic"


def test_sequences_and_open_ranks_are_kept():
    text = "g (seq(float[N]) items, float[] x) => (seq(float[N]) more) { more = SequenceInsert (items, x) }"
    loaded = assert_survives_saving(nd.load(parsed(text)), {"items": [floats(2)], "x": floats(3, 1)})
    assert loaded.inputs["x"] is None


def test_a_seeded_node_starts_its_sequence_at_each_load():
    text = "g (float[N] x) => (float[N] y) { y = RandomNormalLike <seed = 3.0> (x) }"
    original, x = nd.load(parsed(text)), floats(4)
    first, second = bits(original(x)), bits(original(x))
    for loaded in (nd.load(saved(original)), nd.load(saved(original))):
        assert bits(loaded(x)) == first != second == bits(loaded(x))
    assert saved(nd.load(parsed(text))) == saved(original)


class Side(enum.Enum):
    LEFT = 1
    RIGHT = 2


def declare(name="shifted", default=1.0):
    @nd.op(name)
    class Shifted:
        by: float = default
        side: Side = Side.LEFT
        note: Any = None

        def infer(self, x):
            return {"y": x}

    nd.kernel(Shifted, platform="generic")(lambda op, x: x + np.float32(op.by * op.side.value))


@pytest.mark.parametrize("name", ["shifted", "Relu"])
def test_a_users_op_is_stored_by_name_with_its_defaults(name):
    declare(name)
    contents = saved(nd.trace(lambda x: nd.execute(name, [x], side=Side.RIGHT, note=("a", 1)), VECTOR))
    declare(name, default=5.0)
    np.testing.assert_array_equal(nd.load(contents)(np.float32([-4, 1]))[0], [-2, 3])
    del nd.registry._ops[name]
    with pytest.raises(nd.UnknownOpError, match=f"the op '{name}' is a user's, and is not registered"):
        nd.load(contents)


def test_a_built_in_op_stays_itself_beside_a_users_of_its_name():
    contents = saved(nd.trace(lambda x: nd.ops.Relu(x), VECTOR))
    declare("Relu")
    np.testing.assert_array_equal(nd.load(contents)(np.float32([-4, 1]))[0], [0, 1])


def test_a_replaced_kernel_is_used_where_it_is_registered():
    nd.kernel("Acos", platform="generic")(lambda op, x: x + 1)
    contents = saved(nd.trace(lambda x: nd.ops.Acos(x), VECTOR))
    assert nd.load(contents)(np.float32([1]))[0] == 2
    nd.registry._overridden.clear()
    nd.registry._found.clear()
    assert nd.load(contents)(np.float32([1]))[0] == 0


@pytest.mark.parametrize(
    ("note", "message"), [(len, "holds a builtin_function"), (Side.LEFT, "is <Side.LEFT: 1>, which would load as 1")]
)
def test_an_attribute_that_is_no_data_is_refused_and_the_older_file_stays(note, message, tmp_path):
    declare()
    (path := tmp_path / "m.nd").write_bytes(b"older")
    with pytest.raises(nd.UnsupportedError, match=f"m.nd: node 'shifted_0': shifted: note {message}"):
        nd.trace(lambda x: nd.ops.shifted(x, note=note), VECTOR).save(path)
    assert [(each.name, each.read_bytes()) for each in tmp_path.iterdir()] == [("m.nd", b"older")]


def test_a_model_that_could_not_be_loaded_is_not_saved(model, monkeypatch):
    monkeypatch.setattr("nd.interop.native.reading.MOST_NODES", 2)
    with pytest.raises(nd.UnsupportedError, match="past the limit of 2 nodes"):
        saved(model)


def test_a_full_disk_leaves_nothing(model, tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(nd.ArgumentError, match=r"m\.nd: cannot be written: No space left"):
        model.save(tmp_path / "m.nd")
    assert not list(tmp_path.iterdir())


def test_a_new_file_has_the_usual_mode_and_a_replaced_one_its_own(model, tmp_path):
    path, link, usual = tmp_path / "m.nd", tmp_path / "link.nd", tmp_path / "usual"
    model.save(path)
    usual.touch()
    assert path.stat().st_mode == usual.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    model.save(link)
    assert link.is_symlink() and stat.S_IMODE(path.stat().st_mode) == 0o640


@pytest.mark.parametrize(
    ("name", "message"),
    [("m.h5", "expected .nd or .onnx"), ("absent/m.nd", "no folder"), ("folder.nd", "regular file"), ("\0.nd", "NUL")],
    ids=["suffix", "no folder", "folder", "NUL"],
)
def test_a_wrong_destination_is_refused(model, tmp_path, name, message):
    (tmp_path / "folder.nd").mkdir()
    with pytest.raises(nd.Error, match=message):
        model.save(tmp_path / name)
