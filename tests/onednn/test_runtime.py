"""Loading, caches, memory, threads and fork."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import nd
from nd.platforms.onednn import engine, handles, primitives
from nd.platforms.onednn.constants import Arg
from nd.platforms.onednn.library import library
from nd.settings import available_cores
from tests.onednn.support import assert_as_generic, assert_close, layer, needs_library, quantized, run_python

pytestmark = needs_library
needs_two_cores = pytest.mark.skipif(available_cores() < 2, reason="needs two cores")


@pytest.fixture
def executed(monkeypatch):
    """For each primitive that runs: itself, whether it is a reorder, and OpenMP's thread count."""
    seen, execute = [], handles.Primitive.execute

    def spy(primitive, tensors):
        seen.append((primitive, Arg.BIAS not in tensors, library().dll.omp_get_max_threads()))
        execute(primitive, tensors)

    monkeypatch.setattr(handles.Primitive, "execute", spy)
    return seen


def lstm(*inputs):
    return nd.execute("lstmLayer", inputs, platform="onednn")


def test_onednn_reports_its_own_kernel(executed):
    lstm(*layer(I=32, H=64))
    assert executed[-1][0].kernel_name.startswith("brgemm:avx")


def test_without_the_library_all_else_works_and_explain_says_how_to_get_it(tmp_path):
    printed = run_python(
        """
        import nd
        from tests.onednn.support import layer
        print(nd.execute("lstmLayer", layer(), platform="generic").h.shape)
        print(nd.explain("lstmLayer", layer()).declined["onednn"])
        """,
        ND_ONEDNN_LIBRARY=str(tmp_path / "absent.so"),
    )
    assert printed.startswith("(5, 3, 11)\noneDNN cannot be loaded")
    assert "absent.so" in printed
    assert "pip install onednn-cpu-gomp" in printed


def test_the_library_is_loaded_on_first_need_only():
    printed = run_python("""
        import nd
        from tests.onednn.support import layer
        is_loaded = lambda: "libdnnl" in open("/proc/self/maps").read()
        with nd.use("onednn"):
            nd.explain("lstmLayer", layer(), cell_clip=1.0)
            print(is_loaded())
            nd.execute("lstmLayer", layer())
            print(is_loaded())
        """)
    assert printed.split() == ["False", "True"]


def test_constants_are_reordered_once_and_plain_arrays_every_time(executed):
    x, *weights = layer(I=32, H=64)
    constants = [nd.constant(each) for each in weights]
    first = lstm(x, *constants)
    assert sum(is_reorder for _, is_reorder, _ in executed) == 2
    assert_close(lstm(x, *constants), first, 0)
    assert sum(is_reorder for _, is_reorder, _ in executed) == 2
    lstm(x, *weights)
    weights[1] *= -1
    assert_as_generic("lstmLayer", [x, *weights])


@pytest.mark.parametrize("op", ["lstmLayer", "rnnLayer"])
def test_reordered_weights_go_with_their_constant(op, monkeypatch):
    packed, pack = [], engine._packed
    monkeypatch.setattr(engine, "_packed", lambda *a: (packed.append(weakref.ref(made := pack(*a))), made)[1])
    x, *weights = layer(op)
    nd.execute(op, [x, *map(nd.constant, weights)], platform="onednn")
    gc.collect()
    assert [reference() for reference in packed] == [None, None]


def test_one_constant_serves_every_batch_size():
    """int8 weights are laid out for the sizes of the call."""
    weights = {name: nd.constant(quantized()[name]) for name in ("Wx", "Wr")}
    for B in [*range(1, 2 * engine.LAYOUTS_KEPT), 40, 1]:
        assert_as_generic("quantizedLstmLayer", **quantized(B=B) | weights, atol=0.012)


def test_2000_calls_of_changing_shapes_leave_memory_and_handles_level():
    printed = run_python("""
        import gc, nd
        from nd.platforms.onednn.handles import Handle
        from tests.onednn.support import layer, quantized, random

        weights = [nd.constant(each) for each in layer()[1:]]
        for call in range(2000):
            T, B = call % 50 + 1, call // 50 * 7 % 40 + 1
            if call % 10 == 0:
                outputs, backward = nd.vjp("lstmLayer", layer(T=T, B=B), platform="onednn")
                backward(list(outputs))
            elif call % 10 == 1:
                nd.ops.quantizedLstmLayer(**quantized(T, B), platform="onednn")
            else:
                nd.ops.lstmLayer(random(T, B, 7), *weights, platform="onednn")
            if call in (1099, 1999):  # the dispatcher's own cache is full by the first
                gc.collect()
                pages = int(open("/proc/self/statm").read().split()[1])
                print(pages / 256, sum(isinstance(each, Handle) for each in gc.get_objects()))
        """)
    (megabytes, count), (later_megabytes, later_count) = (map(float, line.split()) for line in printed.splitlines())
    assert later_megabytes < megabytes + 8
    assert later_count < count * 1.1


def test_no_more_primitives_live_than_the_cache_holds(executed):
    for T in range(1, primitives.CACHED_PRIMITIVES + 10):
        lstm(*layer(T=T, B=1))
    used = [weakref.ref(primitive) for primitive, is_reorder, _ in executed if not is_reorder]
    executed.clear()
    assert sum(reference() is not None for reference in used) == primitives.CACHED_PRIMITIVES


def test_threads_share_a_primitive_and_a_constant():
    x, *weights = layer(T=20, B=4, I=32, H=48)
    constants, scaled = [nd.constant(each) for each in weights], [x * scale for scale in range(1, 31)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda x: lstm(x, *constants), scaled))
    for x, result in zip(scaled, results, strict=True):
        assert_close(result, lstm(x, *weights), 0)


@needs_two_cores
def test_nd_threads_is_obeyed_and_the_callers_count_restored(executed):
    def run(threads, B, width=256):
        with nd.threads(threads):
            lstm(*layer(T=1, B=B, I=width, H=width))
        primitive, _, count = executed[-1]
        return primitive, count

    with library().threads(5):
        (one, count_of_one), (two, count_of_two), (_, count_of_a_row) = run(1, B=3), run(2, B=3), run(2, B=1)
        assert library().dll.omp_get_max_threads() == 5
    assert (count_of_one, count_of_two, count_of_a_row) == (1, 2, 1)
    assert one is not two
    assert run(2, B=3, width=8)[1] == 1


@needs_two_cores
def test_a_child_forked_after_a_threaded_call_runs_and_so_does_its_parent():
    printed = run_python("""
        import os, signal, nd
        from tests.onednn.support import assert_close, layer

        inputs = layer(T=2, B=32, I=64, H=128)
        with nd.threads(2), nd.use("onednn"):
            before = nd.execute("lstmLayer", inputs)
            child = os.fork()
            signal.alarm(120)
            assert_close(nd.execute("lstmLayer", inputs), before)
            if not child:
                os._exit(0)
        print(os.waitpid(child, 0)[1])
        """)
    assert printed == "0\n"


def test_threads_that_make_the_first_call_together_share_one_engine():
    printed = run_python("""
        import threading
        from concurrent.futures import ThreadPoolExecutor
        from nd.platforms.onednn import library

        together, installed = threading.Barrier(4, timeout=60), library._installed
        library._installed = lambda: (together.wait(), installed())[1]
        print(len(set(ThreadPoolExecutor(4).map(lambda _: library.library().engine.value, range(4)))))
        """)
    assert printed == "1\n"
