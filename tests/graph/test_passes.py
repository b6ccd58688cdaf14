"""Each pass alone, on a graph written node by node."""

import itertools

import numpy as np
import pytest

import nd
from nd.graph.passes.dead import drop_dead_nodes
from nd.graph.passes.folding import fold
from nd.graph.passes.idle import drop_idle_nodes
from nd.graph.passes.lstm_cell import recognise_lstm_cells
from nd.graph.structure import Builder, Graph, Node, Value
from nd.ops.control import If
from tests.graph.networks import floats


def given(name, *shape, dtype="float32"):
    return Value(name, nd.Spec(dtype, shape))


def graph_of(write, *inputs):
    build = Builder("test")
    outputs = write(build, *inputs)
    return Graph(inputs, build.nodes, outputs if isinstance(outputs, tuple) else (outputs,))


def kinds(graph):
    return [node.kind for node in graph.all_nodes()]


def branching(build, condition, then, otherwise, *passed):
    made = Value("chosen")
    branches = [graph_of(write, *(Value(value.name) for value in passed)) for write in (then, otherwise)]
    build.nodes.append(Node("choice", If(), (condition, *passed), (made,), subgraphs=tuple(branches)))
    return made


def unary(kind, *more, **attributes):
    return lambda build, x: build.apply(kind, x, *more, **attributes)


def test_nodes_of_constants_fold():
    W = floats(2, 3)
    graph = fold(
        graph_of(lambda b, x: b.apply("MatMul", x, b.apply("Transpose", b.apply("Neg", W))), given("x", "B", 3))
    )
    assert kinds(graph) == ["MatMul"]
    np.testing.assert_array_equal(graph.nodes[0].inputs[1].data, -W.T)


def test_arithmetic_on_shapes_is_followed_on_symbols_and_folded_on_numbers():
    def write(b, x):
        doubled = b.apply("Mul", b.apply("Gather", b.apply("Shape", x), [0]), [2])
        return b.apply("Reshape", x, b.apply("Concat", doubled, [3], axis=0))

    graph = graph_of(write, given("x", "B", 6))
    assert fold(graph).outputs[0].spec.shape == ("2*B", 3)
    assert kinds(fold(graph, [nd.Spec("float32", (5, 6))])) == ["Reshape"]


def test_an_if_on_a_size_gives_way_to_its_branch():
    def write(b, x):
        return branching(b, b.apply("Equal", b.apply("Size", x), np.array(1)), unary("Neg"), unary("Relu"), x)

    graph = graph_of(write, given("x", "N"))
    assert kinds(fold(graph))[-3:] == ["If", "Neg", "Relu"]
    assert [kinds(fold(graph, [nd.Spec("float32", (size,))])) for size in (1, 2)] == [["Neg"], ["Relu"]]


def test_a_branch_that_cannot_run_is_an_error_only_when_taken():
    def write(b, x):
        positive = b.apply("Greater", b.apply("ReduceSum", x), np.float32(0))
        return branching(b, positive, unary("Reshape", [7]), unary("Neg"), x)

    model = nd.Model(graph_of(write, given("x", 2)), ["y"])
    assert model.outputs["y"].shape == (2,)
    assert model([-1, -2])[0].tolist() == [1, 2]
    with pytest.raises(nd.ShapeError, match="node 'choice': node 'test': Reshape"):
        model([1, 2])


def test_branches_of_different_ranks_are_run_as_the_data_says():
    def write(b, x):
        positive = b.apply("Greater", b.apply("ReduceSum", x), np.float32(0))
        return b.apply("Abs", branching(b, positive, unary("Unsqueeze", [0]), unary("Identity"), x))

    model = nd.Model(graph_of(write, given("x", "N")), ["y"])
    assert model.outputs == {"y": None}
    assert [model(x)[0].tolist() for x in ([3, -1], [-3])] == [[[3, 1]], [3]]


def test_a_small_integer_input_decides_an_if_in_the_plan():
    def write(b, x, rate):
        return branching(b, b.apply("Equal", rate, np.array(8)), unary("Neg"), unary("Relu"), x)

    model = nd.Model(graph_of(write, given("x", "N"), given("rate", dtype="int64")), ["y"])
    for rate, kind, y in [(8, "Neg", [1, -2]), (16, "Relu", [0, 2])]:
        inputs = {"x": [-1, 2], "rate": rate}
        assert model.run(inputs)["y"].tolist() == y
        assert [node.attributes["steps"] for node in model.profile(inputs, repeats=1)] == [(f"{kind} 0",)]


def test_folding_leaves_what_would_grow_too_large():
    assert kinds(fold(graph_of(lambda b: b.apply("Expand", floats(1), [10**6])))) == ["Expand"]

    def doubling(b):
        value = b.apply("Neg", floats(1))
        for _ in range(40):
            value = b.apply("Concat", value, value, axis=0)
        return value

    model = nd.Model(graph_of(doubling), ["y"])
    assert model.nodes()[0].inputs[0].size * 4 <= 16 * 2**20
    with pytest.raises(nd.UnsupportedError, match="too large"):
        model()


def test_a_symbolic_size_that_keeps_squaring_is_given_up():
    def write(b, x):
        size = b.apply("Add", b.apply("Shape", x), [1])
        for _ in range(60):
            size = b.apply("Mul", size, size)
        return size

    assert fold(graph_of(write, given("x", "N"))).outputs[0].spec == nd.Spec("int64", (1,))


def test_dead_nodes_and_dead_outputs_are_dropped():
    def write(b, x):
        b.apply("Tanh", b.apply("Neg", x))
        h, last = Value("h"), Value("last")
        b.add("lstmLayer", [x, floats(3, 8), floats(2, 8)], [h, last])
        return last

    graph = drop_dead_nodes(fold(graph_of(write, given("x", 5, 1, 3))))
    assert kinds(graph) == ["lstmLayer"]
    assert list(graph.nodes[0].call.outputs) == ["hL"]


