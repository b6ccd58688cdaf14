"""The commands on a model file."""

import importlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from time import perf_counter
from typing import Any

import attrs
import numpy as np
from rich.console import RenderableType
from rich.table import Table

from nd import settings
from nd._core import plugins
from nd.constants import Array
from nd.errors import ArgumentError, Error, UnsupportedError
from nd.graph import Model, NodeReport, Stream
from nd.graph.feeds import check_names
from nd.graph.streams.following import Following
from nd.interop import saving
from nd.interop.loading import load
from nd.shapes import Spec

from . import files
from .display import Answer, table, working

_PREVIEW = 4  # values of each output


def inspect(path: Path, shapes: list[str], platform: str | None, weight_precision: str | None) -> Answer:
    """Show a model's nodes, their shapes and the platform chosen for each, without running it."""
    with _preferring(platform), working(f"Loading {path}"):
        model = load(path, weight_precision=weight_precision)
        given = files.by_name(_parse_shape(model, text) for text in shapes)
        inputs, outputs, nodes = model.inputs | given, model.infer(given), model.nodes(given)
    rows = ((". " * len(node.within) + node.name, *_columns(node)) for node in nodes)
    page = [table(["node", "op", "gives", "platform"], rows)]
    if notes := [(node.name, node.note) for node in nodes if node.note]:
        page.append(table(["node", "note"], notes))
    page += [_specs("input", inputs), _specs("output", outputs)]
    return Answer(dict(inputs=inputs, outputs=outputs, nodes=_node_facts(nodes)), page)


def run(
    path: Path,
    inputs: list[str],
    output: Path | None,
    profile: bool,
    platform: str | None,
    threads: int | None,
    weight_precision: str | None,
    errors: bool,
) -> Answer:
    """Run a model on arrays from .npy and .npz files."""
    limit = nullcontext() if threads is None else settings.threads(threads)
    with _preferring(platform), limit, working(f"Loading {path}") as say:
        model = load(path, weight_precision=weight_precision)
        if output:
            files.check_destination(output, list(model.outputs))
        feeds = files.read_inputs(inputs, list(model.inputs))
        say("Running")
        start = perf_counter()
        results = model.run(feeds)
        facts: dict[str, Any] = dict(first_call_seconds=perf_counter() - start)
        if output:
            say(f"Writing {output}")
            files.write_outputs(output, results)
        say("Running at full precision")
        gaps = model.precision_errors(feeds) if errors else {}
        say("Profiling")
        nodes = model.profile(feeds) if profile else []

    specs = {name: Spec(array.dtype, array.shape) for name, array in results.items()}
    facts |= dict(outputs=specs) | (dict(file=output) if output else dict(values=results))
    page: list[RenderableType] = [
        table(["output", "", "values"], ((name, specs[name], _preview(array)) for name, array in results.items()))
    ]
    if errors:
        facts["errors"] = gaps
        rows = ((name, f"{gap['largest']:.2e}", f"{gap['relative']:.2e}") for name, gap in gaps.items())
        page.append(table(["output", "largest error", "relative error"], rows))
    if profile:
        facts["profile"] = _node_facts(nodes)
        page.append(_profile(nodes))
    return Answer(facts, page)


def convert(path: Path, output: Path, weight_precision: str | None) -> Answer:
    """Save a model as a .nd file, which loads with no other library, or as an .onnx file."""
    saving.check_destination(output)
    with working(f"Loading {path}") as say:
        model = load(path, weight_precision=weight_precision)
        say(f"Writing {output}")
        model.save(output)
    size = output.stat().st_size
    return Answer(dict(file=output, bytes=size), [table(["file", "bytes"], [(output, f"{size:,}")], right=["bytes"])])


