"""Installing as a user does: into new environments outside the checkout, with no extras."""

import json
import os
import shutil
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

import pytest

from tests.numba.children import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="knows the layout of an environment on Linux")

# One unit with all input weights 1. The figures are torch's.
PROGRAM = """
import numpy as np, nd, ops
Wx, Wr = np.ones((1, 4), "float32"), np.zeros((1, 4), "float32")
model = nd.trace(lambda x: nd.ops.lstmLayer(x, Wx, Wr).h, nd.Spec("float32", ("T", 1, 1)))
x = np.float32([[[1]], [[2]]])
assert np.allclose(model(x)[0].ravel(), [0.369606, 0.767664], atol=1e-5)
print(ops.OWNER, nd.explain("lstmLayer", [x, Wx, Wr]).chosen, nd.__file__)
"""

TYPED_PROGRAM = """\
import numpy as np
import nd

x = np.zeros((5, 3, 4))
nd.ops.lstmLayer(x, nd.constant(x), x, b=x, direction="concat", cell_clip=1).h
nd.ops.Concat(x, x, axis=0)
nd.ops.myOwnOp(x)
nd.testing.check_op("lstmLayer").valid + 1
nd.ops.lstmLayer(x, x, x, direction="sideways")
nd.ops.lstmLayer(x, x, x, cellclip=1.0)
nd.ops.lstmLayer(x)
nd.load(3)
"""


def call(*command, cwd=None, status=0):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_"))}
    child = subprocess.run(command, cwd=cwd, env=inherited, capture_output=True, text=True, timeout=600)
    assert child.returncode == status, child.stdout[-2000:] + child.stderr[-2000:]
    return child.stdout + (child.stderr if status else "")


def install(environment, *arguments):
    venv.create(environment, symlinks=True)
    call(sys.executable, "-m", "pip", "--python", environment / "bin/python", "install", "--no-compile", *arguments)
    return environment


def site_packages(environment):
    (folder,) = environment.glob("lib/*/site-packages")
    return folder


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=ROOT)
    constraints = folder / "constraints.txt"
    constraints.write_text("\n".join(f"{name}=={metadata.version(name)}" for name in ("numpy", "llvmlite")))
    return install(folder / "env", *folder.glob("*.whl"), "--constraint", constraints)


@pytest.fixture(scope="module")
def from_git(tmp_path_factory, from_wheel):
    """From a new repository of the working tree, so that changes count before they are committed."""
    folder = tmp_path_factory.mktemp("git")
    source = folder / "source"
    for name in ("nd", "ops", "shapes", "platforms"):
        shutil.copytree(ROOT / name, source / name, symlinks=True)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*author, "commit", "--message=Snapshot"]):
        call("git", *command, cwd=source)
    environment = install(folder / "env", "--no-deps", f"git+{source.as_uri()}")
    (site_packages(environment) / "dependencies.pth").write_text(str(site_packages(from_wheel)))
    return environment


@pytest.fixture(params=["from_wheel", "from_git"])
def environment(request):
    return request.getfixturevalue(request.param)


def test_it_adds_one_top_level_name(environment):
    (installed,) = metadata.distributions(name="ndops", path=[str(site_packages(environment))])
    added = {path.parts[0] for path in installed.files}
    assert added == {"nd", f"ndops-{installed.version}.dist-info", ".."}
    assert [path.name for path in installed.files if path.parts[0] == ".."] == ["nd"]  # the script


def test_a_model_runs_beside_the_users_own_modules(environment, tmp_path):
    for name in ("ops", "shapes", "platforms"):
        (tmp_path / f"{name}.py").write_text("OWNER = 'user'")
    (tmp_path / "program.py").write_text(PROGRAM)
    owner, platform, origin = call(environment / "bin/python", "program.py", cwd=tmp_path).strip().split(maxsplit=2)
    assert (owner, platform) == ("user", "numba")
    assert Path(origin).is_relative_to(environment)


def test_the_script_works(environment, tmp_path):
    listed = json.loads(call(environment / "bin/nd", "ops", "lstm", "--json", cwd=tmp_path))
    assert "lstmLayer" in [op["name"] for op in listed]


@pytest.mark.parametrize(
    ("use", "package"),
    [
        ("nd.load('model.onnx')", "onnx"),
        ("nd.load('model.keras')", "h5py"),
        ("nd.interop.torch.LSTM", "torch"),
        ("nd.interop.weights.from_state_dict('model.safetensors')", "safetensors"),
        ("nd.ops.Cast(W, to='bfloat16')", "ml_dtypes"),
        ("nd.ops.lstmLayer(W[None, :, :1], W, W, platform='onednn')", "onednn-cpu-gomp"),
    ],
)
def test_a_missing_extra_is_named(from_wheel, tmp_path, use, package):
    for suffix in ("onnx", "keras", "safetensors"):
        (tmp_path / f"model.{suffix}").touch()
    program = f"import nd, numpy\nW = numpy.ones((1, 4), 'f4')\ntry: {use}\nexcept nd.Error as error: print(error)"
    assert f"pip install {package}" in call(from_wheel / "bin/python", "-c", program, cwd=tmp_path)


def test_mypy_sees_the_signatures_of_the_ops(from_wheel, tmp_path):
    (tmp_path / "program.py").write_text(TYPED_PROGRAM)
    command = (sys.executable, "-m", "mypy", "--python-executable", from_wheel / "bin/python", "program.py")
    errors = [line for line in call(*command, cwd=tmp_path, status=1).splitlines() if ": error:" in line]
    assert [line.split(":")[1] for line in errors] == ["9", "10", "11", "12"], errors
    assert 'did you mean "cell_clip"' in errors[1]
