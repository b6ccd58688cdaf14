"""Shapes, indices, dtypes and ties against NumPy, and what is refused."""

import random

import numpy as np
import pytest

import nd
from tests.libnd4j.calls import call, check, normal

x = np.arange(24.0).reshape(2, 3, 4)
row, ints, A = x[0, 0], x.astype("int32"), np.array
thin, empty = x.reshape(1, 6, 1, 4), np.zeros((2, 0, 3))
ties = A([[1.0, 5, 5], [5, 2, 5]])
MASKS = [0] * 5

ROWS = [
    ("sub", [ints, A(0.5)], {}, [(x - 0.5).astype("int32")]),
    ("multiply", [x.astype("float32"), row], {}, [(x * row).astype("float32")]),
    ("multiply", [x, row > 1], {}, [x * (row > 1)]),
    ("divide", [A([7, -7, 7]), A([2, 2, -2], "int8")], {}, [[3, -3, -3]]),
    ("divide", [A([2**63 + 2], "uint64"), A(2, "uint8")], {}, [A([2**62 + 1], "uint64")]),
    ("maximum_bp", [ties, A(5.0), x[:, :, 1]], {}, [x[:, :, 1] * (ties == 5), x[:, :, 1].sum()]),
    ("minimum_bp", [ties, A([1.0, 2, 9]), A(2.0)], {}, [[[2.0, 0, 2], [0, 2, 2]], [4.0, 4, 0]]),
    ("multiply_bp", [row, A([1, 2, 3, 4]), row], {}, [row * [1, 2, 3, 4]]),
    ("matmul_bp", [x[0], row, A([[2.0]])], {}, [np.tile(2 * row, (3, 1)), 2 * x[0].sum(0)]),
    ("mmul", [x[0].astype("float32"), row], {}, [x[0] @ row]),
    ("dot", [row, ints[0, 1]], dict(t=[0.5]), [A(row @ x[0, 1] / 2, "int32")]),
    ("bias_add", [ints, row], {}, [x + row]),
    ("TanhGrad", [row, A(2, "int32")], {}, [2 / np.cosh(row) ** 2]),
    ("relu", [row], dict(t=[1.5]), [[1.5, 1.5, 2, 3]]),
    ("relu", [A([0, 3], "uint8")], dict(t=[-1]), [A([0, 3], "uint8")]),
    ("ReluGrad", [row - 1, row], dict(t=[1.5]), [[0.0, 0, 2, 3]]),
    ("layer_norm", [np.ones((2, 4)), row, row], dict(i=[1]), [[row, row]]),
    ("layer_norm", [np.full((1, 7), 0.1, "float32"), np.ones(7)], dict(i=[1]), [np.zeros((1, 7), "float32")]),
    ("layer_norm", [A([[1e-12, -1e-12]]), A([1.0, 1])], dict(i=[1]), [[[0.5, -0.5]]]),
    ("layer_norm_bp", [np.ones((3, 4)), row, row, x[0]], dict(i=[1]), [0 * x[0], 0 * row, x[0].sum(0)]),
    ("conv1d", [ints, np.ones((1, 3, 1))], dict(i=[1, 1, 0, 1, 0]), [x.sum(1, keepdims=True)]),
    ("concat_v2", [x, x[:, :1], A([-2.0])], dict(b=[True]), [np.concatenate([x, x[:, :1]], 1)]),
    ("concat", [row, row, A(0)], dict(i=[7], b=[True]), [[*row, *row]]),
    ("concat_bp", [row[:1], row[1:], row, A(0)], dict(b=[True]), [row[:1], row[1:]]),
    ("split", [A([2]), x], dict(i=[2]), np.split(x, 2, 2)),
    ("split", [x, A(0)], dict(i=[3, 1]), np.split(x, 3, 1)),
    ("split", [A([0]), A([7])], dict(i=[1]), [[7]]),
    ("split", [x], dict(i=[2]), np.split(x, 2)),
    ("pack", [A(1), A(2)], {}, [[1, 2]]),
    ("Pack", [x, -x], dict(i=[-2]), [np.stack([x, -x], -2)]),
    ("unpack", [x], dict(i=[-1]), list(np.moveaxis(x, -1, 0))),
    ("unstack", [row], dict(i=[0]), list(row)),
    ("unstack", [empty], dict(i=[1]), []),
    ("reshape", [x], dict(i=[-102, -1, 6]), [x.reshape(4, 6)]),
    ("reshape", [x, A([6.0, -1])], dict(i=[-99]), [x.reshape(6, 4)]),
    ("reshape", [x], dict(i=[-1]), [x.ravel()]),
    ("reshape", [A([[3]])], dict(i=[-99]), [3]),
    ("reshape", [empty], dict(i=[-99, 0, 3, -1]), [np.zeros((0, 3, 2))]),
    ("reshape", [empty], dict(i=[5, -1]), [np.zeros((5, 0))]),
    ("permute", [x, A([2, 0, -2], "int8")], dict(i=[0, 1, 2]), [x.transpose(2, 0, 1)]),
    ("permute", [x], {}, [x.T]),
    ("transpose", [x], dict(i=[0, 2, 1]), [x.transpose(0, 2, 1)]),
    ("expand_dims", [x, A(0)], dict(i=[-1]), [x[..., None]]),
    ("expand_dims", [A(2.0), A([0.0])], {}, [[2.0]]),
    ("squeeze", [thin], {}, [x.reshape(6, 4)]),
    ("squeeze", [thin, A([0])], dict(i=[-2, 1]), [x.reshape(1, 6, 4)]),
    ("slice", [x, A([0.0, 3, 1]), A([-1, 0, 2])], {}, [x[:, 3:, 1:3]]),
    ("slice_bp", [row, A([1]), A([2]), A([5.0, 6])], {}, [[0.0, 5, 6, 0]]),
    ("strided_slice_bp", [row, A([5.0, 6]), A([3]), A([0]), A([-2])], dict(i=MASKS), [[0.0, 6, 0, 5]]),
    ("gather", [x, A([[2, 0]]), A(-1.0)], dict(i=[0]), [x[..., [[2, 0]]]]),
    ("gather", [x, A(1, "uint8")], {}, [x[1]]),
    ("gather", [x], dict(i=[2, 3, 3]), [x[..., [3, 3]]]),
    ("embedding_lookup", [*x[0], A([[2], [0]], "int32")], dict(i=[1]), [x[0, [2, 0]]]),
    ("reverse_sequence", [x[0], A([2, 0, 4])], dict(i=[-1, -2]), [[[1.0, 0, 2, 3], [4, 5, 6, 7], [11, 10, 9, 8]]]),
    ("onehot", [A([1, -1, 2]), A(9)], dict(i=[0, 2], t=[5, -1], d=["int8"]), [A([[-1, -1, -1], [5, -1, -1]], "int8")]),
    ("onehot", [A(1.0), A([2]), A(3), A([4.0])], dict(t=[5, 6], d=[6]), [[4.0, 3]]),
    ("cast", [row - 1.5], dict(i=[9]), [A([-1, 0, 0, 1], "int32")]),
    ("cast", [row], dict(d=["bool"]), [row != 0]),
    ("reduce_sum", [ints, A([], "int32")], dict(i=[0]), [A(276, "int32")]),
    ("reduce_sum", [row], dict(i=[0], b=[True]), [[6.0]]),
    ("reduce_mean_bp", [x[0], x[0, :1], A(0.0)], {}, [np.tile(row / 3, (3, 1))]),
    ("reduce_max_bp", [ties, A([2.0, 3])], dict(i=[1]), [[[0.0, 2, 0], [3, 0, 0]]]),
    ("reduce_max_bp", [ties, A(2.0)], {}, [[[0.0, 2, 0], [0, 0, 0]]]),
    ("argmax", [ties], dict(b=[True]), [1]),
    ("argmax", [ties.T], dict(i=[2**31 - 1], d=["int32"]), [A(1, "int32")]),
    ("argmax", [x % 17, A([2, 0])], dict(b=[True]), [[[[7], [4], [3]]]]),
    ("mean_sqerr_loss", [row, 0 * row, -row], dict(i=[3]), [0.0]),
    ("mean_sqerr_loss", [row, A([[[2]]]), ints[0, 0] + 1], dict(i=[1]), [8.0]),
    ("mean_sqerr_loss_grad", [row, A([1, -1, 2, -2]), -row], dict(i=[2]), [0 * row] * 3),
    ("softmax_cross_entropy_loss", [np.ones(4), A(2.0), np.eye(4)[1]], dict(i=[0], t=[0]), [2 * np.log(4)]),
    ("adam_updater", [row, row, row], dict(t=[0.1, 1, 1, 0.5]), [0.5 * row / (row**0.5 + 0.5), row, row]),
    ("adam_updater", [row, row**2, row], dict(t=[0, 0.5, 0.5, 0.5]), [0.5 * row / (row + 0.5), row**2, row]),
    ("clipbynorm", [A([3.0, 4]), A(100.0)], dict(t=[1]), [[0.6, 0.8]]),
    ("clipbynorm_bp", [0 * row, row], dict(t=[1]), [row]),
]


