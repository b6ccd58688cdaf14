"""Whole ops on an emulated Arm CPU, with their memory ending at guard pages.

Compiling under emulation takes up to a minute for each kernel, so these share as few as they can.
"""

import os

import numpy as np
import pytest
from llvmlite import binding as llvm

import nd
from nd.ops.recurrent.precision import INT16_LENGTH
from nd.platforms.numba.language import TARGET, Backoff, compiler
from nd.platforms.numba.runtime import threads
from tests.numba import size_sweep, test_accuracy
from tests.numba.size_sweep import check
from tests.numba.test_instructions import FLOAT32, add_dots, multiply_flushing

pytestmark = pytest.mark.skipif(not TARGET.is_arm or "QEMU_CPU" not in os.environ, reason="runs under `make arm`")

rng = np.random.default_rng(0)

# Rows, depth and columns, for every height of a tile and every remainder of a vector.
SIZES = [(1, 70, 37), (2, 5, 3), (3, 18, 26), (4, 7, 16), (5, 32, 1), (6, 3, 19), (23, 41, 70)]


@pytest.fixture(scope="module", autouse=True)
def guard_pages():
    size_sweep.guard_allocations()


def floats(*shape):
    return (rng.normal(size=shape) / 4).astype(np.float32)


def clear_of_ties(rows, depth):
    """Rows whose int16 codes are the same in the kernel's float32 as in the reference's float64."""
    drawn = floats(50 * rows, depth)
    codes = drawn / np.linalg.norm(drawn.astype(np.float64), axis=1, keepdims=True) * INT16_LENGTH
    return drawn[np.flatnonzero((abs(codes % 1 - 0.5) > 0.01).all(1))[range(rows)]]


def lstm(T, B, I, H):
    return [floats(T, B, I), floats(I, 4 * H), floats(H, 4 * H), floats(4 * H)]


def spin() -> None:
    Backoff().wait()


def assembly(kernel):
    """The instructions, each as a list of its name and its operands."""
    text = TARGET.machine().emit_assembly(llvm.parse_assembly(compiler.emit_module(kernel, FLOAT32, {})))
    return [line.lower().replace(",", " ").split() for line in text.splitlines() if line.strip()]


def test_arm_gets_its_own_instructions():
    has_dot_products = {"neoverse-n1": True, "cortex-a53": False}[os.environ["QEMU_CPU"]]
    assert any(line[0] == "sdot" for line in assembly(add_dots)) == has_dot_products
    assert sum(line[:2] == ["msr", "fpcr"] for line in assembly(multiply_flushing)) == 2
    assert ["isb"] in assembly(spin)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(("rows", "depth", "columns"), SIZES)
def test_an_integer_product_is_exact(rows, depth, columns, dtype):
    a, b = (rng.integers(-99, 355, shape).clip(0, 255).astype(np.uint8) for shape in [(rows, depth), (depth, columns)])
    found = nd.ops.MatMulInteger(size_sweep.at_guard(a), b.view(dtype), np.uint8(3), platform="numba").Y
    np.testing.assert_array_equal(found, (a.astype(int) - 3) @ b.view(dtype).astype(int))


@pytest.mark.parametrize("precision", ["int8", "int16"])
def test_low_precision_weights(precision):
    for rows, depth, columns in SIZES:
        inputs = [clear_of_ties(rows, depth), floats(depth, columns)]
        check("LowPrecisionMatMul", inputs, dict(weight_precision=precision), 1e-6, gradients=False)


@pytest.mark.parametrize(("B", "I", "H"), SIZES[1:])
def test_an_lstm_and_its_gradients(B, I, H):
    check("lstmLayer", lstm(9, B, I, H), {}, 1e-4)


def test_a_convolution_and_its_gradients():
    for B, I, H in SIZES[1:6]:
        check("Conv", [floats(B, 3, 4, I).transpose(0, 3, 1, 2), floats(H, I, 2, 3)], dict(pads=(1, 1, 0, 2)), 1e-4)


def test_softmax_in_float64():
    for width in range(1, 12):
        check("Softmax", [rng.normal(size=(3, width))], {}, 1e-14, gradients=False)


def test_float16_subnormals_survive_the_flushing_of_denormals():
    test_accuracy.check_half_precision(np.float16)


def test_two_threads_keep_the_bits_and_flush_a_denormal_state(monkeypatch):
    monkeypatch.setattr(threads, "MIN_WORK_PER_THREAD", 1)
    monkeypatch.setattr(threads, "available_cores", lambda: 2)
    inputs, faint, results = lstm(9, 50, 5, 19), np.full((50, 19), 1e-39, np.float32), []
    for count in (1, 2):
        with nd.threads(count), nd.use("numba"):
            results.append(nd.ops.lstmLayer(*inputs).h)
            assert not nd.ops.lstmLayer(*map(np.zeros_like, inputs), cI=faint, forget_bias=20.0).cL.any()
    np.testing.assert_array_equal(*results)
    assert (faint / 2).all()
