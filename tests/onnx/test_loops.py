"""Loop, Scan and sequences, against onnxruntime."""

import _thread
import io
import itertools
import pickle
import signal
import threading
import warnings

import numpy as np
import pytest

import nd
from examples.real_models import ZOO
from nd.graph import lowering
from nd.ops.control import base, loops, sequences
from tests.graph.networks import floats
from tests.onnx.files import assert_agrees, assert_runs_alike, onnxruntime_session, parsed

ONE = dict(one=np.array(1), zero=np.array(0), yes=np.array(True))


def ops_of(model, within=()):
    return [node.op for node in model.nodes() if node.within == within]


def counts(*numbers, **others):
    return [dict(n=np.array(number), **others) for number in numbers]


SUMMING = """g (int64 n, bool start, float[2, 3] x, float most) => (float[2, 3] last, float[N, 2, 3] every) {
    last, every = Loop (n, start, x) <body = b (int64 i, bool c, s) => (bool go, t, float[2, 3] u) {
        square = Mul (x, x)
        t = Add (s, square)
        f = Cast <to = 1> (i)
        u = Mul (t, f)
        total = ReduceSum <keepdims = 0> (t)
        go = Less (total, most)
    }>
}"""


def test_trip_counts_early_exit_and_zero_trips():
    cases = itertools.product([-1, 0, 1, 5, 2**63 - 1], [True, False], np.float32([-99, 300]))
    calls = [dict(n=np.array(n), start=np.array(go), x=floats(2, 3), most=np.array(most)) for n, go, most in cases]
    model = assert_runs_alike(parsed(SUMMING), *calls)
    assert "Elementwise" in ops_of(model)  # the square has left the loop
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.run(calls[-3])["every"], model.run(calls[-3])["every"])


def test_what_could_not_run_does_no_harm_in_a_loop_of_no_trips():
    text = """g (int64 n, int64[T, 2] x) => (y, rows) {
        y, rows = Loop (n, yes, w) <body = b (int64 i, bool c, int64[2] s) => (bool go, t, int64[2] row) {
            go = Identity (c)  top = Slice (x, axes, end)  row = Squeeze (top, axes)  other = Gather (x, one)
            u = Add (row, other)  t = Add (s, u)
        }>
    }"""
    calls = [dict(n=np.array(T), x=np.arange(2 * T).reshape(T, 2)) for T in (0, 3)]
    assert_runs_alike(parsed(text, w=[4, 5], axes=[0], end=[1], **ONE), *calls)


def test_a_state_may_change_its_shape_and_an_if_in_the_body_follows_it():
    text = """g (int64 n, float[1] x) => (float[N] y, int64[M] sizes) {
        y, sizes = Loop (n, yes, x) <body = b (int64 i, bool c, float[K] s) => (bool go, float[L] t, int64 size) {
            size = Size (s)
            first = Equal (size, one)
            t = If (first) <then_branch = a () => (float[A] p) { p = Concat <axis = 0> (s, s, x) },
                            else_branch = e () => (float[B] q) { m = Neg (x)  q = Concat <axis = 0> (m, s) }>
            go = Identity (c)
        }>
    }"""
    assert_runs_alike(parsed(text, **ONE), *counts(0, 1, 2, 6, x=floats(1)))


def test_a_state_may_change_its_rank():
    text = """g (int64 n, float[2] x) => (y) {
        z = Loop (n, yes, x) <body = b (int64 i, bool c, s) => (bool c, t) { t = Unsqueeze (s, axes) }>
        y = Neg (z)
    }"""
    model, x = nd.load(parsed(text, axes=[0], **ONE)), floats(2)
    for n in range(3):
        np.testing.assert_array_equal(model(n, x)[0], -x.reshape([1] * n + [2]), strict=True)