def warmup(path: Path | None, shapes: list[str], time: list[str], weight_precision: str | None) -> Answer:
    """Compile a model's kernels, or every kernel, into the disk cache, so that no later process waits."""
    if path is None and (shapes or time or weight_precision):
        raise ArgumentError("--shape, --time and --weight-precision need a MODEL")
    start, kernels = perf_counter(), list[str]()
    with working(f"Loading {path or 'the compiler'}"):
        if failure := plugins.load_platform("numba"):
            raise UnsupportedError(failure)
        model = path and load(path, weight_precision=weight_precision)
    if model:
        given, axes = files.by_name(_parse_shape(model, text) for text in shapes), files.by_name(map(_parse_time, time))
        streams = [model.stream(time=axes)] if axes else _likely_streams(model)
        model.prepare(given)
        for stream in streams:
            with nullcontext() if axes else suppress(Error):
                stream.prepare(given)
        for label, routine in importlib.import_module("nd.platforms.numba.runtime.loader").linked():
            routine.check_kept()
            kernels.append(label)
    else:
        importlib.import_module("nd.platforms.numba.warming").warmup(kernels.append)
    seconds = perf_counter() - start
    return Answer(dict(kernels=kernels, seconds=seconds), [f"{len(kernels)} kernels are ready ({seconds:.1f} s)."])


def _likely_streams(model: Model) -> Iterator[Stream]:
    """One for each free size along which the model can stream and carries some state."""
    shapes = {name: spec.shape for name, spec in model.inputs.items() if spec}
    for size in dict.fromkeys(size for shape in shapes.values() for size in shape if not isinstance(size, int)):
        with suppress(Error):
            stream = model.stream(time={name: shape.index(size) for name, shape in shapes.items() if size in shape})
            if isinstance(stream._stepper, Following) and stream._stepper.carries_state:
                yield stream


def _parse_time(text: str) -> tuple[str, int]:
    name, equals, axis = text.rpartition("=")
    if not equals or not axis.removeprefix("-").isdecimal():
        raise ArgumentError(f"--time is {text!r}, expected an input's name and its axis of time, as in input=1")
    return name, int(axis)


def _preferring(platform: str | None) -> Any:
    return nullcontext() if platform is None else settings.use(platform)


def _parse_shape(model: Model, text: str) -> tuple[str, Spec]:
    name, equals, listed = text.rpartition("=")
    sizes = [size.strip() for size in listed.split(",")] if listed else []
    if not equals or not all(size.isdecimal() or size.isidentifier() for size in sizes):
        raise ArgumentError(f"--shape is {text!r}, expected an input's name and its sizes, as in input=B,576")
    check_names({name: None}, model.inputs, ())
    declared = model.inputs[name]
    return name, Spec(declared.dtype if declared else "float32", [int(s) if s.isdecimal() else s for s in sizes])


def _node_facts(nodes: Sequence[NodeReport]) -> list[dict[str, Any]]:
    return [attrs.asdict(node, recurse=False) for node in nodes]


def _columns(node: NodeReport) -> tuple[str, str, str]:
    """The op, with the steps of a fused one; what it gives; and its platform."""
    op = node.op
    if op == "Elementwise":
        steps: Any = node.attributes["steps"]
        op += f"({', '.join(step.split()[0] for step in steps)})"
    return op, ", ".join(str(spec or "?") for spec in node.outputs), node.platform or ""


def _specs(heading: str, specs: Mapping[str, Spec | None]) -> Table:
    return table([heading, ""], ((name, spec or "?") for name, spec in specs.items()))


def _preview(array: Array) -> str:
    shown = [np.array2string(np.asarray(value), precision=4) for value in array.flat[:_PREVIEW]]
    return " ".join(shown) + (" …" if array.size > _PREVIEW else "")


def _profile(nodes: Sequence[NodeReport]) -> Table:
    """The slowest first."""
    timed = sorted(((node.seconds or 0, node) for node in nodes), key=lambda pair: -pair[0])
    total = sum(seconds for seconds, _ in timed)
    rows = [(node.name, *_columns(node), f"{seconds * 1e6:,.1f}", f"{seconds / total:.0%}") for seconds, node in timed]
    rows.append(("all", "", "", "", f"{total * 1e6:,.1f}", ""))
    return table(["node", "op", "gives", "platform", "µs", "share"], rows, right=["µs", "share"])
