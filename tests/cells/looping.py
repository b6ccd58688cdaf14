"""A step looped in Python, as what nd.scan should give."""

import numpy as np


def tree_map(function, first, *others):
    if isinstance(first, dict):
        return {key: tree_map(function, first[key], *(each[key] for each in others)) for key in first}
    if isinstance(first, tuple | list):
        return [tree_map(function, *items) for items in zip(first, *others, strict=True)]
    return None if first is None else function(first, *others)


def looped(step, state, xs, lengths=None, reverse=False):
    sizes, ys = [], {}
    tree_map(lambda x: sizes.append(len(x)), xs)
    for t in range(sizes[0])[:: -1 if reverse else 1]:
        new, y = step(state, tree_map(lambda x, t=t: x[t], xs))
        if lengths is not None:

            def live(value, otherwise=False, t=t):
                return np.where((t < np.asarray(lengths)).reshape(-1, *[1] * (value.ndim - 1)), value, otherwise)

            new, y = tree_map(live, new, state), tree_map(live, y)
        state, ys[t] = new, y
    return state, tree_map(lambda *each: np.stack(each), *(ys[t] for t in sorted(ys)))


def assert_close(found, expected, tolerance=2e-5):
    def compare(theirs, ours):
        np.testing.assert_allclose(np.asarray(ours), np.asarray(theirs), tolerance, tolerance, strict=True)

    tree_map(compare, expected, found)
    tree_map(lambda *_: None, found, expected)  # which finds what is there in place of a None