def test_states_that_swap_or_are_never_read():
    text = """g (int64 n, float[3] x, float[3] w) => (float[3] y, float[3] same) {
        y, z, unread, same = Loop (n, "", x, w, x, w) <body = b (int64 i, bool c, float[3] p, float[3] q, float[3] r,
                float[3] s) => (bool go, float[3] p2, float[3] q2, float[3] r2, float[3] s2) {
            go = Identity (c)  p2 = Identity (q)  q2 = Add (p, s)  r2 = Exp (r)  s2 = Identity (s)
        }>
    }"""
    assert "Exp" not in ops_of(assert_runs_alike(parsed(text), *counts(0, 1, 4, x=floats(3), w=floats(3))), ("body",))


def test_a_counter_that_picks_a_slice_or_a_branch_takes_few_plans(monkeypatch):
    text = """g (int64 n, float[T, 2] x) => (y, steps) {
        y, steps = Loop (n, yes) <body = b (int64 i, bool c) => (bool go, r, k) {
            go = Identity (c)  start = Unsqueeze (i, axes)  end = Add (start, one)  row = Slice (x, start, end)
            k = Cast <to = 6> (end)  early = Less (i, three)
            r = If (early) <then_branch = a () => (p) { p = Neg (row) }, else_branch = e () => (q) { q = Abs (row) }>
        }>
    }"""
    plans, link = [], lowering.link
    monkeypatch.setattr(lowering, "link", lambda *given: plans.append(given) or link(*given))
    assert_runs_alike(parsed(text, axes=[0], three=3, **ONE), *counts(60, x=floats(60, 2)))
    assert len(plans) <= 2 * 6  # for the model, and for its saved copy


def test_nested_loops_read_the_trips_and_values_around_them():
    text = """g (int64 n, float[T, 2] x) => (float[2] y, float[N, 2] rows) {
        y, rows = Loop (n, yes, start) <body = b (int64 i, bool c, float[2] s) => (bool go, float[2] t, float[2] u) {
            go = Identity (c)
            t = Loop (i, yes, s) <body = d (int64 j, bool e, float[2] v) => (bool on, float[2] w) {
                on = Identity (e)  a = Gather (x, i)  k = Gather (x, j)  p = Mul (a, k)  w = Add (v, p)
            }>
            u = Tanh (t)
        }>
    }"""
    model = assert_runs_alike(parsed(text, start=floats(2), **ONE), *counts(0, 1, 4, x=floats(5, 2)))
    with pytest.raises(nd.Error, match=r"node 'y': trip 3: node 't': trip 0: node 'a': Gather: indices"):
        model(4, floats(3, 2))


@pytest.mark.parametrize("limit", ['""', "n", "three", "huge"])
@pytest.mark.parametrize("entry", ["Less (zero, n)", "Identity (yes)", "Less (one, n)"])
def test_a_condition_that_counts_becomes_the_trip_count(limit, entry):
    text = f"""g (int64 n, float[9, 2] x) => (int64 last, float[N, 2] rows) {{
        start = {entry}
        last, rows = Loop ({limit}, start, zero) <body = b (int64 i, bool c, k) => (bool go, m, float[2] r) {{
            m = Add (k, one)  go = Less (m, n)  r = Gather (x, k)
        }}>
    }}"""
    model = assert_runs_alike(parsed(text, three=3, huge=2**63 - 1, **ONE), *counts(-2, 0, 1, 2, 7, x=floats(9, 2)))
    assert "Less" not in ops_of(model, ("body",))


@pytest.mark.parametrize(
    "walks",
    [
        "",
        ", scan_input_axes = [0, -3], scan_input_directions = [1, 0], scan_output_axes = [2, 1]",
        ", scan_input_axes = [1, 1], scan_output_axes = [-1, 0], scan_output_directions = [1, 1]",
    ],
)
def test_the_axes_and_directions_of_scan(walks):
    text = f"""g (float[P, 3] s0, float[A, B, 3] x, float[A, B, 1] w) => (last, ys, zs) {{
        last, ys, zs = Scan <num_scan_inputs = 2 {walks}, body = b (s, a, m) => (t, y, z) {{
            p = Mul (a, m)  t = Add (s, p)  y = Sub (t, s0)  z = Neg (m)
        }}> (s0, x, w)
    }}"""
    rows = 4 if "[1, 1]" in walks else 5
    model = assert_runs_alike(parsed(text), dict(s0=floats(rows, 3), x=floats(4, 5, 3), w=floats(4, 5, 1)))
    if not walks:
        assert model.outputs["zs"].shape == ("A", "B", 1)
        assert [each.shape for each in model(floats(5, 3), floats(0, 5, 3), floats(0, 5, 1))][1] == (0, 5, 3)
        with pytest.raises(nd.ShapeError, match=r"node 'last': Scan: .* lengths \[4, 2\]"):
            model(floats(5, 3), floats(4, 5, 3), floats(2, 5, 1))


