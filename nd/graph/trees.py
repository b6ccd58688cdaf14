"""Arrays nested in tuples, lists and dicts, as a flat list and a description of the nesting."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from numpy import ndarray

from nd._core.results import SingleResult
from nd._core.traced import Traced
from nd.errors import ArgumentError

Tree: TypeAlias = Any
"""`LEAF`, None, or a container's type with the trees of its items, and with its keys if it is a dict. It hashes."""

LEAF = ...

_ARRAYS = (ndarray, Traced)


def flatten(given: Any, leaves: list[Any]) -> Tree:
    """The tree of `given`, whose leaves are added to the list."""
    if isinstance(given, _ARRAYS):
        leaves.append(given)
        return LEAF
    if isinstance(given, (tuple, list)):
        if isinstance(given, SingleResult):
            return flatten(given[0], leaves)
        for each in given:
            if not isinstance(each, _ARRAYS):
                return type(given), tuple([flatten(each, leaves) for each in given])
        leaves += given
        return type(given), (LEAF,) * len(given)
    if given is None:
        return None
    if isinstance(given, Mapping):
        return dict, tuple([flatten(each, leaves) for each in given.values()]), tuple(given)
    leaves.append(given)
    return LEAF


def rebuild(tree: Tree, leaves: Iterator[Any]) -> Any:
    if tree is LEAF:
        return next(leaves)
    if tree is None:
        return None
    kind, items = tree[0], []
    for each in tree[1]:
        items.append(next(leaves) if each is LEAF else rebuild(each, leaves))
    if kind is dict:
        return dict(zip(tree[2], items, strict=True))
    return items if kind is list else tuple.__new__(kind, items)


def flatten_like(tree: Tree, given: Any, name: str) -> list[Any]:
    """The leaves of `given` in the order of a tree. A list passes for a tuple, and keys may come in any order."""
    leaves: list[Any] = []
    found = flatten(given, leaves)
    if found == tree:
        return leaves
    if (
        isinstance(tree, tuple)
        and isinstance(found, tuple)
        and (len(tree), len(tree[1])) == (len(found), len(found[1]))
    ):
        keys = _keys(tree)
        if set(keys) == set(_keys(found)):
            parts = [
                flatten_like(each, given[key], f"{name}[{key!r}]") for key, each in zip(keys, tree[1], strict=True)
            ]
            return [leaf for part in parts for leaf in part]
    raise ArgumentError(
        f"scan: the step returns {name} as {_describe(found)}, expected {_describe(tree)} as it was given"
    )


def paths(tree: Tree, name: str) -> list[str]:
    """How a user writes each leaf, such as `state[0]` or `xs['mask']`."""
    if not isinstance(tree, tuple):
        return [] if tree is None else [name]
    return [path for key, each in zip(_keys(tree), tree[1], strict=True) for path in paths(each, f"{name}[{key!r}]")]


def _keys(tree: Tree) -> tuple[Any, ...]:
    return tree[2] if tree[0] is dict else tuple(range(len(tree[1])))


def _describe(tree: Tree) -> str:
    if not isinstance(tree, tuple):
        return "None" if tree is None else "one array"
    return f"a dict with the keys {list(tree[2])}" if tree[0] is dict else f"a {tree[0].__name__} of {len(tree[1])}"
