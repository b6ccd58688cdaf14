"""One node of an ONNX file, as its translation sees it."""

from typing import Any

import attrs

from nd.errors import ArgumentError
from nd.graph.structure import Value


@attrs.define
class Source:
    """A translation changes this as it goes, and takes out each attribute that it has dealt with."""

    kind: str
    opset: int
    inputs: list[Any]
    """Values, None where absent. A translation may add arrays."""
    outputs: list[Value | None]
    attributes: dict[str, Any]
    """Under ONNX's names, and of the types that its schema gives. Text is in lower case, but for an equation."""

    def input(self, position: int) -> Any:
        return self.inputs[position] if position < len(self.inputs) else None


def check_count(what: str, count: int, least: int, most: int) -> None:
    if not least <= count <= most:
        expected = least if least == most else f"at least {least}" if count < least else f"at most {most}"
        raise ArgumentError(f"there are {count} {what}, expected {expected}")