GATES = {
    "sigmoid": "{0} = Sigmoid (z{0})",
    "hard": "{0} = HardSigmoid <alpha = 0.3> (z{0})",
    "written": "m{0} = Mul (z{0}, fifth)  a{0} = Add (half, m{0})  l{0} = Min (a{0}, top)  {0} = Max (l{0}, floor)",
    "relu6": "a{0} = Add (z{0}, three)  l{0} = Clip (a{0}, floor, six)  {0} = Div (l{0}, six)",
    "no gate": "a{0} = Add (z{0}, half)  {0} = Clip (a{0}, floor, six)",
}
NUMBERS = {k: np.float32(v) for k, v in dict(fifth=0.2, half=0.5, top=1, floor=0, three=3, six=6).items()}


@pytest.mark.parametrize("gate", GATES)
@pytest.mark.parametrize("form", ["Loop", "Scan"])
def test_a_loop_over_an_lstm_cell_becomes_one_kernel(form, gate):
    sums = [
        f"p{k} = MatMul (xt, W{k})  q{k} = MatMul (h, R{k})  r{k} = Add (q{k}, b{k})  z{k} = Add (r{k}, p{k})"
        for k in "ifgo"
    ]
    cell = f"""{" ".join(sums)} {" ".join(map(GATES[gate].format, "ifo"))}  g = Tanh (zg)
        kept = Mul (c, f)  new = Mul (g, i)  c2 = Add (new, kept)  t = Tanh (c2)  h2 = Mul (o, t)
        y = Identity (h2)  cy = Identity (c2)"""
    repeated = {
        "Loop": f"""Loop (n, yes, c0, h0) <body = b (int64 k, bool on, c, h) => (bool go, c2, h2, y, cy)
            {{ go = Identity (on)  xt = Gather <axis = 1> (x, k)  {cell} }}>""",
        "Scan": f"""Scan (c0, h0, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [2, 0], scan_output_directions = [0, 1],
            body = b (c, h, xt) => (c2, h2, y, cy) {{ {cell} }}>""",
    }[form]
    text = f"""g (int64 n, float[B, T, 4] x, float[P, 4] h0, float[Q, 4] c0) => (cL, hL, ys, cs)
        {{ cL, hL, ys, cs = {repeated} }}"""
    weights = {f"{w}{k}": floats(*[4] * rank) / 2 for k in "ifgo" for w, rank in dict(W=2, R=2, b=1).items()}
    inputs = dict(x=floats(2, 5, 4), h0=floats(2, 4), c0=floats(2, 4))
    model = assert_runs_alike(parsed(text, **weights, **NUMBERS, **ONE), *counts(5, 3, **inputs))
    one_row = floats(1, 4)
    shared, repeated = (model(5, inputs["x"], h, h)[2] for h in (one_row, one_row.repeat(2, 0)))
    np.testing.assert_allclose(shared, repeated, rtol=1e-4, atol=1e-5)
    assert "CellScan" in [node.op for node in model.nodes(inputs)]
    cL, hL, ys, _ = model(0, floats(2, 0, 4), inputs["h0"], inputs["c0"])
    np.testing.assert_array_equal([hL, cL], [inputs["h0"], inputs["c0"]])
    assert ys.size == 0


