"""What every later release must keep, so that the files of this one open."""

import attrs
import numpy as np
import pytest

import nd
from nd.graph.interface import Interface
from nd.graph.structure import Graph, Node
from tests.numba.children import run
from tests.saving.samples import SAMPLES
from tools import vocabulary
from tools.generate import ROOT, built_in_ops


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_files_of_every_version_give_their_outputs(sample):
    outputs, expected = nd.load(sample.file).run(sample.stored("in")), sample.stored("out")
    assert list(outputs) == list(expected)
    for name, array in expected.items():
        np.testing.assert_allclose(outputs[name], array, rtol=1e-5, atol=1e-5, strict=True, err_msg=name)


def test_the_first_file_keeps_its_interface():
    model, inputs = nd.load(SAMPLES[0].file), SAMPLES[0].stored("in")
    assert model.metadata == {"language": "ελληνικά"}
    assert model.inputs["x"] == nd.Spec("float32", ("T", "B", 3))
    negated = model.run(inputs | {"negates": True})["last"]
    np.testing.assert_array_equal(model.run(inputs | {"gain": -1.0})["last"], negated)


def test_a_file_opens_and_runs_with_no_other_library():
    code = f"""
        import sys
        sys.modules.update(dict.fromkeys(["onnx", "google", "h5py", "torch", "keras", "safetensors", "ml_dtypes"]))
        import numpy, nd
        model, arrays = nd.load({str(SAMPLES[0].file)!r}), numpy.load({str(SAMPLES[0].file.with_suffix(".npz"))!r})
        print(model.run({{name: arrays["in." + name] for name in model.inputs}})["y"].shape)
    """
    assert run(code) == "(6, 2, 4, 2)\n"


def test_ops_keep_the_names_positions_and_defaults_that_files_hold():
    current = vocabulary.current(built_in_ops())
    recorded = vocabulary.recorded((ROOT / vocabulary.RECORD).read_text("utf-8"))
    lost = [f"{name} {fact}" for name, facts in recorded.items() for fact in facts if fact not in current.get(name, ())]
    assert not lost, f"saved files depend on these; see the top of {vocabulary.RECORD}"


def test_the_format_has_a_place_for_all_that_a_model_holds():
    """A new field must be saved or derived, and then listed here."""
    assert {kind.__name__: list(attrs.fields_dict(kind)) for kind in (Graph, Node, Interface)} == {
        "Graph": ["inputs", "nodes", "outputs"],
        "Node": ["name", "op", "inputs", "outputs", "platform", "subgraphs", "call"],
        "Interface": ["metadata", "defaults", "has_sequences", "enforces_axis_names"],
    }
