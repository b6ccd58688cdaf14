"""Write the files that follow from the declarations: `python -m tools.generate`, or `make generate`."""

from pathlib import Path

import nd

from .reference import reference
from .stub import stub
from .vocabulary import RECORD, extended

ROOT = Path(__file__).parent.parent


def built_in_ops() -> list[type[nd.Op]]:
    return [declared for declared in nd.registry.values() if declared.__module__.startswith("nd.ops.")]


def generated() -> dict[str, str]:
    """The text of each file, by its path in the repository."""
    built_in = built_in_ops()
    record = extended((ROOT / RECORD).read_text(encoding="utf-8"), built_in)
    return {"docs/ops.md": reference(built_in), "ops/__init__.pyi": stub(built_in), RECORD: record}


if __name__ == "__main__":
    for path, text in generated().items():
        (ROOT / path).write_text(text, encoding="utf-8")
