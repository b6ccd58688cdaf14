"""Random layers, and child processes, for the tests of this folder."""

import os
import platform
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import nd

ROOT = Path(__file__).parents[2]
GATES = {"lstmLayer": 4, "gruLayer": 3, "rnnLayer": 1}

# Where the extra installs the library, its absence is a failure and no reason to skip.
needs_library = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="the onednn extra is for Linux on x86-64"
)


def random(*shape, dtype="float32"):
    return np.random.default_rng(shape).normal(0, 0.3, shape).astype(dtype)


def layer(op="lstmLayer", T=5, B=3, I=7, H=11, D=(), dtype="float32"):
    """x, Wx, Wr and b."""
    width = GATES[op] * H
    return [random(*shape, dtype=dtype) for shape in [(T, B, I), (*D, I, width), (*D, H, width), (*D, width)]]


def quantized(T=5, B=3, I=7, H=11, D=(), peak=63):
    """The keywords of a quantizedLstmLayer call."""
    draw = np.random.default_rng(I).integers
    return dict(
        x=draw(0, 256, (T, B, I), np.uint8),
        Wx=draw(-peak - 1, peak + 1, (*D, I, 4 * H), np.int8),
        Wr=draw(-peak - 1, peak + 1, (*D, H, 4 * H), np.int8),
        Wscale=draw(2 * peak, 4 * peak, (*D, 4 * H)).astype("float32"),
        b=random(*D, 4 * H),
        data_scale=90.5,
        data_shift=100,
    )


def assert_close(got, expected, atol=2e-6):
    for first, second in zip(got, expected, strict=True):
        assert first.dtype == second.dtype
        np.testing.assert_allclose(first.astype("float64"), second.astype("float64"), rtol=atol, atol=atol)


def assert_as_generic(op, inputs=(), atol=2e-6, **keywords):
    assert_close(*(nd.execute(op, inputs, platform=name, **keywords) for name in ("onednn", "generic")), atol)


def assert_gradients_as_generic(op, inputs, atol=2e-5, **keywords):
    def results(platform):
        outputs, backward = nd.vjp(op, inputs, platform=platform, **keywords)
        gradients = backward([random(*output.shape, dtype=output.dtype) for output in outputs])
        return [*outputs, *(gradient for gradient in gradients if gradient is not None)]

    assert_close(results("onednn"), results("generic"), atol)


def run_python(source, *paths, **variables):
    """What a new process prints, with `paths` on its import path."""
    variables["PYTHONPATH"] = os.pathsep.join(map(str, (ROOT, *paths)))
    command = [sys.executable, "-c", textwrap.dedent(source)]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
