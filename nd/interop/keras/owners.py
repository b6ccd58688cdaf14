"""Which layer owns each weight in a .h5 file, where an outermost layer has one list for all the weights within it.

The order of that list depends on what was frozen, which the configuration tells only in part. So the stored names
decide: `bidirectional/forward_lstm/lstm_cell/kernel:0` is some scopes and then the weight's own name. Which scopes are
there depends on where the layer was built, and they keep the names that the layers had then.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import attrs

from .description import Layer
from .kinds import Version, check_count, weight_names

_NEVER_TRAINED = re.compile("moving_|renorm_|mean|variance|count")


@attrs.define(eq=False)
class _Owner:
    """A layer with weights. One that is shared is in the configuration several times, and in the list once."""

    layers: list[Layer]
    identity: str
    names: set[str]
    """The scopes that stand for it."""
    context: set[str]
    """Those, and the scopes of all that encloses it."""


class _Slot(NamedTuple):
    owner: _Owner
    weight: str


def assign(outermost: Layer, paths: Sequence[str], version: Version) -> Iterator[tuple[Layer, str, str]]:
    """For each weight within a layer: its owner, its name, and which of the stored paths is its own."""
    owners = list(_owners(outermost, outermost.identity, {*outermost.name.split("/")}, set()))
    slots = _slots(outermost, owners, version)
    if len(slots) > len(paths):
        slots = _slots(outermost, _merge_shared(owners), version)
    check_count(outermost, len(paths), len(slots))
    if Counter(map(_weight_name, paths)) == Counter(_weight_name(slot.weight) for slot in slots):
        contests = [
            (
                [slot for slot in slots if _weight_name(slot.weight) == name],
                [path for path in paths if _weight_name(path) == name],
            )
            for name in dict.fromkeys(map(_weight_name, paths))
        ]
    else:  # some backends give a weight no name but `param_0`
        contests = [(slots, list(paths))]
    for rivals, stored in contests:
        named = _by_name(rivals, stored)
        rest = (path for path in stored if path not in named.values())
        for slot in rivals:
            path = named.get(slot) or next(rest)
            yield from ((layer, slot.weight, path) for layer in slot.owner.layers)


def _owners(layer: Layer, identity: str, names: set[str], context: set[str]) -> Iterator[_Owner]:
    context = context | names
    if weight_names(layer):
        yield _Owner([layer], identity, names, context)
    for at, inner in enumerate(layer.inner):
        if layer.kind == "Bidirectional":  # it holds copies, named without their side in Keras 2 and with it in 3
            side = ("forward_", "backward_")[at]
            own = {side + inner.name, side + inner.name.removeprefix(side)}
            yield from _owners(inner, side + identity, own, context)
        elif layer.kind in ("RNN", "StackedRNNCells", "MultiHeadAttention"):  # its parts are its own
            yield from _owners(inner, identity + inner.identity, {inner.name}, context)
        else:  # what a TimeDistributed wraps has no scope of its own in Keras 2
            own = {*inner.name.split("/"), *(names if layer.kind == "TimeDistributed" else ())}
            yield from _owners(inner, inner.identity, own, context)


def _merge_shared(owners: list[_Owner]) -> list[_Owner]:
    merged: dict[str, _Owner] = {}
    for owner in owners:
        if (first := merged.setdefault(owner.identity, owner)) is not owner:
            first.layers += owner.layers
            first.names, first.context = first.names | owner.names, first.context | owner.context
    return list(merged.values())


def _slots(outermost: Layer, owners: list[_Owner], version: Version) -> list[_Slot]:
    """In the order in which Keras itself would read them, which serves where a name fits no layer."""
    owner_of = {layer: owner for owner in owners for layer in owner.layers}

    def split(layer: Layer) -> tuple[list[_Slot], list[_Slot]]:
        trainable: list[_Slot] = []
        fixed: list[_Slot] = []
        for name in weight_names(layer):
            (fixed if _NEVER_TRAINED.match(name) else trainable).append(_Slot(owner_of[layer], name))
        for more_trainable, more_fixed in map(split, layer.inner):
            trainable += more_trainable
            fixed += more_fixed
        # In Keras 3 the flag of an enclosing layer counts only on the outermost.
        is_frozen = not layer.options.get("trainable", True) and (version < (3,) or not layer.inner)
        return ([], trainable + fixed) if is_frozen else (trainable, fixed)

    if version >= (3,) and not outermost.options.get("trainable", True):
        return [_Slot(owner, name) for owner in owners for name in weight_names(owner.layers[0])]
    trainable, fixed = split(outermost)
    return list(dict.fromkeys(trainable + fixed))


def _by_name(slots: list[_Slot], paths: list[str]) -> dict[_Slot, str]:
    """The path of each slot, as far as the scopes tell."""
    as_stored = {path: _scopes(path) for path in paths}
    # A layer that is built again in one TensorFlow graph gets a number after its first scope.
    unnumbered = {path: _scopes(re.sub(r"^([^/]*)_\d+/", r"\1/", path)) for path in paths}
    exact, rebuilt = _match(slots, as_stored), _match(slots, unnumbered)

    def explained(pairs: Mapping[_Slot, str], scopes: Mapping[str, list[str]]) -> int:
        return sum(scope in slot.owner.context for slot, path in pairs.items() for scope in scopes[path])

    if len(rebuilt) == len(slots) and explained(rebuilt, unnumbered) > explained(exact, as_stored):
        return rebuilt
    # With a `dense_2` left over the numbers may have shifted, and `dense_1` need not be the layer of that name.
    shifted = {_stem(scope) for path in set(paths).difference(exact.values()) for scope in _scopes(path)}
    return {slot: path for slot, path in exact.items() if shifted.isdisjoint(map(_stem, slot.owner.names))}


def _match(slots: list[_Slot], scopes: Mapping[str, list[str]]) -> dict[_Slot, str]:
    """Pair each path with the one slot that fits it best, inner scopes first. That may settle a tie for another."""
    claims: dict[_Slot, list[str]] = defaultdict(list)
    for path, own in scopes.items():
        named = (slot for slot in slots if not slot.owner.names.isdisjoint(own))
        fits = {slot: [scope in slot.owner.context for scope in reversed(own)] for slot in named}
        most = max(fits.values(), default=None)
        if len(best := [slot for slot, fit in fits.items() if fit == most]) == 1:
            claims[best[0]].append(path)
    pairs = {slot: paths[0] for slot, paths in claims.items() if len(paths) == 1}
    if not pairs:
        return {}
    taken = set(pairs.values())
    left = {path: own for path, own in scopes.items() if path not in taken}
    return pairs | _match([slot for slot in slots if slot not in pairs], left)


def _scopes(path: str) -> list[str]:
    return path.split("/")[:-1]


def _weight_name(path: str) -> str:
    """Keras 3 calls the depthwise_kernel of a DepthwiseConv just kernel."""
    return _stem(path.rpartition("/")[2].partition(":")[0]).removeprefix("depthwise_")


def _stem(name: str) -> str:
    return re.sub(r"(_\d+)+$", "", name)
