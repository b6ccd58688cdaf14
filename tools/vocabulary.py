"""The names, positions and defaults of built-in ops, on which .nd files depend. The record of them only grows."""

import json
from collections.abc import Iterable, Iterator

import attrs

from nd._core.declaration import Op, attribute_fields, inputs_of, patterns, typical
from nd.attributes import alternatives, choices, plain
from nd.interop.native.encoding import UNREGISTERED, write_attribute
from nd.ops.tensor.fused import STEPS

RECORD = "tests/saving/vocabulary.txt"

_HEADING = """\
# What .nd files may hold of each built-in op. `make generate` adds to this record and never takes away.
# A fact that no longer holds fails a test. Keep it true, or give the format a new version and convert older files.
"""

Facts = dict[str, list[str]]


def current(built_in: Iterable[type[Op]]) -> Facts:
    return {declared.name: list(_facts(declared)) for declared in (*built_in, *UNREGISTERED.values())}


def recorded(text: str) -> Facts:
    return {name: facts for name, *facts in (line.split() for line in text.splitlines() if not line.startswith("#"))}


def extended(text: str, built_in: Iterable[type[Op]]) -> str:
    """The record with all that is new added."""
    facts = recorded(text)
    for name, found in current(built_in).items():
        facts[name] = list(dict.fromkeys([*facts.get(name, ()), *found]))
    return _HEADING + "".join(f"{name} {' '.join(facts[name])}\n" for name in sorted(facts))


def _facts(declared: type[Op]) -> Iterator[str]:
    fields = attribute_fields(declared)
    inputs = () if declared.name in UNREGISTERED else inputs_of(declared)
    needed = [each.name for each in inputs if not each.optional]
    yield f"needs({','.join(needed + [name for name, field in fields.items() if field.default is attrs.NOTHING])})"
    yield from (f"in{at}={each.name}" for at, each in enumerate(inputs))
    if hasattr(declared, "signature"):
        yield from (f"out{at}={name}" for at, name in enumerate(patterns(typical(declared), {})[1]))
    for name, field in fields.items():
        if field.default is not attrs.NOTHING:
            yield f"{name}={json.dumps(write_attribute(name, field.default), separators=(',', ':'))}"
        yield from (f"{name}:{plain(option)}" for member in alternatives(field.type) for option in choices(member))
    if declared.name == "Elementwise":
        yield from (f"steps:{step}/{operands}" for step, operands in STEPS.items())
