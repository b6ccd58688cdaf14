"""Feeding a stream in uneven chunks, and holding what it gives to a whole run."""

import numpy as np


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max(initial=1), strict=True)


def cut(inputs, time, start, end):
    return {n: x.take(range(start, end), time[n]) if n in time else x for n, x in inputs.items()}


def in_chunks(stream, inputs, time, sizes=(1, 1, 3, 0, 1, 7, 2)):
    """What each call gives, for chunks of these sizes in turn and then a flush."""
    name = next(iter(time))
    length, start, calls = inputs[name].shape[time[name]], 0, []
    while start < length:
        end = min(start + sizes[len(calls) % len(sizes)], length)
        calls.append(stream.run(cut(inputs, time, start, end)))
        start = end
    return [*calls, stream.flush()]


def assert_streams(stream, inputs, time, expected, axes, **chunking):
    """`axes` has the axis of time of each output, or None for one whose last value counts."""
    calls = in_chunks(stream, inputs, time, **chunking)
    for name, whole, axis in zip(calls[0], expected, axes, strict=True):
        parts = [call[name] for call in calls]
        assert_close(parts[-1] if axis is None else np.concatenate(parts, axis), whole)
    return calls
