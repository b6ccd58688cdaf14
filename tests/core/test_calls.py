"""Declaring an op, and every way to call it."""

import asyncio
import inspect
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
import pytest

import nd
from nd._core import plugins
from nd._core.declaration import typical
from nd.positional import Arg, Convention, Has, Returns
from nd.settings import thread_limit

x, b = np.arange(6.0).reshape(2, 3), np.array([10.0, 20.0, 30.0])


@pytest.fixture(scope="module", autouse=True)
def _ops():
    @nd.op("affine")
    class Affine:
        """scale * x + b."""

        scale: float = 1.0
        sign: Literal["plus", "minus"] = "plus"
        convention = Convention(
            iargs=["sign"],
            targs=[Arg("scale", required=True)],
            bargs=[Has("b"), Returns("y"), Returns("same")],
        )

        def signature(self, B, N):
            return dict(x=nd.Float[B, N], b=nd.Float[N] | None), dict(y=nd.Float[B, N], same=nd.Float[B, N] | None)

    @nd.kernel("affine", platform="generic")
    def affine(op, x, b):
        return (op.scale * x + (0 if b is None else b)) * (1 if op.sign == "plus" else -1), x

    @nd.gradient("affine", platform="generic")
    def gradient(op, x, b):
        return affine(op, x, b), lambda dy, dsame: (op.scale * dy + dsame, dy.sum(0))

    @nd.op("which")
    class Which(nd.Op):
        takers: tuple[str, ...] = ()

        def signature(self):
            return {}, dict(name=nd.Typed("int64")[()])

        def __repr__(self):
            return "<which>"

    for number, name in enumerate(PLATFORMS):
        declines = lambda op, name=name: None if name in op.takers else f"{name} is not asked"  # noqa: E731
        nd.kernel("which", platform=name, declines=declines)(lambda op, number=number: np.int64(number))
    yield
    del nd.registry._ops["affine"], nd.registry._ops["which"]
    del plugins.declared_platforms["left"], plugins.declared_platforms["right"]


PLATFORMS = ["numba", "onednn", "generic", "left", "right"]


def runs_on(*takers, **keywords):
    ran = PLATFORMS[nd.ops.which(takers=takers, **keywords).name]
    assert nd.explain("which", takers=takers, **keywords).chosen == ran
    return ran


def test_both_conventions_are_one_call():
    expected = [[-10, -22, -34], [-16, -28, -40]]
    assert nd.ops.affine(x, b=b, scale=2, sign="minus").y.tolist() == expected
    assert nd.execute("affine", [x, b], iargs=[1], targs=[2.0], bargs=[True, True, False]).y.tolist() == expected
    assert nd.execute("affine", [x], iargs=[0], targs=[1], bargs=[0, 0, 1])._fields == ("same",)
    assert nd.ops.affine(x)._fields == ("y",)


def test_the_function_has_the_declared_signature_and_docstring():
    assert str(inspect.signature(nd.ops.affine)).startswith("(x, b=None, *, scale=1.0, sign='plus', outputs=None")
    assert (nd.ops.affine.__doc__, nd.ops.which.__doc__) == ("scale * x + b.", "")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        (dict(scael=2), "no attribute or input named 'scael'; did you mean scale"),
        (dict(sign="minos"), "sign is 'minos', expected one of 'plus', 'minus'; did you mean minus"),
        (dict(scale=np.broadcast_to(1.0, (2**40,))), "scale is an array of shape"),
        (dict(x=x), "the input x is given both"),
        (dict(iargs=[0], targs=[1], bargs=[0, 1, 0], scale=2), "scale is given both"),
        (dict(iargs=[7], targs=[1], bargs=[0, 1, 0]), r"iargs\[0\] \(sign\) is 7, expected 0 \(plus\), 1 \(minus\)"),
        (dict(iargs=[0]), r"targs\[0\] \(scale\) is missing"),
        (dict(iargs=range(10**12)), "iargs"),
        (dict(outputs=["same", "y"]), "in the op's order"),
        (dict(platform="numbo"), "did you mean numba"),
    ],
)
def test_a_bad_argument_is_named(keywords, message):
    with pytest.raises(nd.ArgumentError, match=f"^affine: .*{message}"):
        nd.execute("affine", [x], **keywords)


def test_the_registry_suggests():
    with pytest.raises(nd.UnknownOpError, match="did you mean lstmLayer"):
        nd.execute("lstmlayer", [x])
    assert not hasattr(nd.ops, "lstmlayer") and "lstmLayer" in dir(nd.ops)


def test_ops_are_values_that_pickle():
    for declared in nd.registry.values():
        if declared.__module__.startswith("nd.ops."):
            assert pickle.loads(pickle.dumps(typical(declared))) == typical(declared)
    op = nd.registry["affine"](scale=2)
    assert pickle.loads(pickle.dumps(op)) == op and repr(op) == "affine(scale=2.0)"
    assert repr(nd.registry["which"]()) == "<which>"
    assert pickle.loads(pickle.dumps(nd.ops.affine(x))).y.tolist() == x.tolist()


def test_results_are_wrapped_like_the_arguments():
    kinds = [type(nd.ops.affine(form(x)).y) for form in (np.ndarray.tolist, nd.constant, nd.NDArray)]
    assert kinds == [np.ndarray, np.ndarray, nd.NDArray]


def test_out_may_overlap_an_input():
    data, same = x.copy(), np.zeros((3, 2)).T
    result = nd.ops.affine(data, scale=2, outputs=["y", "same"], out=[data[::-1], same])
    assert data[::-1].tolist() == (2 * x).tolist() and same.tolist() == x.tolist() and result.same is same


