"""Print the requirements for `make floors`: every dependency and extra at the lowest version that is declared."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# What the tests need besides. pip chooses versions of these that suit the floors.
TEST_TOOLS = ("pytest", "onnxruntime", "onnxscript", "keras", "scikit-learn", "scipy")


def floors(project: dict[str, Any]) -> Iterator[str]:
    """The requirements in a `[project]` table, each pinned to its floor."""
    extras = (group for name, group in project["optional-dependencies"].items() if name != "dev")
    for requirement in (each for group in (project["dependencies"], *extras) for each in group):
        if requirement.startswith(f"{project['name']}["):
            continue
        versions, semicolon, marker = requirement.partition(";")
        if not re.search("[>=]=", versions):
            raise ValueError(f"{requirement!r} has no floor, expected >= or ==")
        yield versions.replace(">=", "==") + semicolon + marker


if __name__ == "__main__":
    with (Path(__file__).parents[1] / "pyproject.toml").open("rb") as file:
        print(*floors(tomllib.load(file)["project"]), *TEST_TOOLS, sep="\n")
