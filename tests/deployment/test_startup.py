"""What a new process loads. `python -m benchmarks startup` times it."""

import pytest

from tests.numba.children import run

LATE = {"llvmlite", "rich", "onnx", "torch", "h5py", "nd.graph", "nd.platforms", "nd.quantization", "nd.testing"}


@pytest.mark.parametrize(
    ("op", "shapes", "other_family"),
    [
        ("lstmLayer", [("T", "B", 8), (8, 20), (5, 20)], "nd.ops.tensor"),
        ("Conv", [("B", 3, "T"), (4, 3, 5)], "nd.ops.recurrent"),
    ],
)
def test_an_inference_loads_only_its_own_family(op, shapes, other_family):
    code = f"import nd, sys; nd.infer({op!r}, [nd.Spec('float32', shape) for shape in {shapes}]); print(*sys.modules)"
    assert not {*LATE, other_family}.intersection(run(code).split())


def test_names_that_load_late_are_listed_and_work():
    code = """
        import nd
        assert set(nd.__all__) <= set(dir(nd)) and not hasattr(nd, "unheard_of")
        print(nd.quantization.__name__, nd.graph.Model is nd.Model, nd.load.__name__, nd.trace.__name__)
        from nd import *
    """
    assert run(code) == "nd.quantization True load trace\n"
