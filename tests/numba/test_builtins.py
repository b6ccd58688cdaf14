"""Compiled routines as Python calls them."""

import gc
import sys
import weakref

import numpy as np
import pytest

from nd.platforms.numba.language import TARGET, address_of
from nd.platforms.numba.matmul.packing import pack
from nd.platforms.numba.runtime import loader
from nd.platforms.numba.runtime.loader import compiled


def test_a_routine_refuses_wrong_arguments_before_it_runs_and_keeps_none_of_them():
    run = compiled(pack, np.dtype("float32")).run
    row, panel = np.float32([[1, 2, 3]]), np.zeros(TARGET.vector_bytes // 4, np.float32)
    for rest, error in [((), TypeError), ((0, 0), TypeError), (("0",), TypeError), ((2**70,), OverflowError)]:
        with pytest.raises(error):
            run(row, address_of(panel), *rest)
    assert not panel.any()
    references = sys.getrefcount(row)
    assert run(row, address_of(panel), np.int64(0)) is None
    assert panel[:4].tolist() == [1, 2, 3, 0] and sys.getrefcount(row) == references


def test_the_definition_of_a_builtin_outlives_it(monkeypatch):
    """Python reads it while it destroys the function, so freeing both together can crash at exit."""
    made, define = [], loader._MethodDef

    def watched(*fields):
        made.append(weakref.ref(definition := define(*fields)))
        return definition

    monkeypatch.setattr(loader, "_MethodDef", watched)
    loader._as_builtin("never_called", 1)
    gc.collect()
    assert made[0]() is not None