SEQUENCES = """g (float[T, 3] x, int64 n) => (joined, stacked, int64 length, picked) {
    rows = SplitToSequence <keepdims = 0> (x)
    pairs = SplitToSequence <axis = -1> (x, two)
    empty = SequenceEmpty ()
    kept = Loop (n, yes, empty) <body = b (int64 i, bool c, seq(float) s) => (bool go, seq(float) t) {
        go = Identity (c)
        row = SequenceAt (rows, i)
        twice = Add (row, row)
        sum = ReduceSum <keepdims = 0> (twice)
        positive = Greater (sum, floor)
        t = If (positive) <then_branch = a () => (seq(float) p) { p = SequenceInsert (s, twice) },
                           else_branch = e () => (seq(float) q) { q = Identity (s) }>
    }>
    first = SequenceAt (rows, zero)
    last = SequenceAt (rows, back)
    one_way = SequenceInsert (kept, first)
    other_way = SequenceInsert (kept, last)
    front = SequenceInsert (other_way, first, zero)
    shorter = SequenceErase (front)
    again = SequenceInsert (shorter, last, back)
    middle = SequenceErase (again, zero)
    a = ConcatFromSequence <axis = 0> (one_way)
    b = ConcatFromSequence <axis = 0> (middle)
    both = SequenceConstruct (a, b)
    joined = ConcatFromSequence <axis = -1> (both)
    stacked = ConcatFromSequence <axis = 1, new_axis = 1> (front)
    length = SequenceLength (kept)
    picked = SequenceAt (pairs, one)
}"""


def test_sequences_pass_through_loops_and_ifs_and_never_change():
    model = assert_runs_alike(parsed(SEQUENCES, two=2, back=-1, **NUMBERS, **ONE), *counts(0, 1, 9, x=floats(9, 3)))
    with pytest.raises(nd.Error, match="node 'kept': trip 2: node 'row': "):
        model(floats(2, 3), 3)
    with pytest.raises(nd.ArgumentError, match="node 'picked': SequenceAt: position is 2, expected one within"):
        nd.load(parsed(SEQUENCES, two=2, back=-1, **NUMBERS, **ONE | dict(one=2)))(floats(2, 3), 1)


@pytest.mark.parametrize("join", ["axis = 0, new_axis = 1", "axis = -1, new_axis = 1", "axis = 0", "axis = -1"])
@pytest.mark.parametrize("split", ["<keepdims = 0, axis = 1> (x)", "<keepdims = 0, axis = -2> (x, one)"])
def test_slices_that_are_read_and_appended_need_no_sequence(split, join):
    text = f"""g (float[B, T, 3] x, float[B, 2] w) => (y, grown) {{
        rows = SplitToSequence {split}  n = SequenceLength (rows)  empty = SequenceEmpty ()
        made, grown = Loop (n, yes, empty, w) <body = b (int64 i, bool c, seq(float) s, g) => (bool go, t, h) {{
            go = Identity (c)  row = SequenceAt (rows, i)  negated = Neg (row)
            t = SequenceInsert (s, negated)  h = Concat <axis = -1> (g, row)
        }}>
        y = ConcatFromSequence <{join}> (made)
    }}"""
    model = assert_agrees(parsed(text, **ONE), *(dict(x=floats(2, T, 3), w=floats(2, 2)) for T in (1, 5)))
    assert model.outputs["grown"].shape == ("B", "3*T + 2")
    assert ops_of(model, ("body",)) == ["Gather", "Elementwise"]
    assert not any("Sequence" in op for op in ops_of(model))


def test_items_of_changing_shape_are_appended_as_they_come():
    text = """g (int64 n) => (y, grown) {
        empty = SequenceEmpty <dtype = 7> ()
        made, grown = Loop (n, yes, empty, first) <body = b (int64 i, bool c, seq(int64) s, g) => (bool go, t, h) {
            go = Identity (c)  r = Range (zero, i, one)  t = SequenceInsert (s, r)  h = Concat <axis = 0> (g, r)
        }>
        y = ConcatFromSequence <axis = 0> (made)
    }"""
    assert_runs_alike(parsed(text, first=[7], **ONE), *counts(1, 4))