def test_what_only_a_dead_part_of_a_branch_reads_is_dropped():
    def then(b, x, other):
        b.apply("Abs", other)
        return b.apply("Neg", x)

    def write(b, x, flag):
        return branching(b, flag, then, lambda b, x, other: x, x, b.apply("Tanh", x))

    assert kinds(drop_dead_nodes(graph_of(write, given("x", 2), given("flag", dtype="bool")))) == ["If", "Neg"]


def test_only_nodes_that_change_nothing_are_bypassed():
    def write(b, x):
        same = b.apply("Reshape", b.apply("Cast", b.apply("Identity", x), to="float32"), [0, 3])
        return b.apply("Cast", b.apply("Transpose", same), to="float64")

    assert kinds(drop_dead_nodes(drop_idle_nodes(fold(graph_of(write, given("x", 3, 3)))))) == ["Transpose", "Cast"]


def test_nodes_that_undo_each_other_are_bypassed():
    def write(b, x):
        turned = b.apply("Transpose", b.apply("Reshape", x, [0, 2, 3]), perm=(1, 2, 0))
        back = b.apply("Flatten", b.apply("Transpose", turned, perm=(2, 0, 1)))
        whole = b.apply("Slice", back, [0], [6], [1])
        return b.apply("Slice", whole, [-1], [-7], [1], [-1])

    graph = drop_dead_nodes(drop_idle_nodes(fold(graph_of(write, given("x", "B", 6)))))
    assert kinds(graph) == ["Slice"]
    assert graph.nodes[0].inputs[0] is graph.inputs[0]


def test_transposes_that_only_keep_the_shape_stay():
    def write(b, x):
        return b.apply("Transpose", b.apply("Transpose", x, perm=(1, 2, 0)), perm=(1, 2, 0))

    graph = fold(graph_of(write, given("x", 2, 2, 2)))
    assert drop_idle_nodes(graph) is graph


I, H = 5, 3
Wx, Wr, BIAS = floats(I, 4 * H), floats(H, 4 * H), floats(4 * H)
SUMS = {
    "gemms": lambda b, x, h: b.apply("Add", b.apply("Gemm", h, Wr.T, BIAS, trans_b=True), b.apply("Gemm", x, Wx)),
    "matmuls": lambda b, x, h: b.apply("Add", b.apply("Add", b.apply("MatMul", x, Wx), BIAS), b.apply("MatMul", h, Wr)),
    "joined": lambda b, x, h: b.apply("Gemm", b.apply("Concat", x, h, axis=1), np.vstack([Wx, Wr]), BIAS),
    "scaled": lambda b, x, h: b.apply("Add", b.apply("Gemm", h, Wr, BIAS, alpha=2.0), b.apply("Gemm", x, Wx)),
}


def written_cell(sums="gemms", order="ifgo", cut="Split", rows=("B", "B", "B"), candidate="Tanh"):
    def write(b, x, h, c):
        whole = SUMS[sums](b, x, h)
        if cut == "Split":
            b.add("Split", [whole], quarters := [Value(gate) for gate in order], axis=1, num_outputs=4)
        else:
            quarters = [b.apply("Slice", whole, [at * H], [(at + 1) * H], [1]) for at in range(4)]
        i, f, g, o = (b.apply(candidate if k == "g" else "Sigmoid", quarters[order.index(k)]) for k in "ifgo")
        c = b.apply("Add", b.apply("Mul", g, i), b.apply("Mul", f, c))
        early = b.apply("Neg", c)
        return b.apply("Mul", o, b.apply("Tanh", c)), early

    return fold(graph_of(write, given("x", rows[0], I), given("h", rows[1], H), given("c", rows[2], H)))


def by_equations(order, x, h, c):
    z = dict(zip(order, np.split(x @ Wx + h @ Wr + BIAS, 4, axis=1), strict=True))
    i, f, o = (1 / (1 + np.exp(-z[gate])) for gate in "ifo")
    c = f * c + i * np.tanh(z["g"])
    return o * np.tanh(c), -c


@pytest.mark.parametrize(
    ("sums", "order", "cut"), [*itertools.product(["gemms", "matmuls", "joined"], ["ifgo", "goif"], ["Split", "Slice"])]
)
def test_a_written_out_cell_becomes_one_step(sums, order, cut):
    graph = drop_dead_nodes(recognise_lstm_cells(written_cell(sums, order, cut)))
    assert kinds(graph) == ["Unsqueeze", "lstmLayer", "Neg"]
    inputs = floats(2, I), floats(2, H), floats(2, H)
    np.testing.assert_allclose(nd.Model(graph, "hc")(*inputs), by_equations(order, *inputs), atol=1e-5)


@pytest.mark.parametrize("rows", [(4, 4, 4), (4, 1, 1), (1, 1, 4)])
def test_a_recognised_cell_still_broadcasts_its_rows(rows):
    model = nd.Model(written_cell(rows="abc"), "hc")
    inputs = floats(rows[0], I), floats(rows[1], H), floats(rows[2], H)
    assert "lstmLayer" in [node.op for node in model.nodes()]
    np.testing.assert_allclose(model(*inputs), by_equations("ifgo", *inputs), atol=1e-5)


@pytest.mark.parametrize("difference", [dict(candidate="Relu"), dict(sums="scaled")])
def test_a_cell_that_differs_is_left_alone(difference):
    graph = written_cell(**difference)
    assert recognise_lstm_cells(graph) is graph