@pytest.mark.parametrize(("op", "inputs", "lists", "expected"), ROWS, ids=[each[0] for each in ROWS])
def test_result(op, inputs, lists, expected):
    check(call(op, inputs, **lists), *expected)


def test_strided_slice_is_pythons_index():
    source, data = random.Random(0), normal(4, 1, 5, 3)
    for _ in range(40):
        kinds = source.sample(["slice"] * 3 + ["shrink", "new", "new", "ellipsis"], source.randint(1, 5))
        begin, end = ([source.randint(-7, 7) for _ in kinds] for _ in range(2))
        begin = [source.choice([0, -1]) if kind == "shrink" else at for kind, at in zip(kinds, begin, strict=True)]
        steps = [source.choice([1, 1, 2, -1, -3]) for _ in kinds]
        open_begin, open_end = source.getrandbits(5), source.getrandbits(5)
        index = [
            dict(new=None, ellipsis=..., shrink=begin[k]).get(
                kind, slice(None if open_begin >> k & 1 else begin[k], None if open_end >> k & 1 else end[k], steps[k])
            )
            for k, kind in enumerate(kinds)
        ]
        ellipsis, new, shrink = (
            sum(1 << k for k, kind in enumerate(kinds) if kind == each) for each in ("ellipsis", "new", "shrink")
        )
        iargs = [
            open_begin,
            ellipsis,
            open_end,
            new | ellipsis,
            shrink | new,
            *begin,
            *end,
            *steps,
        ]  # the first match counts
        check(call("stridedslice", [data], iargs), data[tuple(index)])


