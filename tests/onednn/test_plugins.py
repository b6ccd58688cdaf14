"""Ops and platforms from other packages. Entry points are read once, so each test has a process of its own."""

import shutil
import subprocess
import sys

import pytest

from tests.onednn.support import ROOT, run_python


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """A folder with the example package installed."""
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(ROOT / "examples" / "plugin", folder / "source")
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--target", folder / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    return folder / "site"


@pytest.fixture
def broken(tmp_path):
    """A folder with a package whose op module and platform module both fail on import."""
    (tmp_path / "nd_broken.py").write_text("raise ImportError('libbroken.so is missing')")
    info = tmp_path / "nd_broken-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: nd-broken\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[nd.ops]\nbroken = nd_broken\n[nd.platforms]\nbroken = nd_broken\n")
    return tmp_path


def test_the_example_adds_an_op_and_a_platform_that_pass_check_op(example):
    printed = run_python(
        """
        import numpy as np, nd, nd.testing
        x = np.array([[8.0], [0.0], [4.0]])
        for platform in ("generic", "scan"):
            print(nd.ops.movingAverage(x, decay=0.5, platform=platform).y.ravel())
        answer = nd.explain("movingAverage", [x])
        print(answer.chosen, answer.accepted)
        print(nd.explain("movingAverage", [x.astype("float16")]).declined["scan"])
        nd.testing.check_op("movingAverage")
        """,
        example,
    )
    assert printed.splitlines() == [
        "[4. 2. 3.]",
        "[4. 2. 3.]",
        "generic ('generic', 'scan')",
        "its sums would round too often in float16",
    ]


def test_a_broken_plugin_is_reported_and_harms_nothing_else(example, broken):
    printed = run_python(
        """
        import numpy as np, nd
        x = np.ones((1, 1))
        assert {"movingAverage", "lstmLayer"} <= set(nd.registry)
        assert nd.ops.movingAverage(x, decay=0.5, platform="scan").y == 0.5
        print(nd.explain("movingAverage", [x]).declined["broken"])
        for op, platform in [("movingAverage", "broken"), ("itsOp", None)]:
            try:
                nd.execute(op, [x], platform=platform)
            except nd.Error as error:
                print(error)
        """,
        broken,
        example,
    )
    assert printed.count("nd_broken failed to load: ImportError: libbroken.so is missing") == 3
