"""docs/public-names.md is the one list of public names, and it holds all that was released."""

import importlib
import pkgutil
import re

import pytest

import nd
from nd._core.original_ops import ORIGINAL_OPS
from tests.released import MANUAL, ROOT, needs_history

ROW = re.compile(r"^\| `(nd[\w.]*)` \| (.*) \|$", re.MULTILINE)
PUBLIC = {
    module: re.findall(r"`(\w+)`", names)
    for module, names in ROW.findall((ROOT / "docs/public-names.md").read_text("utf-8"))
}
PATHS = {f"{module}.{name}" for module, names in PUBLIC.items() for name in names}


@pytest.mark.parametrize("path", PUBLIC)
def test_a_module_has_exactly_its_listed_names(path):
    if path == "nd.interop.torch":
        pytest.importorskip("torch")
    module = importlib.import_module(path)
    assert sorted(module.__all__) == sorted(PUBLIC[path])
    assert [name for name in PUBLIC[path] if not hasattr(module, name)] == []


def test_every_loose_module_is_public():
    loose = {f"nd.{path.stem}" for path in (ROOT / "nd").glob("[!_]*.py")}
    assert loose and loose <= set(PUBLIC)


@needs_history
def test_every_dotted_name_in_the_released_manual_is_listed():
    text = "\n".join(MANUAL.values())
    mentioned = set(re.findall(r"\bnd(?:\.[A-Za-z]\w*)+", text))
    for module, names in re.findall(r"^from (nd[\w.]*) import (.*)", text, re.MULTILINE):
        mentioned |= {f"{module}.{name}" for name in names.split(", ")}
    ops = {f"nd.ops.{name}" for name in [*ORIGINAL_OPS, "glu", "rowNorm"]}  # the last two are the manual's own
    packages = {"nd.cli", "nd.platforms"}
    assert mentioned - PATHS - set(PUBLIC) - ops - packages == {"nd.registry.broken_plugins"}
    assert callable(nd.registry.broken_plugins)


@needs_history
def test_every_released_op_remains():
    assert set(re.findall(r"^## (\w+)$", MANUAL["docs/ops.md"], re.MULTILINE)) == ORIGINAL_OPS
    assert [name for name in ORIGINAL_OPS if getattr(nd.ops, name).__name__ != name] == []


def test_the_paths_in_a_pickled_torch_model_remain():
    pytest.importorskip("torch")
    torch_layers = nd.interop.torch
    for name in ("LSTM", "GRU", "RNN"):
        assert pkgutil.resolve_name(f"nd.interop.torch.layers:{name}") is getattr(torch_layers, name)
        assert pkgutil.resolve_name(f"nd.interop.torch.cells:{name}Cell") is getattr(torch_layers, f"{name}Cell")
    assert pkgutil.resolve_name("nd.ndarray:constant") is nd.constant  # the weights of a frozen layer