@pytest.mark.parametrize("wrap", [nd.NDArray, nd.constant])
def test_the_axis_of_concat_may_be_an_ndarray(wrap):
    for axis in (0, 2, 1):
        check(call("concat", [x, x, wrap(A(axis))], b=[True]), np.concatenate([x, x], axis))


def test_beta_adds_what_the_output_held():
    a, b, z = normal(2, 3), normal(3, 4), normal(2, 4)
    for _ in range(2):
        out = z.copy()
        nd.execute("gemm", [a, b], targs=[2.0, 0.5], out=[out])
        check([out], 2 * a @ b + 0.5 * z)
        check(call("gemm", [a, b], t=[2.0, 0.5]), 2 * a @ b)
    check(nd.ops.matmul(a, b, z=z, beta=-1), a @ b - z)


def test_an_updater_writes_its_state_in_place():
    g, v, m = normal(5), normal(5) ** 2, normal(5)
    expected = call("adam_updater", [g, v, m], [3], [0.1, 0.9, 0.99, 1e-8], platform="generic")
    nd.execute("adam_updater", [g, v, m], iargs=[3], targs=[0.1, 0.9, 0.99, 1e-8], out=[g, v, m])
    check([g, v, m], *expected)


def test_float16_keeps_small_constants_and_large_sums():
    zeros, large = np.zeros(4, "float16"), np.full(4, 300, "float16")
    check(call("adam_updater", [zeros] * 3, t=[0.1, 0.9, 0.999, 1e-8]), *[zeros] * 3)
    check(call("clipbynorm", [large], t=[2]), zeros + 1, tolerance=1e-3)


