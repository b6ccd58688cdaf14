"""The families in which `nd ops` and the op reference list the ops."""

from collections.abc import Collection, Iterable

from nd._core.declaration import Op

_FAMILIES = {
    "Recurrent": ("recurrent",),
    "libnd4j: arithmetic": ("libnd4j.arithmetic",),
    "libnd4j: layers": ("libnd4j.layers", "libnd4j.convolution"),
    "libnd4j: shapes": ("libnd4j.layout", "libnd4j.joining"),
    "libnd4j: indexing": ("libnd4j.slicing", "libnd4j.indexing"),
    "libnd4j: reductions": ("libnd4j.reductions",),
    "libnd4j: losses": ("libnd4j.losses",),
    "libnd4j: updaters": ("libnd4j.updaters",),
    "ONNX: elementwise": ("tensor.unary", "tensor.binary", "tensor.fused"),
    "ONNX: products, convolutions and pools": ("tensor.matrices", "tensor.einsum", "tensor.windows"),
    "ONNX: reductions and normalisation": ("tensor.reductions", "tensor.normalization"),
    "ONNX: shapes": ("tensor.layout", "tensor.sources"),
    "ONNX: indexing": ("tensor.slicing", "tensor.indexing"),
    "ONNX: signals and images": ("tensor.spectra", "tensor.resizing"),
    "ONNX: quantisation": ("tensor.quantization",),
    "ONNX: random numbers": ("tensor.sampling",),
    "Other": ("",),
}
"""Each title, with the packages or modules under `nd.ops` that declare its ops."""


def family_of(declared: type[Op]) -> str:
    module = vars(declared).get("_stands_for", declared).__module__
    titles = (title for title, paths in _FAMILIES.items() for path in paths if module.startswith(f"nd.ops.{path}"))
    return next(titles, f"From {module.partition('.')[0]}")


def synonym_of(declared: type[Op]) -> type[Op] | None:
    """The op for which this one is only another name."""
    return getattr(declared, "_synonym_of", None)


def other_names(declared: type[Op], among: Iterable[type[Op]]) -> list[str]:
    return [other.name for other in among if synonym_of(other) is vars(declared).get("_stands_for", declared)]


def by_family(ops: Collection[type[Op]]) -> dict[str, list[type[Op]]]:
    """The ops under the title of each family that has any: nd's own, and then those of other packages.

    A synonym is left out where the op that it names is there.
    """
    found: dict[str, list[type[Op]]] = {title: [] for title in _FAMILIES}
    for declared in ops:
        if synonym_of(declared) not in ops:
            found.setdefault(family_of(declared), []).append(declared)
    return {title: members for title, members in found.items() if members}
