"""What `make floors` installs."""

import pytest

from tools.floors import floors


def project(*dependencies, **extras):
    return {"name": "ndops", "dependencies": dependencies, "optional-dependencies": extras}


def test_each_dependency_and_extra_is_pinned_to_its_floor():
    declared = project("a>=1.2", one=["b>=3,<5; python_version >= '3.12'"], two=["ndops[one]", "c==7"], dev=["a==9"])
    assert list(floors(declared)) == ["a==1.2", "b==3,<5; python_version >= '3.12'", "c==7"]


def test_a_dependency_must_have_a_floor():
    with pytest.raises(ValueError, match="has no floor"):
        list(floors(project("a; sys_platform == 'linux'")))