def S(*shape):
    return nd.Spec("float32", shape)


@pytest.mark.parametrize(
    ("op", "inputs", "iargs", "expected"),
    [
        ("conv1d", [S("B", 3, "T"), S(5, 3, 8)], [5, 2, 0, 1, 2], ["float32[B, 8, (T + 1)//2]"]),
        (
            "conv1d_bp",
            [S("B", 3, "T"), S(5, 3, 8), S("B", 8, "T")],
            [5, 1, 0, 1, 1],
            ["float32[B, 3, T]", "float32[5, 3, 8]"],
        ),
        ("matmul", [S("N", 4, "T"), S("N", 4, "U")], [1, 0, 1], ["float32[N, U, T]"]),
        ("concat", [S("T", 2), S("U", 2)], [0], ["float32[T + U, 2]"]),
        ("reshape", [S("T", "B", 6)], [-99, -1, 3], ["float32[2*B*T, 3]"]),
        ("slice", [S("T", 6)], [1, 2, -1, 3], ["float32[T - 1, 3]"]),
        ("strided_slice", [S("T", "B", 6)], [2, 0, 2, 0, 1, -1, 0, 0, 0, 1, 1], ["float32[B, 6]"]),
        ("reduce_max_bp", [S("T", "B"), S("B")], [0], ["float32[T, B]"]),
        ("onehot", [S("T", "B")], [1, 7], ["float32[T, 7, B]"]),
    ],
)
def test_symbolic_shapes(op, inputs, iargs, expected):
    assert list(map(str, nd.infer(op, inputs, iargs=iargs))) == expected
    model, sizes = nd.trace(lambda *x: nd.execute(op, x, iargs=iargs), *inputs), dict(B=2, T=9, U=5, N=3)
    arrays = [abs(normal(*[sizes.get(n, n) for n in spec.shape], dtype="float32")) for spec in inputs]
    found = model.run(dict(zip(model.inputs, arrays, strict=True))).values()
    check(found, *nd.execute(op, arrays, iargs=iargs, platform="generic"), tolerance=1e-5)


