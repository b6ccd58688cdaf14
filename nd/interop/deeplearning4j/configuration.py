"""What configuration.json says, in one form for both kinds of network and both spellings of a class."""

from __future__ import annotations

import reprlib
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import attrs

from nd.errors import ArgumentError, UnsupportedError, blaming

from .ordering import check_order, rebuild_order

MOST_VERTICES = 2_000
MOST_NESTING = 16

_PACKAGES = ("org.deeplearning4j.", "org.nd4j.")
_WRAPPED = ("fwd", "bwd", "underlying", "layer")
_SHORT_TAGS = {
    **{tag: f"{tag}Layer" for tag in ("Dense", "Output", "RnnOutput", "Loss", "Embedding", "Activation", "Dropout")},
    **{tag: f"{tag}Layer" for tag in ("Convolution1D", "GlobalPooling")},
    **{tag: f"{tag}PreProcessor" for tag in ("RnnToFeedForward", "FeedForwardToRnn")},
}
_CLASSES = {tag.lower(): name for tag, name in _SHORT_TAGS.items()}


@attrs.frozen(eq=False)
class Config:
    """One object of the file: a layer, a vertex, a preprocessor or an activation. A null field counts as absent."""

    name: str
    """That of its class, with the package if that is not Deeplearning4j's own."""
    fields: dict[str, Any]
    inner: tuple[Config, ...] = ()
    """The layers that a wrapper holds, forward first."""

    @property
    def kind(self) -> str:
        return self.name.lower()

    def walk(self) -> Iterator[Config]:
        yield self
        for each in self.inner:
            yield from each.walk()

    def get(self, key: str, default: Any = None) -> Any:
        return default if self.fields.get(key) is None else self.fields[key]

    def size(self, key: str, default: int | None = None, least: int = 1) -> int:
        """A whole number, or the first of a list of them."""
        value = self.get(key, default)
        size = value[0] if isinstance(value, list) and value else value
        if type(size) is not int or not least <= size < 2**31:
            raise _wrong(key, value, f"a whole number from {least}")
        return size

    def number(self, key: str, default: float) -> float:
        value = self.get(key, default)
        if type(value) not in (int, float) or value != value:
            raise _wrong(key, value, "a number")
        return float(value)

    def flag(self, key: str, default: bool = False) -> bool:
        if not isinstance(value := self.get(key, default), bool):
            raise _wrong(key, value, "true or false")
        return value

    def choice(self, key: str, known: Collection[str], default: str | None = None) -> str:
        value = self.get(key, default)
        if not isinstance(value, str) or value not in known:
            raise UnsupportedError(f"{key} is {reprlib.repr(value)}, expected one of {', '.join(known)}")
        return value


class Vertex(NamedTuple):
    label: str
    """How an error names it."""
    inputs: list[str]
    steps: list[Config]
    """What it applies in turn: a layer after any preprocessor, or just itself."""


class Network(NamedTuple):
    inputs: list[str]
    outputs: dict[str, str]
    """The vertex that gives each."""
    vertices: dict[str, Vertex]
    """In the order of their parameters, in which they can also run."""


def config_of(entry: Any, depth: int = 0) -> Config:
    """From `{"@class": "package.Class", fields}`, or from `{"tag": {fields}}` as written up to 1.0.0-alpha."""
    if depth > MOST_NESTING:
        raise UnsupportedError(f"layers are nested past the limit of {MOST_NESTING}")
    match entry:
        case {"@class": str(path)}:
            name, fields = path.rpartition(".")[2] if path.startswith(_PACKAGES) else path, entry
        case dict() if [*map(type, entry.values())] == [dict]:
            ((name, fields),) = entry.items()
        case _:
            raise ArgumentError(f"{reprlib.repr(entry)} names no class, expected an object with @class or one tag")
    inner = [config_of(fields[key], depth + 1) for key in _WRAPPED if isinstance(fields.get(key), dict)]
    return Config(_CLASSES.get(name.lower(), name), fields, tuple(inner))


def describe(document: Any) -> Network:
    match document:
        case {"confs": [_, *_] as confs}:
            _check_count(confs)
            return _chain(confs, document.get("inputPreProcessors") or {})
        case {"vertices": dict(vertices)}:
            _check_count(vertices)
            return _graph(document)
    raise ArgumentError("it lists no confs and no vertices, expected a MultiLayerNetwork or a ComputationGraph")


def _chain(confs: list[Any], preprocessors: dict[str, Any]) -> Network:
    if strays := preprocessors.keys() - map(str, range(len(confs))):
        raise ArgumentError(f"inputPreProcessors names the layer {min(strays)!r}, expected 0 to {len(confs) - 1}")
    names = ["input", *(f"layer{at}" for at in range(len(confs)))]
    vertices = {}
    for at, conf in enumerate(confs):
        with blaming(label := f"layer {at}"):
            vertices[names[at + 1]] = Vertex(label, [names[at]], _steps(preprocessors.get(str(at)), conf))
    return Network(["input"], {"output": names[-1]}, vertices)


def _graph(document: dict[str, Any]) -> Network:
    inputs, outputs = (_names(document, key) for key in ("networkInputs", "networkOutputs"))
    vertices = {}
    for name, entry in document["vertices"].items():
        with blaming(label := f"vertex {name!r}"):
            vertex = config_of(entry)
            is_layer = vertex.kind == "layervertex"
            steps = _steps(vertex.get("preProcessor"), vertex.fields["layerConf"]) if is_layer else [vertex]
            vertices[name] = Vertex(label, _names(document["vertexInputs"], name, "its entry in vertexInputs"), steps)
    if len(known := {*inputs, *vertices}) < len(inputs) + len(vertices):
        raise ArgumentError(f"networkInputs is {inputs}, expected names that no other input or vertex has")
    for reader, names in {"networkOutputs": outputs, **{v.label: v.inputs for v in vertices.values()}}.items():
        if unknown := set(names) - known:
            raise ArgumentError(f"{reader} reads {min(unknown)!r}, which is neither an input nor a vertex")
    sources = {name: vertices[name].inputs if name in vertices else [] for name in (*inputs, *vertices)}
    order = _names(document, "topologicalOrderStr") if document.get("topologicalOrderStr") else rebuild_order(sources)
    check_order(order, sources)
    return Network(
        inputs, {name: name for name in outputs}, {name: vertices[name] for name in order if name in vertices}
    )


def _steps(preprocessor: Any, conf: dict[str, Any]) -> list[Config]:
    return [*([] if preprocessor is None else [config_of(preprocessor)]), config_of(conf["layer"])]


def _names(owner: dict[str, Any], key: str, subject: str | None = None) -> list[str]:
    names = owner.get(key)
    if not isinstance(names, list) or not names or not all(isinstance(name, str) for name in names):
        raise _wrong(subject or key, names, "a list of one or more names")
    return names


def _check_count(vertices: Collection[Any]) -> None:
    if len(vertices) > MOST_VERTICES:
        raise UnsupportedError(f"it has {len(vertices):,} layers and vertices, past the limit of {MOST_VERTICES:,}")


def _wrong(key: str, value: Any, expected: str) -> ArgumentError:
    return ArgumentError(f"{key} is {'missing' if value is None else reprlib.repr(value)}, expected {expected}")
