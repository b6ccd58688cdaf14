"""The nd command, as a user types it."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import nd
from nd import cli
from tests.cli.test_pointers import POINTER

random = np.random.default_rng(0)
X = random.standard_normal((5, 3, 4), np.float32)
SCALE = np.array(2.5, np.float32)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys):
    def run(*arguments):
        try:
            status = cli.main(arguments)
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


def save_model(path, nodes, inputs, outputs, weights=()):
    def declare(shapes):
        return [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in shapes.items()]

    graph = helper.make_graph(nodes, "test", declare(inputs), declare(dict.fromkeys(outputs)), weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8), path)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Work in a folder that has a model and its inputs."""
    monkeypatch.chdir(tmp_path)
    shapes = dict(W=(1, 24, 4), R=(1, 24, 6))
    weights = [numpy_helper.from_array(random.standard_normal(s, np.float32), name) for name, s in shapes.items()]
    nodes = [
        helper.make_node("Mul", ["x", "scale"], ["scaled"], name="scaling"),
        helper.make_node("LSTM", ["scaled", "W", "R"], ["y", "last"], name="memory", hidden_size=6),
    ]
    save_model("model.onnx", nodes, dict(x=("T", "B", 4), scale=()), ["y", "last"], weights)
    save_model("relu.onnx", [helper.make_node("Relu", ["x"], ["y"])], dict(x=("N",)), ["y"])
    np.save("x.npy", X)
    np.save("scale.npy", SCALE)
    return tmp_path


def expected_outputs():
    outputs = onnxruntime.InferenceSession("model.onnx").run(None, dict(x=X, scale=SCALE))
    return dict(zip(["y", "last"], outputs, strict=True))


def assert_saved(path):
    with np.load(path) as saved:
        assert list(saved) == ["y", "last"]
        for name, expected in expected_outputs().items():
            np.testing.assert_allclose(saved[name], expected, atol=1e-5)


def test_ops_lists_the_registry_and_filters_it(command):
    assert [op["name"] for op in json.loads(command("ops", "--json").out)] == list(nd.registry)
    listed = command("ops", "LSTM").out
    assert "lstmLayer" in listed and "Reshape" not in listed


def test_ops_are_grouped_by_family_with_their_synonyms(command):
    lines = [line.strip() for line in command("ops", "libnd4j").out.splitlines()]
    names = [line.split("  ")[0] for line in lines]
    assert names.index("libnd4j: arithmetic") < names.index("matmul") < names.index("libnd4j: layers")
    assert "mmul" not in names and "mmul" in lines[names.index("matmul")] and "MatMul" not in names
    assert "Another name for matmul" in command("ops", "gemv").out
    assert "Other" not in {op["family"] for op in json.loads(command("ops", "--json").out)}


def test_describe_gives_shapes_attributes_and_platforms(command):
    facts = json.loads(command("describe", "lstmLayer", "--json").out)
    assert facts["inputs"][1] == dict(name="Wx", optional=False, variadic=False, pattern="float (I, 4*H)")
    assert {field["name"]: field["default"] for field in facts["attributes"]}["direction"] == "forward"
    assert {"numba", "generic"} <= set(facts["platforms"])
    assert "float (I, 4*H)" in command("describe", "lstmLayer").out


def test_describe_counts_a_rule_as_a_gradient(command):
    assert "Gradients: from other ops." in command("describe", "Gemm").out
    assert "Gradients: none." in command("describe", "ArgMax").out


def test_every_op_can_be_described(command):
    for name in nd.registry:
        assert command("describe", name).out.startswith(name)
        assert json.loads(command("describe", name, "--json").out)["name"] == name


def test_platforms_come_in_order_of_preference(command):
    numba, onednn, generic, *_ = json.loads(command("platforms", "--json").out)
    assert [numba["name"], onednn["name"], generic["name"]] == ["numba", "onednn", "generic"]
    assert "lstmLayer" in numba["ops"] and numba["declines_lstm"] is None
    assert "generic" in command("platforms").out


def test_warmup_reports_what_the_platform_compiles(command, monkeypatch):
    monkeypatch.setattr(
        "nd.platforms.numba.warming.warmup", lambda progress: [progress(name) for name in ("one", "two")]
    )
    assert json.loads(command("warmup", "--json").out)["kernels"] == ["one", "two"]