@pytest.mark.parametrize(
    ("op", "inputs", "lists", "message"),
    [
        ("add", [x, row[:3]], {}, r"y has shape \(3,\), which does not broadcast with \(2, 3, 4\) of x"),
        ("add_bp", [x, row, row], {}, r"gY has shape \(4,\), expected \(2, 3, 4\)"),
        ("add_bp", [ints, ints, x], {}, "x is int32, expected float16"),
        ("divide", [ints, ints], {}, r"y\[0, 0, 0\] is 0, expected a divisor other than 0"),
        ("matmul", [x, x[0].T], {}, "y has shape .* of rank 2, expected rank 3"),
        ("matmul", [x, x[:1]], dict(i=[0, 1]), "its batch axes are those of x"),
        ("matmul", [x[0], x[0]], {}, r"y has shape \(3, 4\), expected 4 on axis 0, from axis 1 of x"),
        ("xw_plus_b", [x[0], x[0].T, row], {}, r"expected \(K, N\) = \(4, 4\)\n  N = 4, from axis 0 of b"),
        ("xw_plus_b", [x[0], x[0], row[:3]], dict(i=[0, 1, 0]), "expected one flag for a transposed w, or only zeros"),
        ("relu", [x], {}, r"targs\[0\] \(floor\) is missing"),
        ("layer_norm", [x, row], dict(i=[2]), "gain has shape .* axis 1 of x with channels_first=True"),
        ("layer_norm", [x, row[:3]], {}, r"iargs\[0\] \(axes\) is missing"),
        ("conv1d", [x, np.ones((2, 3, 1))], dict(i=[3, 1, 0, 1, 0]), r"w has shape \(2, 3, 1\), expected \(3, C, O\)"),
        ("conv1d", [x, np.ones((5, 3, 1))], dict(i=[5, 1, 0, 1, 0]), "too short for a kernel that spans 5"),
        (
            "conv1d",
            [x, np.ones((2, 3, 1))],
            dict(i=[2, 1, 0, 1, 3]),
            r"iargs\[4\] \(mode\) is 3, expected 0 \(explicit\)",
        ),
        ("concat", [x, ints], dict(i=[0]), r"inputs\[1\] is int32, expected float64"),
        ("concat", [x, x], dict(b=[True]), "axis, the last input, has shape"),
        ("split", [x], dict(i=[2, 1]), "axis 1 of x is 3, expected a multiple of count = 2"),
        ("reshape", [x], dict(i=[-99, 0, 12]), "expected one that holds the 24 elements of x"),
        ("reshape", [x, A([2.5, 4])], {}, "expected whole numbers"),
        ("permute", [x], dict(i=[0, 0, 1]), "each axis of x at most once"),
        ("slice", [row], dict(i=[2, 3]), r"begin\[0\] is 2 and size\[0\] is 3, expected a block within the 4"),
        ("slice", [row], dict(i=[-1, 1]), r"begin\[0\] is -1"),
        ("slice", [row], dict(i=[0, 1, 2]), "the same number for each of begin, size"),
        ("slice_bp", [row, row[:0]], dict(i=[1, 0]), r"size is \[0\], expected no 0"),
        ("strided_slice", [row], dict(i=[*MASKS, 0, 2, 0]), "expected no 0"),
        ("strided_slice", [row], dict(i=[0, 0, 0, 0, 1, 4, 5, 1]), r"begin\[0\] is 4, expected an index"),
        ("gather", [x, A([0, 3])], dict(i=[1]), r"indices\[1\] is 3, expected a whole number from -3 to 2"),
        ("gather", [x, A([0.5])], {}, r"indices\[0\] is 0.5, expected a whole number"),
        ("embedding_lookup", [x, A([[0]])], dict(i=[0]), "gather takes any rank"),
        ("reverse_sequence", [x, A([1, 4])], dict(i=[1, 0]), r"lengths\[1\] is 4, expected a whole number from 0 to 3"),
        ("cast", [x], dict(i=[2]), r"iargs\[0\] \(dtype\) is 2, expected 1 \(bool\)"),
        ("log_loss", [x, row, x], dict(i=[1], t=[0]), r"weights has shape \(4,\), expected \(2, 3, 4\)"),
        ("softmax_cross_entropy_loss", [x[0], row[:3], x[0]], dict(i=[0], t=[0]), r"expected \(3, 1\)"),
        ("softmax_cross_entropy_loss", [row, A(1.0), row], dict(i=[1], t=[0.1]), "smoothing is 0.1, expected 0"),
        ("softmax_cross_entropy_loss_grad", [x[0], x[0, :, :1], x[0]], dict(i=[1], t=[0]), r"expected \(3,\)"),
        ("sparse_softmax_cross_entropy_loss_with_logits", [A(4), row], {}, "labels is 4, .* as logits has 4 classes"),
        ("adam_updater", [row, row, row], dict(t=[0.1, 0.9]), "the input beta2 is missing"),
        ("rms_prop_updater", [row, ints[0, 0]], dict(t=[1, 1, 1]), "v is int32, expected float64 like g"),
        ("clipbynorm", [x, A(1.0)], {}, r"targs\[0\] \(limit\) is missing"),
    ],
)
def test_refusal(op, inputs, lists, message):
    with pytest.raises(nd.Error, match=f"^{op}: .*{message}"):
        call(op, inputs, **lists)