def test_an_if_that_only_picks_becomes_a_where():
    text = """g (int64 n, float[T, 2] x, float[2] w) => (y) {
        y = Loop (n, yes, w) <body = b (int64 i, bool c, float[2] s) => (bool go, t) {
            row = Gather (x, i)  sum = ReduceSum (row)  positive = Greater (sum, floor)  more = Add (s, row)
            go, t = If (positive) <then_branch = a () => (p, q) { p = Identity (yes)  q = Identity (more) },
                                   else_branch = e () => (u, v) { u = Less (i, three)  v = Identity (s) }>
        }>
    }"""
    inputs = dict(x=np.float32([[1, 2], [-3, 1], [4, 1], [2, 2], [-1, -1], [5, 5]]), w=floats(2))
    for condition, is_kept in [("Less (i, three)", True), ("Not (yes)", False)]:
        content = parsed(text.replace("Less (i, three)", condition), three=3, floor=np.float32(0), **ONE)
        assert ("If" in ops_of(assert_runs_alike(content, *counts(1, 6, **inputs)), ("body",))) == is_kept


def test_appending_to_a_sequence_does_not_copy_it():
    first = sequences.pack([floats(2)])
    [second] = sequences.SequenceInsert().run([], first, floats(2), None)
    assert second.item().shared is first.item().shared
    assert [len(sequences.unpack(each)) for each in (first, second)] == [1, 2]


def test_a_list_goes_in_and_out_as_a_sequence():
    model = nd.load(parsed("g (seq(float) s, float[2] x) => (t) { t = SequenceInsert (s, x) }"))
    a, x = floats(3), floats(2)
    for _ in range(2):
        [made] = model([a], x)
        assert [each.tolist() for each in made] == [a.tolist(), x.tolist()]
        assert not np.shares_memory(made[0], a)
    with pytest.raises(nd.ArgumentError, match="s is a ndarray, expected a list"):
        model(a, x)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Gather (s, zero)", "node 'y': Gather: 's' is a sequence, expected a tensor"),
        ("y = SequenceLength (x)", "'x' is a tensor, expected a sequence"),
        ("y = Loop (one, yes, s) <body = b (i, c, t) => (c, x) {}>", "'x' is a tensor, expected a sequence"),
        ("y = Loop (one, yes) <body = b (i, c) => (c, s) {}>", "'s' is a sequence, expected a tensor"),
        ("y = Loop (one, yes, x) <body = b (i, c) => (c, x) {}>", "2 inputs of a subgraph, expected 3"),
        ("y = Loop (x, yes, x) <body = b (i, c, t) => (c, t) { u = Neg (t) }>", "trip count is float32"),
        ("y = Loop (one, yes) <body = b (i, c) => (x, x) {}>", "the body's condition is float32"),
        ("y = Scan (x) <num_scan_inputs = 1, scan_input_axes = [1], body = b (t) => (t) {}>", "node 'y': Scan: "),
        ("y = Loop (one, yes) <body = b (i, c) => (c, u) { u = MatMul (x, i) }>", "node 'y': node 'u': MatMul"),
    ],
)
def test_misuse_is_refused_at_load(nodes, message):
    with pytest.raises(nd.Error, match=message):
        nd.load(parsed(f"g (float[2] x) => (y) {{ s = SequenceConstruct (x)  {nodes} }}", **ONE))


def test_a_scan_output_that_changes_shape_is_refused():
    text = "g (int64 n) => (y) { y = Loop (n, yes) <body = b (i, c) => (c, r) { r = Range (zero, i, one) }> }"
    with pytest.raises(nd.ShapeError, match=r"node 'y': Loop: scan output 0 is int64\[1\] on trip 1"):
        nd.load(parsed(text, **ONE))(2)


def endless(state, step, outputs):
    body = f"b (i, c, s) => (c, t, u) {{ t = {step}  u = Neg (x) }}"
    text = f"""g (float[300] x) => ({outputs}) {{ e = SequenceEmpty ()
        last, every = Loop ("", yes, {state}) <body = {body}> }}"""
    return nd.load(parsed(text, **ONE))


