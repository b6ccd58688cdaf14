"""A user's op in libnd4j's convention."""

from typing import Literal

import numpy as np
import pytest

import nd
from nd._core.binding import bind, encode
from nd._core.declaration import check_convention
from nd.positional import Arg, Convention

pytestmark = pytest.mark.usefixtures("own_declarations")
x = np.arange(24.0).reshape(2, 3, 4)


@pytest.fixture
def pool():
    @nd.op("pool")
    class Pool:
        mode: Literal["sum", "max"]
        keep: bool = False
        axes: tuple[int, ...] = (0,)
        dtype: np.dtype = np.dtype("float64")
        convention = Convention(iargs=["mode", "keep", "*axes"], targs=["scale"], dargs=["dtype"])
        examples = (nd.Example((2, 3), (), mode="max"),)

        def infer(self, x, scale):
            if scale.ndim or not all(0 <= axis < x.ndim and x.shape[axis] != 0 for axis in self.axes):
                raise nd.ShapeError("an axis is empty or missing, or scale is no scalar")
            sizes = [1 if at in self.axes else n for at, n in enumerate(x.shape) if self.keep or at not in self.axes]
            return dict(y=nd.Spec(self.dtype, sizes))

    @nd.kernel("pool", platform="generic")
    def kernel(op, x, scale):
        return np.asarray(scale * getattr(x.astype(float), op.mode)((*{*op.axes},), keepdims=op.keep)).astype(op.dtype)


@pytest.mark.parametrize("dtype", ["float32", np.float32, 5])
def test_each_argument_is_read_by_its_annotation(pool, dtype):
    keywords = dict(iargs=[1, 7, 0, 2], targs=[0.5], dargs=[dtype])
    for _ in range(2):  # the second call is recognised by its spelling
        y = nd.execute("pool", [x], **keywords).y
        assert y.dtype == "float32" and y.tolist() == [[[7.5], [9.5], [11.5]]]
    assert nd.infer("pool", [nd.Spec("float64", (2, "N", 4))], **keywords).y == nd.Spec("float32", (1, "N", 1))
    assert nd.explain("pool", [x], **keywords).chosen == "generic"


def test_what_a_list_leaves_off_has_its_default_or_comes_by_keyword(pool):
    assert nd.execute("pool", [x], iargs=[0], targs=[1]).y.tolist() == x.sum(0).tolist()
    assert nd.execute("pool", [x], iargs=[0], scale=1.0, axes=[2]).y.tolist() == x.sum(2).tolist()


def test_a_listed_input_wins_over_its_argument(pool):
    for scale, factor in [(np.array(2.0), 2), (None, 3), (nd.NDArray(np.array(4.0)), 4)] * 2:
        assert np.array_equal(nd.execute("pool", [x, scale], iargs=[0], targs=[3]).y, factor * x.sum(0))


def test_calls_that_differ_only_in_an_input_share_their_binding(pool):
    first, second = (bind("pool", [x], ([0], [scale], None, None), None, {}) for scale in (2, 3))
    assert first[0] is second[0] and (first[1][1], second[1][1]) == (2, 3)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        (dict(targs=[1]), "the attribute mode is missing"),
        (dict(iargs=[0]), "the input scale is missing"),
        (dict(iargs=[2], targs=[1]), r"iargs\[0\] \(mode\) is 2, expected 0 \(sum\), 1 \(max\)"),
        (dict(iargs=[0, 0, 1, 0.5], targs=[1]), r"iargs\[3\] \(axes\) is 0.5, expected a whole number"),
        (dict(iargs=[0], targs=[1], dargs=[2]), r"dargs\[0\] \(dtype\) is 2, expected 1 \(bool\), 3 \(float16\)"),
        (dict(iargs=[0], targs=[1], dargs=["flaot"]), "dtype is 'flaot', expected a dtype"),
        (dict(iargs=[0], targs=[1], dargs="float32"), "dargs is 'float32', expected a list"),
        (dict(iargs=[0], targs=[1], scale=2), "the input scale is given both"),
    ],
)
def test_a_bad_argument_is_named(pool, keywords, message):
    with pytest.raises(nd.ArgumentError, match=f"^pool: {message}"):
        nd.execute("pool", [x], **keywords)


def test_it_round_trips(pool):
    assert nd.testing.check_op("pool", calls=15).valid >= 15


