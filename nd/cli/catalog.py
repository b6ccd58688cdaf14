"""The commands about nd itself: its ops and its platforms."""

import sys
from typing import Any

import attrs
from rich.text import Text

from nd import attributes, kernels
from nd._core import plugins
from nd._core.arguments import describe_lists
from nd._core.declaration import Op, attribute_fields, documentation, has_rule, inputs_of, is_defined, patterns, typical
from nd._core.execution import explain
from nd._core.registry import registry
from nd.shapes import Spec

from .display import Answer, printable, table
from .families import by_family, family_of, other_names


def ops(containing: str) -> Answer:
    """List the ops by family."""
    wanted = containing.lower()
    found = [op for name, op in registry.items() if wanted in name.lower() or wanted in family_of(op).lower()]
    facts = [dict(name=op.name, family=family_of(op), summary=_summary(op)) for op in found]
    for reason in registry.broken_plugins().values():
        print(f"nd: {printable(reason)}", file=sys.stderr)

    def row(op: type[Op]) -> tuple[str, str]:
        others = ", ".join(other_names(op, found))
        return op.name, _summary(op) + f" Also called {others}." * bool(others)

    return Answer(facts, [table([title, ""], map(row, members)) for title, members in by_family(found).items()])


def describe(name: str) -> Answer:
    """Show an op's equations, inputs, outputs and attributes."""
    declared = registry[name]
    taken, made = patterns(typical(declared), {}) if hasattr(declared, "signature") else ({}, {})
    inputs = [entry._asdict() | dict(pattern=taken.get(entry.name)) for entry in inputs_of(declared)]
    outputs = [dict(name=output, optional=pattern.optional, pattern=pattern) for output, pattern in made.items()]
    fields = [_attribute(field) for field in attribute_fields(declared).values()]
    text, serving = documentation(declared), _serving(declared, "kernel")
    gradients, positions = _serving(declared, "gradient"), describe_lists(declared)

    sections: dict[tuple[str, ...], list[tuple[object, ...]]] = {
        ("input", "with default attributes" if taken else "", ""): [
            (i["name"], i["pattern"] or "", "any number" if i["variadic"] else "optional" if i["optional"] else "")
            for i in inputs
        ],
        ("output", "", ""): [(o["name"], o["pattern"], "if asked for" if o["optional"] else "") for o in outputs],
        ("attribute", "default", "takes"): [
            (f["name"], "required" if f["required"] else repr(f["default"]), f["takes"]) for f in fields
        ],
        ("list", "positions"): [*positions.items()],
    }
    title = Text(name, "bold")
    otherwise = "from other ops" if has_rule(declared) else "none"
    footer = f"Kernels: {', '.join(serving) or 'none'}. Gradients: {', '.join(gradients) or otherwise}."
    if is_defined(declared):
        footer = f"It is defined by other ops. {footer if serving or gradients else 'It has their kernels.'}"
    facts = dict(name=name, documentation=text, inputs=inputs, outputs=outputs, attributes=fields, positions=positions)
    tables = [table(headings, rows) for headings, rows in sections.items() if rows]
    return Answer(facts | dict(platforms=serving, gradients=gradients), [title, text, *tables, footer])


def platforms() -> Answer:
    """List the platforms in order of preference, and why any cannot run."""
    weights = Spec("float32", (8, 32))
    declined = explain("lstmLayer", [Spec("float32", (2, 1, 8)), weights, weights]).declined
    facts = [
        dict(
            name=name,
            ops=[op for op, declared in registry.items() if kernels.find("kernel", name, declared)],
            declines_lstm=declined.get(name),
        )
        for name in plugins.platform_names()
    ]
    rows = ((fact["name"], len(fact["ops"] or ()), fact["declines_lstm"] or "runs") for fact in facts)
    return Answer(facts, [table(["platform", "ops", "a float32 LSTM"], rows, right=["ops"])])


def _summary(declared: type[Op]) -> str:
    return " ".join(documentation(declared).partition("\n\n")[0].split())


def _attribute(field: "attrs.Attribute[Any]") -> dict[str, Any]:
    required = field.default is attrs.NOTHING
    default = None if required else attributes.plain(field.default)
    return dict(name=field.name, required=required, default=default, takes=attributes.describe(field.type))


def _serving(declared: type[Op], purpose: kernels.Purpose) -> list[str]:
    loaded = [name for name in plugins.platform_names() if not plugins.load_platform(name)]
    return [name for name in loaded if kernels.find(purpose, name, declared)]