def test_ctrl_c_stops_an_endless_loop():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts by ignoring it
    model = endless("x", "Neg (s)", "last")
    for _ in range(2):
        threading.Timer(0.3, _thread.interrupt_main).start()
        with pytest.raises(KeyboardInterrupt):
            model(floats(300))


@pytest.mark.parametrize(
    ("state", "step", "outputs", "message"),
    [
        ("x", "Neg (s)", "every", "scan output 0"),
        ("x", "Concat <axis = 0> (s, s)", "last", "a state"),
        ("x", "Concat <axis = 0> (s, x)", "last", "scan output 0"),
        ("e", "SequenceInsert (s, x)", "last", "scan output 0"),
        ("e", "SequenceInsert (s, x, zero)", "last", "the sequence"),
    ],
)
def test_an_endless_loop_does_not_fill_the_memory(monkeypatch, state, step, outputs, message):
    for module in (base, loops, sequences):
        monkeypatch.setattr(module, "most_growth", lambda: 2**17)
    with pytest.raises(nd.UnsupportedError, match=f"node 'last': .*{message} has grown past .* may never end"):
        endless(state, step, outputs)(floats(300))


def test_deeply_nested_loops_whose_states_grow_load_and_run():
    inner = "t0 = Concat <axis = 0> (s0, x)"
    for k in range(15):
        inner = f"t{k + 1} = Loop (one, yes, s{k + 1}) <body = b (i{k}, c{k}, s{k}) => (c{k}, t{k}) {{ {inner} }}>"
    model = nd.load(parsed(f"g (float[1] s15, float[1] x) => (t15) {{ {inner} }}", **ONE))
    assert model([1], [2])[0].tolist() == [1, 2]


def test_a_scripted_greedy_decoder():
    torch = pytest.importorskip("torch")

    class Decoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.gru, self.out = torch.nn.Embedding(11, 6), torch.nn.GRU(6, 5), torch.nn.Linear(5, 11)

        def forward(self, h, limit: int, end: int):
            token, tokens, scores = torch.zeros(h.size(1), dtype=torch.long), torch.zeros(0, dtype=torch.long), []
            for _ in range(limit):
                y, h = self.gru(self.embed(token).unsqueeze(0), h)
                scores.append(self.out(y[0]))
                token = scores[-1].argmax(-1)
                tokens = torch.cat([tokens, token])
                if bool((token == end).all()):
                    break
            return tokens, torch.stack(scores)

    torch.manual_seed(0)
    with warnings.catch_warnings(action="ignore"):
        options = dict(dynamo=False, input_names=["h", "n", "end"], dynamic_axes={"h": {1: "B"}})
        torch.onnx.export(torch.jit.script(Decoder()), (torch.randn(1, 2, 5), 7, 3), file := io.BytesIO(), **options)
    [never] = counts(20, h=floats(1, 1, 5), end=np.array(-1))
    tokens, _ = onnxruntime_session(file.getvalue()).run(None, never)
    assert_runs_alike(file.getvalue(), never, never | dict(end=np.array(tokens[3])), never | dict(h=floats(1, 3, 5)))


@pytest.mark.parametrize(
    ("name", "inputs", "layers"),
    [
        ("turbofan_loop", [floats(1, 50, 25), floats(3, 50, 25)], ["CellScan"] * 2),
        ("tf2onnx_simple", [floats(1, 1, 3), floats(2, 7, 3)], ["CellScan"]),
        ("tf2onnx_masked", [np.int32([[3]]), np.int32([[0, 0, 4, 1, 6], [2, 0, 5, 0, 0]])], ["CellScan"]),
    ],
)
def test_the_loops_that_tf2onnx_writes(name, inputs, layers):
    if not (path := ZOO / f"{name}.onnx").exists():
        pytest.skip(f"{path} is absent, and is in no package")
    [key] = nd.load(path).inputs
    model = assert_runs_alike(path, *({key: each} for each in inputs))
    assert all(spec.is_concrete for spec in model.infer({key: inputs[-1]}).values())
    assert [node.op for node in model.nodes({key: inputs[-1]}) if node.op in ("Loop", "CellScan")] == layers