def test_inspect_gives_symbolic_shapes_and_platforms(command):
    facts = json.loads(command("inspect", "model.onnx", "--json").out)
    assert facts["outputs"]["y"] == dict(dtype="float32", shape=["T", 1, "B", 6])
    assert [node["platform"] for node in facts["nodes"] if node["op"] == "lstmLayer"] == ["numba"]
    shown = command("inspect", "model.onnx", "--shape", "x=7,rows,4", "--platform", "generic").out
    assert "float32[7, 1, rows, 6]" in shown and "generic" in shown and "numba" not in shown


@pytest.mark.parametrize(
    "inputs",
    [
        ["x.npy", "scale.npy"],
        ["scale=2.5", "x.npy"],
        ["scale=scale.npy", "x=x.npy"],
        ["named.npz"],
        ["in order.NPZ"],
        ["lr=0.1.npy", "scale=2.5"],
        ["x=lr=0.1.npy", "--threads", "1", "scale=2.5"],
        ["big-endian columns.npy", "scale=2.5"],
    ],
    ids=" ".join,
)
def test_run_takes_inputs_however_they_were_saved(command, inputs):
    np.savez_compressed("named.npz", scale=SCALE, x=X)
    with open("in order.NPZ", "wb") as file:
        np.savez(file, X, SCALE)
    np.save("lr=0.1.npy", X)
    np.save("big-endian columns.npy", np.asfortranarray(X.astype(">f4")))
    assert command("run", "model.onnx", *inputs, "-o", "out.npz").status == 0
    assert_saved("out.npz")


def test_run_prints_values_and_a_profile(command):
    facts = json.loads(command("run", "model.onnx", "x.npy", "scale=2.5", "--profile", "--json").out)
    np.testing.assert_allclose(facts["values"]["last"], expected_outputs()["last"], atol=1e-5)
    assert "lstmLayer" in [node["op"] for node in facts["profile"] if node["seconds"] > 0]
    assert "lstmLayer" in command("run", "model.onnx", "x.npy", "scale=2.5", "--profile").out


def test_a_single_output_can_go_to_npy(command):
    assert command("run", "relu.onnx", "x=[-1, 2]", "-o", "y.npy").status == 0
    assert np.load("y.npy").tolist() == [0, 2]


def test_a_bfloat16_output_can_be_read_back(command):
    cast = helper.make_node("Cast", ["x"], ["y"], to=onnx.TensorProto.BFLOAT16)
    save_model("cast.onnx", [cast], dict(x=("N",)), ["y"])
    assert command("run", "cast.onnx", "x=[-1.5, 257]", "-o", "y.npy").status == 0
    assert np.load("y.npy").tolist() == [-1.5, 256]


def test_a_fused_node_shows_its_steps(command):
    nodes = [helper.make_node("Abs", ["x"], ["a"]), helper.make_node("Sqrt", ["a"], ["y"])]
    save_model("chain.onnx", nodes, dict(x=("N",)), ["y"])
    assert "Elementwise(Abs, Sqrt)" in command("inspect", "chain.onnx").out
    assert "Elementwise(Relu)" in command("run", "relu.onnx", "x=[1]", "--profile").out


def test_inspect_says_why_a_loop_is_not_one_kernel(command):
    def running_sums(xs):
        return nd.scan(lambda h, x: (x + np.cumsum(h, axis=1), None), xs[0], xs)[0]

    nd.trace(running_sums, X).save("loop.nd")
    assert "step by step, because its CumSum" in command("inspect", "loop.nd").out
    assert "note" not in command("inspect", "model.onnx").out


def test_json_stays_valid_with_nan_and_infinity(command):
    np.save("odd.npy", np.array([np.nan, np.inf, 1], np.float32))
    assert json.loads(command("run", "relu.onnx", "odd.npy", "--json").out)["values"]["y"] == ["NaN", "Infinity", 1]