@pytest.mark.parametrize("second", [np.zeros((3, 2)), np.zeros((2, 3), "f4"), nd.constant(x), [[0.0] * 3] * 2, "first"])
def test_a_refused_out_is_not_written(second):
    first = np.full((2, 3), 7.0)
    with pytest.raises(nd.Error, match="out for same"):
        nd.ops.affine(x, outputs=["y", "same"], out=[first, first if isinstance(second, str) else second])
    assert (first == 7).all()


def test_what_cannot_fit_in_memory_is_refused():
    with pytest.raises(nd.UnsupportedError, match=r"^Expand: .*too large"):
        nd.ops.Expand(np.zeros(1), [2**50])
    with pytest.raises(nd.UnsupportedError, match=r"^affine: x is float64.*too large"):
        nd.ops.affine(np.broadcast_to(0.0, (2**25, 2**25)))


def test_vjp_gives_a_gradient_for_each_input_given():
    outputs, backward = nd.vjp("affine", [x], b=b, scale=3)
    dx, db = backward([np.ones((2, 3))])
    assert outputs.y.tolist() == (3 * x + b).tolist() and (dx == 3).all() and db.tolist() == [2, 2, 2]
    with pytest.raises(nd.ShapeError, match=r"the gradient of y has shape \(3,\), expected \(2, 3\)"):
        backward([b])
    with pytest.raises(nd.UnsupportedError, match="no gradient for which"):
        nd.vjp("which")


def test_dispatch_rules():
    assert runs_on("left", "generic", "numba") == "numba"
    assert runs_on("left", "generic") == "generic"
    assert runs_on("left") == "left"
    assert runs_on("numba", "right", platform="right") == "right"
    with nd.use("left"):
        assert (runs_on("numba", "left"), runs_on("numba")) == ("left", "numba")
    with pytest.raises(nd.UnsupportedError, match="several outside platforms"):
        runs_on("left", "right")
    with pytest.raises(nd.UnsupportedError, match="left declines: left is not asked"):
        runs_on("generic", platform="left")
    explanation = nd.explain("which")
    assert explanation.chosen is None and "declines: generic is not asked" in str(explanation)


def test_settings_are_scoped_to_the_thread_and_the_task():
    def settings():
        return runs_on("generic", "left"), thread_limit()

    async def within(count):
        with nd.threads(count):
            await asyncio.sleep(0)
            return thread_limit()

    async def together():
        return await asyncio.gather(within(3), within(5))

    outside = settings()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(settings).result()
        with nd.use("left"), nd.threads(77):
            assert (settings(), pool.submit(settings).result()) == (("left", 77), outside)
    assert settings() == outside and asyncio.run(together()) == [3, 5]
    with pytest.raises(nd.ArgumentError, match="count is 0"):
        nd.threads(0)


def test_listing_and_inferring_import_nothing_heavy():
    script = """
import sys, nd
H = nd.shapes.symbol("H")
specs = [nd.Spec("float32", shape) for shape in [("B", "T", 9), (2, 9, 4 * H), (2, H, 4 * H)]]
print(nd.infer("lstmLayer", specs, layout="nts", direction="concat").h, len(nd.registry) > 100)
print({"numba", "llvmlite", "onnx", "torch", "h5py", "rich", "nd.testing"} & set(sys.modules), nd.testing.__name__)
"""
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True)
        == "float32[B, T, 2*H] True\nset() nd.testing\n"
    )


def test_positions_are_refused_by_an_op_that_libnd4j_lacks_and_ignored_by_one_of_its_own():
    x, h, Wx, Wr, b = (nd.Spec("float32", shape) for shape in [(5, 3, 4), (3, 6), (4, 18), (6, 18), (18,)])
    with pytest.raises(nd.ArgumentError, match=r"gruLayer: iargs is \[1, 3\], expected none; give options by keyword"):
        nd.infer("gruLayer", [x, Wx, Wr], iargs=[1, 3])
    assert nd.infer("gruLayer", [x, Wx, Wr], iargs=[]).h == nd.infer("gru", [x, h, Wx, Wr, b], iargs=[1, 3]).h


@pytest.mark.parametrize(
    ("op", "platform", "message"),
    [("gru", None, "expected a name"), (int, "mine", "name is text")],
)
def test_a_kernel_needs_an_op_and_a_platform(op, platform, message):
    with pytest.raises(nd.Error, match=message):
        nd.kernel(op, platform=platform)(lambda op, x, *weights: x)


def test_only_an_attribute_that_holds_data_may_be_nan():
    assert np.isnan(nd.ops.ConstantOfShape([2, 3], value=np.float32("nan")).output).all()
    with pytest.raises(nd.ArgumentError, match="value is nan, expected a whole number"):
        nd.ops.ConstantOfShape([2, 3], value=np.nan, dtype="int32")
    with pytest.raises(nd.ArgumentError, match="scale is nan"):
        nd.ops.affine(x, scale=np.nan)


def test_a_required_attribute_may_be_a_union_or_a_tuple_of_any_readable_type():
    @nd.op("labelled")
    class Labelled:
        labels: tuple[str, ...]
        limit: int | None

        def signature(self, B):
            return dict(x=nd.Float[B, len(self.labels)]), dict(y=nd.Float[B])

    assert nd.infer("labelled", [x], labels=["a", "b", "c"], limit=None).y.shape == (2,)
