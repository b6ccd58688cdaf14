"""What a new process loads. `python -m benchmarks startup` times it."""

import gc
import pickle

import numpy as np
import pytest

import nd
from nd._core import declaration
from nd.positional import Has
from tests.numba.children import run

LATE = {"llvmlite", "rich", "onnx", "torch", "h5py", "nd.graph", "nd.platforms", "nd.quantization", "nd.testing"}
LATE |= {"nd.ops.libnd4j"}


@pytest.mark.parametrize(
    ("op", "shapes", "other_family"),
    [
        ("lstmLayer", [("T", "B", 8), (8, 20), (5, 20)], "nd.ops.tensor"),
        ("Conv", [("B", 3, "T"), (4, 3, 5)], "nd.ops.recurrent.recurrence"),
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


def test_a_saved_model_loads_only_what_it_runs(tmp_path):
    W = np.ones((5, 3), np.float32)
    model = nd.trace(lambda x: nd.ops.Relu(nd.ops.MatMul(x, W)), nd.Spec("float32", ("B", 5)))
    model.save(path := tmp_path / "model.nd")
    code = f"import nd, numpy, sys; nd.load({str(path)!r})(numpy.ones((2, 5), 'float32')); print(*sys.modules)"
    unused = ["onnx", "rich", "subprocess", "nd._core.execution", "nd.graph.tracing", "nd.graph.streams"]
    unused += ["nd.ops.tensor.spectra", "nd.platforms.onednn", "nd.platforms.numba.recurrent"]
    unused += ["nd.graph.report", "nd.graph.passes.loops", "nd.ops.cells", "fractions"]
    assert not set(unused).intersection(run(code).split())


def test_each_platform_lists_the_module_of_every_kernel_under_its_ops():
    code = """
        import importlib, pkgutil, sys
        import nd
        from nd import kernels
        from nd._core import plugins

        homes, target = {}, kernels._target

        def noting(op, function):
            frame = sys._getframe()
            while frame.f_code.co_name != "<module>":
                frame = frame.f_back
            homes.setdefault(declared := target(op, function), set()).add(frame.f_globals["__name__"])
            return declared

        kernels._target = noting
        for platform in ("numba", "generic"):
            package = importlib.import_module(f"nd.platforms.{platform}")
            for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
                importlib.import_module(module.name)
        for declared in [*nd.registry.values(), *(each for each in homes if hasattr(each, "name"))]:
            for home in {home for base in declared.__mro__ for home in homes.get(base, ())}:
                sought = None if home.endswith(".training") else declared  # a gradient loads every module
                if home not in plugins.kernel_modules(home.split(".")[2], sought):
                    print(declared.name, "needs", home)
        print(len(homes) > 100)
    """
    assert run(code) == "True\n"


def test_the_built_in_ops_keep_the_rules_that_only_a_users_op_is_checked_for():
    for name, declared in nd.registry.items():
        assert not {"name", *declaration._CALL_KEYWORDS}.intersection(declaration.attribute_fields(declared)), name


def test_the_collector_is_left_as_it_was_found():
    before = gc.get_threshold()
    with pytest.raises(nd.Error):
        nd.load(b"no model")
    assert gc.get_threshold() == before


def test_what_a_program_has_frozen_stays_frozen(tmp_path):
    nd.trace(lambda x: x + 1, nd.Spec("float32", (3,))).save(path := tmp_path / "model.nd")
    code = f"""
        import gc, nd
        gc.freeze()
        before = gc.get_freeze_count()
        nd.load({str(path)!r})
        print(gc.get_freeze_count() > before / 2)
    """
    assert run(code) == "True\n"


def test_a_class_that_is_built_late_is_built_by_unpickling():
    code = f"""
        import pickle
        first, second = (pickle.loads({pickle.dumps(Has("b", True))}) for _ in range(2))
        print(first == second, first)
    """
    assert run(code) == "True Has(input='b', default=True)\n"
