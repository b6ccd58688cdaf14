"""The op reference, as Markdown."""

import itertools
import re
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from nd._core.arguments import codes_of, join
from nd._core.declaration import Op, attribute_fields, documentation, inputs_of, is_defined, patterns, typical
from nd._core.traits import Differentiable
from nd.attributes import describe, plain
from nd.call import solve, spec_of
from nd.ops.recurrent.recurrence import RecurrentOp
from nd.positional import Has, LastInputIs, Returns, Slot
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
    ops = sorted(ops, key=_family)
    index = [
        f"**{family.capitalize()}**: {', '.join(f'[{op.name}](#{op.name.lower()})' for op in members)}\n"
        for family, members in itertools.groupby(ops, _family)
    ]
    return "\n".join([_HEAD, *index, *(f"{part}\n" for declared in ops for part in _section(declared) if part)])


def _family(declared: type[Op]) -> str:
    return declared.__module__.split(".")[2]


def _gradient(declared: type[Op]) -> str:
    is_recurrent = issubclass(declared, RecurrentOp) and not getattr(typical(declared), "why_no_gradient", None)
    if is_recurrent or issubclass(declared, Differentiable):
        return "It has a gradient."
    return "Its gradient is that of its definition." if is_defined(declared) else ""


def _section(declared: type[Op]) -> Iterator[str]:
    yield f"## {declared.name}"
    yield documentation(declared)
    yield _gradient(declared)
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
    lists = {label: slots for label, slots in declared.convention.lists().items() if slots}
    yield "\n".join(
        f"- `{label}`: {'; '.join(_slot(declared, label, s) for s in slots)}" for label, slots in lists.items()
    )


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
        written = [not isinstance(each, list | np.ndarray) for each in example.inputs]
        specs = [
            a if a is None else attrs.evolve(spec_of(a), values=None) if drawn else spec_of(a, shape_giving=True)
            for a, drawn in zip(case.inputs, written, strict=True)
        ]
        made = solve(declared._build(case.attributes), specs).outputs
        arguments = [*map(str, specs), *(f"{name}={plain(value)!r}" for name, value in case.attributes.items())]
        results = ", ".join(f"`{name}: {spec}`" for name, spec in made.items())
        results = re.sub(r"\?\d+", "?", results)  # the number of an unknown size depends on what ran before
        yield f"For example, `{declared.name}({', '.join(arguments)})` gives {results}."


def _slot(declared: type[Op], label: str, slot: Slot) -> str:
    match slot:
        case Has(name):
            return f"has {name}"
        case Returns(name):
            return f"returns {name}"
        case LastInputIs(name):
            return f"the last input is {name}"
    text = " and ".join(slot.names) + "…" * slot.takes_rest + " if it applies" * bool(slot.when)
    if codes := codes_of(declared, label, slot):
        text += f" ({', '.join(f'{join(code)} {join(meaning)}' for code, meaning in codes.items())})"
    is_needed = slot.required or getattr(attribute_fields(declared).get(slot.names[0]), "default", 0) is attrs.NOTHING
    return text if is_needed else f"[{text}]"


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [head, ["---"] * len(head), *((f"`{name}`", *rest) for name, *rest in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines) if rows else ""