def test_names_from_a_file_stay_text(command):
    names = ["file", "[/bold] :smile: \x1b[2J"]
    nodes = [helper.make_node(op, ["x"], [name], name=name) for op, name in zip(["Relu", "Tanh"], names, strict=True)]
    save_model("names.onnx", nodes, dict(x=("N",)), names)
    for arguments in (["inspect", "names.onnx"], ["run", "names.onnx", "x=[1]", "--profile", "-o", "out.npz"]):
        shown = command(*arguments).out
        assert r"[/bold] :smile: \x1b[2J" in shown and "\x1b" not in shown
    with np.load("out.npz") as saved:
        assert list(saved) == names


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "COMMAND"),
        ("ops --fast", "--fast"),
        ("describe lstmlayr", "did you mean lstmLayer"),
        ("inspect absent.onnx", "absent.onnx: there is no such file"),
        ("inspect model.onnx --shape x=5,3,9", "x has shape (5, 3, 9)"),
        ("inspect model.onnx --shape x=-1,3,4", "--shape is 'x=-1,3,4'"),
        ("inspect model.onnx --shape z=1", "no input named 'z'"),
        ("inspect model.onnx --shape x=5,3,4 --shape x=6,3,4", "x is given twice"),
        ("run relu.onnx x=[1j]", "x is complex128, expected float32"),
        ("run nul.onnx x=[1] -o out.npz", "name has a NUL"),
        ("inspect model.onnx --platform gpu", "'gpu'"),
        ("run model.onnx x.npy", "scale is missing"),
        ("run model.onnx x.npy x.npy x.npy", "3 inputs are given, expected 2"),
        ("run model.onnx x=x.npy x=x.npy", "x is given twice"),
        ("run model.onnx x.npy scale=absent.npy", "'absent.npy' is neither a file"),
        ("run model.onnx absent.npy", "absent.npy: No such file"),
        ("run model.onnx doubles.npy scale=1", "x is float64, expected float32"),
        ("run model.onnx objects.npy scale=1", "objects.npy: cannot be read"),
        ("run model.onnx cut.npy scale=1", "cut.npy: cannot be read"),
        ("run model.onnx text.npz", "text.npz: cannot be read"),
        ("run model.onnx pointer.npz", "pointer.npz is a Git LFS pointer"),
        ("run model.onnx x=pointer.npy scale=1", "pointer.npy is a Git LFS pointer"),
        ("inspect pointer.onnx", "pointer.onnx: it is a Git LFS pointer"),
        ("run model.onnx x.npy scale=1 --threads 0", "at least 1"),
        ("run model.onnx x.npy scale=1 -o out.csv", "expected .npy or .npz"),
        ("run model.onnx x.npy scale=1 -o out.npy", "holds one array"),
        ("run model.onnx x.npy scale=1 -o absent/out.npz", "no folder absent"),
        ("run model.onnx x.npy scale=1 -o folder.npz", "not a regular file"),
        ("run model.onnx x.npy scale=1 -o loop.npz", "not a regular file"),
        ("run model.onnx x.npy scale=1 -o to_pipe.npz", "not a regular file"),
    ],
)
def test_a_refusal_is_one_line_that_names_the_cause(command, folder, line, cause):
    np.save("doubles.npy", X.astype(float))
    np.save("objects.npy", np.array([{}]))
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-9])
    save_model("nul.onnx", [helper.make_node("Relu", ["x"], ["y\0z"])], dict(x=("N",)), ["y\0z"])
    Path("text.npz").write_text("1,2,3\n")
    for suffix in ("npy", "npz", "onnx"):
        Path(f"pointer.{suffix}").write_text(POINTER)
    Path("folder.npz").mkdir()
    Path("loop.npz").symlink_to("loop.npz")
    os.mkfifo("pipe")
    Path("to_pipe.npz").symlink_to("pipe")
    before = set(folder.iterdir())
    status, out, err = command(*line.split())
    assert status != 0 and not out and len(err.splitlines()) == 1 and cause in err
    assert set(folder.iterdir()) == before


@pytest.mark.parametrize(("failure", "status"), [(OSError(28, "No space left on device"), 1), (KeyboardInterrupt, 130)])
def test_a_failed_write_leaves_the_older_file(command, folder, monkeypatch, failure, status):
    def fail_midway(file, array):
        file.write(b"half")
        raise failure

    Path("out.npz").write_text("older")
    before = set(folder.iterdir())
    monkeypatch.setattr("nd.cli.files.write_array", fail_midway)
    assert command("run", "model.onnx", "x.npy", "scale=1", "-o", "out.npz").status == status
    assert Path("out.npz").read_text() == "older" and set(folder.iterdir()) == before


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444], ids=oct)
def test_a_replaced_file_keeps_its_mode_and_owner(command, mode):
    path = Path("out.npz")
    path.write_text("older")
    path.chmod(mode)
    os.utime(path, (0, 0))
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    older = path.stat()
    assert command("run", "model.onnx", "x.npy", "scale=2.5", "-o", "out.npz").status == 0
    assert_saved(path)
    newer = path.stat()
    assert (newer.st_mode, newer.st_uid, newer.st_gid) == (older.st_mode, older.st_uid, older.st_gid)
    assert newer.st_mtime >= Path("x.npy").stat().st_mtime


