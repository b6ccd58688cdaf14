"""Symbolic shapes, and the values that travel with them."""

import itertools

import numpy as np
import pytest

import nd
from nd import Spec
from nd.shapes import substitute

END = 2**63 - 1


def floats(*shape):
    return Spec("float32", shape)


def ints(*values):
    return Spec("int64", (len(values),), values)


def infer(name, *inputs, **attributes):
    return nd.infer(name, inputs, **attributes)[0]


def shown(sizes):
    return " | ".join("?" if "?" in str(size) else str(size) for size in sizes)


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "expected"),
    [
        ("Add", [floats("B", 1, 3), floats("T", "C")], {}, "B | T | 3"),
        ("Add", [floats("B"), floats("T")], {}, "?"),
        ("Reshape", [floats("B", "T", 6), [0, -1, 2]], {}, "B | 3*T | 2"),
        ("Reshape", [floats("B", 6), Spec("int64", (3,))], {}, "? | ? | ?"),
        ("Flatten", [floats("B", "T", 6)], {}, "B | 6*T"),
        ("Concat", [floats("T", "B"), floats("U", 3), floats(2, "B")], dict(axis=0), "T + U + 2 | 3"),
        ("Split", [floats("B", 4 * floats("H").size)], dict(axis=1, num_outputs=4), "B | H"),
        ("Slice", [floats("T", 9), [0, 2], [END, -1]], {}, "T | 6"),
        ("Slice", [floats("T"), [-1], [-END], [0], [-1]], {}, "T"),
        ("Slice", [floats("T", 9), [0], [5]], {}, "? | 9"),
        ("Pad", [floats("B", "T"), [0, 0, 0, 64]], dict(mode="reflect"), "B | T + 64"),
        ("Conv", [floats("B", 1, "T"), floats(8, 1, 3)], dict(pads=(1, 1)), "B | 8 | T"),
        ("ConvTranspose", [floats("B", 2, "T"), floats(2, 5, 4)], dict(strides=(2,)), "B | 5 | 2*T + 2"),
        ("MaxPool", [floats(1, 3, "W")], dict(kernel_shape=(2,), strides=(2,)), "1 | 3 | W//2"),
        ("MatMul", [floats("B", "T", "K"), floats(4, 5)], {}, "B | T | 5"),
        ("Gather", [floats(100, 8), Spec("int64", ("B", "T"))], {}, "B | T | 8"),
        ("ReduceMean", [floats("B", "T", 3), Spec("int64", (1,))], dict(keepdims=False), "? | ?"),
        ("TopK", [floats("B", 9), ints("K")], {}, "B | K"),
        ("Range", [np.array(0), Spec("int64", (), ["T"]), np.array(1)], {}, "T"),
    ],
)
def test_symbolic_shapes(name, inputs, attributes, expected):
    assert shown(infer(name, *inputs, **attributes).shape) == expected


def test_shape_arithmetic_folds():
    x = floats("B", "T", 6)
    shape = infer("Shape", x)
    batch = infer("Unsqueeze", infer("Gather", shape, np.array(0)), [0])
    rest = infer("Div", infer("ReduceProd", infer("Slice", shape, [1], [END])), [2])
    target = infer("Cast", infer("Concat", batch, rest, [2], axis=0), to="int32")
    assert shown(infer("Reshape", x, target).shape) == "B | 3*T | 2"


def test_the_expand_idiom_of_torch_folds():
    wanted = ints(-1, "B", 4)
    ones = infer("ConstantOfShape", infer("Shape", wanted), value=1, dtype="int64")
    shape = infer("Where", infer("Equal", wanted, infer("Mul", ones, np.array(-1))), ones, wanted)
    assert shown(infer("Expand", floats(2, 1, 4), shape).shape) == "2 | B | 4"


@pytest.mark.parametrize(
    ("name", "inputs"),
    [("Equal", [ints("B"), [1]]), ("Div", [[4], [0]]), ("Gather", [[4], [1]]), ("Mul", [[END], [2]])],
)
def test_values_that_are_not_certain_stay_unknown(name, inputs):
    assert infer(name, *inputs).values is None


@pytest.mark.parametrize("name", ["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Less", "GreaterOrEqual", "Equal"])
def test_folded_values_are_the_computed_ones(name):
    inputs = [[[-7], [0], [2], [7]], [-3, 2, 7]]
    specs = [Spec("int64", np.shape(each), np.ravel(each).tolist()) for each in inputs]
    assert list(infer(name, *specs).values) == nd.execute(name, inputs)[0].ravel().tolist()


def test_slice_lengths_hold_for_every_size():
    bounds = [-END, -3, -1, 0, 2, END]
    for start, end, step in itertools.product(bounds, bounds, [-2, -1, 1, 2]):
        cut = [[start], [end], [0], [step]]
        (symbolic,) = infer("Slice", floats("T"), *cut).shape
        for size in range(5):
            count = len(nd.ops.Slice(np.zeros(size), *cut).output)
            assert infer("Slice", floats(size), *cut).shape == (count,)
            assert "?" in str(symbolic) or substitute(symbolic, {"T": size}) == count


def test_later_outputs_are_opt_in():
    x = floats(1, 2, 6)
    assert nd.infer("MaxPool", [x], kernel_shape=[2])._fields == ("Y",)
    assert nd.infer("MaxPool", [x], kernel_shape=[2], outputs=("Y", "Indices")).Indices == Spec("int64", (1, 2, 5))