def test_an_op_without_positions_takes_only_an_empty_dargs():
    assert nd.execute("Abs", [-x], iargs=[], dargs=[]).Y.tolist() == x.tolist()
    with pytest.raises(nd.ArgumentError, match=r"Abs: dargs is .* expected none"):
        nd.execute("Abs", [x], dargs=["float32"])


@pytest.mark.parametrize(
    ("iargs", "message"),
    [(["axsi"], "iargs has 'axsi', expected one of x, axis; did you mean axis"), (["*x", Arg("axis")], "after a name")],
)
def test_a_wrong_convention_is_refused_with_the_declaration(iargs, message):
    class Wrong:
        axis: int = 0
        convention = Convention(iargs=iargs)

        def infer(self, x):
            return dict(y=x)

    with pytest.raises(nd.ArgumentError, match=message):
        nd.op("wrong")(Wrong)


def test_a_keyword_input_must_be_an_input():
    class Wrong:
        convention = Convention(keyword_inputs=["z"])

        def infer(self, x):
            return dict(y=x)

    with pytest.raises(nd.ArgumentError, match="keyword_inputs has 'z', expected one of x"):
        nd.op("wrong")(Wrong)


def test_each_of_several_arguments_is_read_like_a_single_one():
    @nd.op("several")
    class Several:
        flag: bool
        mode: Literal["sum", "max"]
        gates: tuple[Literal["tanh", "relu"], ...]
        signs: tuple[str, ...]
        dtypes: tuple[np.dtype, ...]
        convention = Convention(
            iargs=[Arg(("flag", "mode")), "*gates"], bargs=[Arg("*signs", codes="+-")], dargs=["*dtypes"]
        )

        def infer(self, x):
            return dict(y=x)

    op = bind("several", [x], ([2, 1, 1, 0, 1], [], [True, False], [5, "int8"]), None, {})[0].op
    assert op == Several(flag=True, mode="max", gates=("relu", "tanh", "relu"), signs=("-", "+"), dtypes=("f4", "i1"))
    lists = encode(op, [x], [])[1]
    assert (lists["iargs"], lists["bargs"]) == ((1, 1, 1, 0, 1), (1, 0))
    with pytest.raises(nd.ArgumentError, match=r"iargs\[3\] \(gates\) is 2, expected 0 \(tanh\), 1 \(relu\)"):
        nd.infer("several", [x], iargs=[0, 0, 0, 2])


def test_a_place_can_depend_on_an_attribute_that_is_left_off():
    @nd.op("leaky")
    class Leaky:
        leaks: bool = True
        slope: float = 0.0
        convention = Convention(iargs=["leaks"], targs=[Arg("slope", when=lambda given: given["leaks"])])

        def infer(self, x):
            return dict(y=x)

    assert [bind("leaky", [x], (iargs, [0.5], [], []), None, {})[0].op.slope for iargs in ([], [0])] == [0.5, 0]
    with pytest.raises(nd.ArgumentError, match="leaks decides which arguments follow"):
        nd.infer("leaky", [x], targs=[0.5], leaks=False)


def test_the_built_in_conventions_name_what_their_ops_have():
    for declared in nd.registry.values():
        check_convention(declared)


def test_an_attribute_or_an_input_called_dargs_is_the_ops_own():
    @nd.op("first")
    class First:
        dargs: int | None = 3

        def signature(self):
            return {}, dict(y=nd.Typed("int64")[()])

    @nd.op("second")
    class Second:
        def signature(self, N):
            return dict(x=nd.Float[N], dargs=nd.Float[N] | None), dict(y=nd.Float[N])

    nd.kernel("first", platform="generic")(lambda op: np.int64(op.dargs or -1))
    nd.kernel("second", platform="generic")(lambda op, x, dargs: x + (0 if dargs is None else dargs))
    nd.gradient("second", platform="generic")(lambda op, x, dargs: (x + dargs, lambda g: (g, g)))
    row = x[0, 0]
    for _ in range(2):
        assert [nd.ops.first(**given).y for given in ({}, dict(dargs=5), dict(dargs=None))] == [3, 5, -1]
        for dargs in (row, row.tolist(), nd.NDArray(row)):
            assert np.array_equal(nd.ops.second(row, dargs=dargs).y, 2 * row)
        assert np.array_equal(nd.ops.second(row, dargs=None).y, row)
    assert nd.infer("second", [row], dargs=row).y.shape == (4,)
    assert len(nd.vjp("second", [row], dargs=row)[1]([row])) == 2
