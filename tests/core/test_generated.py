"""The op reference and the type stub follow the declarations."""

import subprocess
import sys

from tools.generate import ROOT, generated

SNIPPET = """\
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
"""


def test_generated_files_are_fresh():
    stale = [path for path, text in generated().items() if (ROOT / path).read_text(encoding="utf-8") != text]
    assert not stale, "run `make generate`"


def test_mypy_sees_the_real_signatures():
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "--config-file=", "-c", SNIPPET]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert [line.split(":")[1] for line in report.splitlines() if ": error:" in line] == ["9", "10", "11"], report