@pytest.mark.parametrize("exists", [True, False])
def test_a_link_stays_and_its_target_is_written(command, exists):
    Path("store").mkdir()
    Path("store/latest").symlink_to("blob")
    Path("out.npz").symlink_to("store/latest")
    if exists:
        Path("store/blob").write_text("older")
    assert command("run", "model.onnx", "x.npy", "scale=2.5", "-o", "out.npz").status == 0
    assert_saved("store/blob")
    assert [os.readlink("out.npz"), os.readlink("store/latest")] == ["store/latest", "blob"]


def in_a_process(line, stdout=subprocess.PIPE, **variables):
    arguments = [sys.executable, "-m", "nd", *line.split()]
    return subprocess.run(arguments, stdout=stdout, stderr=subprocess.PIPE, env=os.environ | variables)


def test_python_m_nd_passes_the_status_on():
    done = in_a_process("describe nothing")
    assert done.returncode == 1 and done.stderr.startswith(b"nd: no op is named 'nothing'")


@pytest.mark.parametrize(
    ("line", "encoding", "shown"),
    [
        ("describe lstmLayer", "cp1252", rb"h\u2080 @ Wr"),
        ("run relu.onnx x=[1,2,3,4,5] --profile --platform generic", "ascii", rb"4. \u2026"),
    ],
)
def test_what_an_encoding_lacks_is_escaped(line, encoding, shown):
    done = in_a_process(line, PYTHONIOENCODING=encoding)
    assert (done.returncode, done.stderr) == (0, b"") and shown in done.stdout


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("line", ["ops", "ops lstmBlock --json", "run --help"])
def test_a_full_disk_on_standard_output_is_one_line(line, unbuffered):
    with open("/dev/full", "wb") as full:
        done = in_a_process(line, full, PYTHONUNBUFFERED=unbuffered)
    assert (done.returncode, done.stderr) == (1, b"nd: standard output cannot be written: No space left on device\n")


def test_convert_writes_a_file_that_runs_alike(command):
    status, out, _ = command("convert", "model.onnx", "copy.nd", "--json")
    assert (status, json.loads(out)) == (0, {"file": "copy.nd", "bytes": os.path.getsize("copy.nd")})
    feeds = {"x": X, "scale": SCALE}
    expected = onnxruntime.InferenceSession("model.onnx").run(["y"], feeds)[0]
    np.testing.assert_allclose(nd.load("copy.nd").run(feeds)["y"], expected, atol=1e-5)


def test_convert_refuses_a_destination_before_it_reads(command):
    assert command("convert", "absent.onnx", "m.pt") == (
        1,
        "",
        "nd: m.pt: the suffix is '.pt', expected .nd or .onnx\n",
    )


def test_a_run_at_reduced_precision_shows_its_errors(command):
    arguments = "run", "model.onnx", "x=x.npy", "scale=2.5", "--json"
    full, reduced = (
        json.loads(command(*arguments, *more).out) for more in ((), ("--weight-precision=int8", "--errors"))
    )
    largest = abs(np.subtract(full["values"]["y"], reduced["values"]["y"])).max()
    assert largest > 0 and reduced["errors"]["y"]["largest"] == pytest.approx(largest)
    assert "largest error" in command(*arguments[:-1], "--weight-precision=float16", "--errors").out


def test_warmup_of_a_model_names_its_kernels(command):
    kernels = json.loads(command("warmup", "model.onnx", "--weight-precision", "int8", "--json").out)["kernels"]
    assert {"product-int8-float32", "run_worker-float32"} <= set(kernels)
    assert command("warmup", "--shape", "x=1,2,4") == (
        1,
        "",
        "nd: --shape, --time and --weight-precision need a MODEL\n",
    )


@pytest.mark.parametrize(("steps", "options"), [("T", []), (9, ["--time", "x=-1"])])
def test_warmup_prepares_a_stream(command, monkeypatch, steps, options):
    W, prepared = random.standard_normal((3, 2, 4), np.float32), []
    nd.trace(lambda x: nd.ops.Conv(x, W, pads=(3, 0)), nd.Spec("float32", ("B", 2, steps))).save("causal.nd")
    monkeypatch.setattr(nd.graph.Stream, "prepare", lambda stream, _: prepared.append(repr(stream)))
    assert command("warmup", "causal.nd", *options).status == 0
    assert prepared == ["Stream(time on axis 2 of x; rows=None)"]
    assert "expected an input's name and its axis" in command("warmup", "causal.nd", "--time", "x").err
