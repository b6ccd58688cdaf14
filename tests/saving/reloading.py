"""Saving a model and loading it again, for the tests of every source of models."""

import io

import numpy as np

import nd
from nd.interop.native.writing import write


def saved(model):
    """The bytes of its .nd file."""
    write(model, file := io.BytesIO())
    return file.getvalue()


def bits(value):
    """Equal only for arrays of one dtype and shape with the same bytes, or for lists or dicts of such."""
    if isinstance(value, dict):
        return list(value), bits(list(value.values()))
    if isinstance(value, list | tuple):
        return list(map(bits, value))
    return value.dtype, value.shape, np.ascontiguousarray(value).tobytes()


def assert_survives_saving(model, *calls):
    """Each call is a dict of inputs. Returns the model that was loaded."""
    loaded = nd.load(saved(model))
    assert (loaded.inputs, loaded.metadata) == (model.inputs, model.metadata)
    for inputs in calls:
        results = []
        for each in (model, loaded):
            with nd.seed(0):
                results.append(bits(each.run(inputs)))
        assert results[0] == results[1], "the outputs differ after saving and loading"
    return loaded
