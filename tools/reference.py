"""The op reference, as Markdown."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from nd._core.arguments import describe_lists
from nd._core.declaration import (
    Op,
    attribute_fields,
    documentation,
    inputs_of,
    is_defined,
    label_inputs,
    patterns,
    typical,
)
from nd._core.traits import Differentiable
from nd.attributes import describe, plain
from nd.call import solve, spec_of
from nd.cli.families import by_family, other_names
from nd.ops.recurrent.recurrence import RecurrentOp
from nd.shapes import Spec, is_float
from nd.testing.drawing import as_written
from nd.testing.sampler import Sampler

from .stub import default_text

_HEAD = """\
# Op reference

<!-- Generated from the declarations by `make generate`. Do not edit. -->

Each op is a function, such as `nd.ops.lstmLayer`, and a name for `nd.execute`; see [Calling ops](calling.md).
Shapes are those of the default attributes. `float` is float16, bfloat16, float32 or float64, the same throughout a
call, and `whole` is whole numbers in any integer or float dtype. A positional argument in brackets may be left off the
end of its list, and one with dots takes the rest. Each entry says so if the op has a [gradient](gradients.md).
"""


def reference(ops: Sequence[type[Op]]) -> str:
    families, seen = by_family(ops), Counter[str]()

    def link(heading: str) -> str:
        """Anchors ignore case, so that of `Add` is numbered if `add` comes before it."""
        anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        seen[anchor] += 1
        return f"[{heading}](#{anchor}{f'-{seen[anchor] - 1}' if seen[anchor] > 1 else ''})"

    parts = ["| Family | Ops |\n| --- | --- |"]
    for title, members in families.items():
        parts[0] += f"\n| {link(title)} | {', '.join(link(declared.name) for declared in members)} |"
        parts += [f"## {title}", *(part for declared in members for part in _section(declared, ops) if part)]
    return "\n".join([_HEAD, *(f"{part}\n" for part in parts)])


def _gradient(declared: type[Op]) -> str:
    is_recurrent = issubclass(declared, RecurrentOp) and not getattr(typical(declared), "why_no_gradient", None)
    if is_recurrent or issubclass(declared, Differentiable):
        return "It has a gradient."
    return "Its gradient is that of its definition." if is_defined(declared) else ""


def _section(declared: type[Op], ops: Sequence[type[Op]]) -> Iterator[str]:
    yield f"### {declared.name}"
    yield documentation(declared)
    yield _gradient(declared)
    if others := other_names(declared, ops):
        yield f"Also called {', '.join(f'`{name}`' for name in others)}."
    yield from _by_shape_function(declared) if hasattr(declared, "infer") else _by_signature(declared)
    rows = [
        (
            name,
            describe(field.type),
            "required" if field.default is attrs.NOTHING else f"`{default_text(field.default)}`",
        )
        for name, field in attribute_fields(declared).items()
    ]
    yield _table(("Attribute", "Values", "Default"), rows)
    yield "\n".join(f"- `{label}`: {text}" for label, text in describe_lists(declared).items())


def _by_signature(declared: type[Op]) -> Iterator[str]:
    inputs, outputs = patterns(typical(declared), {})
    for title, group, note in (("Input", inputs, "optional"), ("Output", outputs, "only if `outputs=` names it")):
        yield _table((title, "Form", ""), [(n, f"`{p}`", note if p.optional else "") for n, p in group.items()])


def _by_shape_function(declared: type[Op]) -> Iterator[str]:
    def entry(name: str, optional: bool, variadic: bool) -> str:
        notes = {"optional": optional, "any number": variadic, "gives a shape": name in declared.shape_giving}
        held = ", ".join(note for note, holds in notes.items() if holds)
        return f"`{name}` ({held})" if held else f"`{name}`"

    yield f"Inputs: {', '.join(entry(*each) for each in inputs_of(declared)) or 'none'}."
    for example in declared.examples[:1]:
        case = as_written(Sampler({}), declared, example)
        names = label_inputs(declared, len(example.inputs))
        specs = [
            None if array is None else _spec(array, isinstance(entry, list | np.ndarray), name in declared.shape_giving)
            for array, entry, name in zip(case.inputs, example.inputs, names, strict=False)
        ]
        made = solve(declared._build(case.attributes), specs).outputs
        arguments = [*map(str, specs), *(f"{name}={plain(value)!r}" for name, value in case.attributes.items())]
        results = ", ".join(f"`{name}: {spec}`" for name, spec in made.items())
        results = re.sub(r"\?\d+", "?", results)  # the number of an unknown size depends on what ran before
        yield f"For example, `{declared.name}({', '.join(arguments)})` gives {results}."


def _spec(array: np.ndarray, is_exact: bool, gives_shape: bool) -> Spec:
    """An input of an example. Its values show if they are indices or sizes that the example spells out."""
    shows_values = is_exact and (gives_shape or not is_float(array.dtype))
    return spec_of(array, shape_giving=True) if shows_values else Spec(array.dtype, array.shape)


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [head, ["---"] * len(head), *((f"`{name}`", *rest) for name, *rest in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines) if rows else ""
