"""The order of a graph's vertices, which decides whose parameters are whose.

`sources` maps each network input, and then each vertex as the file lists them, to the names that it reads.
"""

from collections.abc import Mapping, Sequence

from nd.errors import ArgumentError


def rebuild_order(sources: Mapping[str, Sequence[str]]) -> list[str]:
    """The order that Deeplearning4j finds for a file that stores none: Kahn's algorithm over Java's hash sets."""
    numbers = {name: at for at, name in enumerate(sources)}
    waiting = {name: set(read) for name, read in sources.items()}
    consumers: dict[str, list[str]] = {name: [] for name in sources}
    for name, read in waiting.items():
        for source in read:
            consumers[source].append(name)
    order = [name for name in sources if not waiting[name]]
    for name in order:  # which grows as a queue does
        buckets = _hash_buckets(len(consumers[name]))
        for consumer in sorted(consumers[name], key=lambda each: numbers[each] % buckets):
            waiting[consumer].remove(name)
            if not waiting[consumer]:
                order.append(consumer)
    if stuck := [name for name in sources if waiting[name]]:
        raise ArgumentError(f"the vertex {stuck[0]!r} depends on a cycle")
    return order


def check_order(order: Sequence[str], sources: Mapping[str, Sequence[str]]) -> None:
    if sorted(order) != sorted(sources):
        raise ArgumentError("topologicalOrderStr does not list each input and vertex once")
    places = {name: at for at, name in enumerate(order)}
    for name, read in sources.items():
        if late := [source for source in read if places[source] >= places[name]]:
            raise ArgumentError(f"topologicalOrderStr does not put {late[0]!r} before {name!r}, which reads it")


def _hash_buckets(count: int) -> int:
    buckets = 16
    while count > 0.75 * buckets:
        buckets *= 2
    return buckets
