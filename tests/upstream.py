"""The test figures of libnd4j and TensorFlow, which lie beside the repository in ../shared/cases."""

import json
from pathlib import Path

import numpy as np
import pytest

import nd

SHARED = Path(__file__).resolve().parents[2] / "shared"


def cases(*ops, file="libnd4j.json"):
    """Parameters for a test: the cases of these ops, or of all. Without the file, one that skips."""
    if not (path := SHARED / "cases" / file).exists():
        return [pytest.param(None, marks=pytest.mark.skip(reason=f"../shared/cases/{file} is absent"))]
    return [pytest.param(case, id=case["id"]) for case in json.loads(path.read_text()) if case["op"] in ops or not ops]


def array(entry):
    return np.array(entry["data"], entry["dtype"]).reshape(entry["shape"])


def call(function, case, **keywords):
    """Hand a case to `nd.execute`, `nd.explain` or `nd.infer`."""
    lists = {name: case[name] for name in ("iargs", "targs", "bargs")}
    return function(case["op"], [array(entry) for entry in case["inputs"]], **lists, **keywords)


def check(case, platform):
    for got, entry in zip(call(nd.execute, case, platform=platform), case["outputs"], strict=True):
        if entry is not None:
            assert got.shape == tuple(entry["shape"])
            np.testing.assert_allclose(got, array(entry), atol=case["atol"], rtol=case["rtol"])
