"""The compile cache: never stale, never compiling the same code twice, and tidy."""

import ast
import hashlib
import importlib.util
import os
import shutil
import time

import pytest

from nd.platforms.numba import warming
from nd.platforms.numba.matmul.kernel import Form, product
from nd.platforms.numba.recurrent.kernels.job import Job, Workspace
from nd.platforms.numba.runtime import cache, fingerprint, loader
from tests.numba.children import ROOT, finish, run, start

# A kernel that compiles in a moment. It rounds the row [1.0] as int8 products do: to 128 + INT8_ROW_PEAK.
PROBE = """
from .language import Int, Matrix, Operand, subroutine
from .matmul import int8

@subroutine
def inner(row: Operand, codes: Operand) -> None:
    int8.round_rows(Matrix(row.data, 0), Int.of(1), Int.of(1), int8.Rounding.build().pointer, codes.data)

def probe(row: Operand, codes: Operand) -> None:
    inner(row, codes)
"""

SETUP = """
import numpy as np
from nd.platforms.numba.language import compiler
from nd.platforms.numba.matmul.codes import scratch_bytes
from nd.platforms.numba.probe import probe
from nd.platforms.numba.runtime.loader import compiled
work = []
def note(name, function):
    return lambda *arguments: work.append(name) or function(*arguments)
compiler.emit_module = note("emitted", compiler.emit_module)
compiler.compile_module = note("compiled", compiler.compile_module)
"""
CALL = """
codes = np.zeros(scratch_bytes(1, 1), np.uint8)
compiled(probe, np.dtype("float32")).run(np.float32([1]), codes)
print(codes[-codes.ctypes.data % 64], *work, end="")
"""


class Installation:
    """A copy of the package that a test may edit, with a cache of its own."""

    def __init__(self, folder):
        self.site, self.cache = folder / "site", folder / "cache"
        shutil.copytree(ROOT / "nd", self.site / "nd", ignore=shutil.ignore_patterns("__pycache__"))
        (self.site / "nd/platforms/numba/probe.py").write_text(PROBE)

    def start(self, between="", **environment):
        settings = dict(ND_CACHE_DIR=self.cache, PYTHONDONTWRITEBYTECODE=1) | environment
        return start(SETUP + between + CALL, path=self.site, **settings)

    def run(self, between="", **environment):
        return finish(self.start(between, **environment))

    def edit(self, file, old, new):
        path = self.site / "nd" / file
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def installed(tmp_path):
    return Installation(tmp_path)


def test_a_changed_constant_in_ops_gives_new_code(installed):
    assert installed.run() == "255 emitted compiled"
    installed.edit("ops/recurrent/precision.py", "INT8_ROW_PEAK = 127", "INT8_ROW_PEAK = 100")
    assert installed.run() == "228 emitted compiled"
    installed.edit("ops/recurrent/precision.py", "INT8_ROW_PEAK = 100", "INT8_ROW_PEAK = 127")
    assert installed.run() == "255"


def test_comments_and_names_compile_nothing_and_other_kernels_are_not_even_emitted(installed):
    assert installed.run(PYTHONHASHSEED=1) == "255 emitted compiled"
    installed.edit("platforms/numba/matmul/int8.py", "import numpy as np\n", "import numpy as np  # a comment\n")
    installed.edit("platforms/numba/probe.py", "inner", "renamed")
    assert installed.run(PYTHONHASHSEED=2) == "255 emitted"
    installed.edit("platforms/numba/recurrent/kernels/stages.py", "_ROWS_AHEAD = 3", "_ROWS_AHEAD = 2")
    assert installed.run(PYTHONHASHSEED=3) == "255"


def test_a_process_that_outlives_an_upgrade_runs_its_own_code_and_misleads_nobody(installed):
    upgrade = """
import pathlib
path = pathlib.Path("nd/ops/recurrent/precision.py")
path.write_text(path.read_text().replace("INT8_ROW_PEAK = 127", "INT8_ROW_PEAK = 100"))
"""
    assert installed.run(upgrade) == "255 emitted compiled"
    assert installed.run() == "228 emitted compiled"
    installed.edit("ops/recurrent/precision.py", "INT8_ROW_PEAK = 100", "INT8_ROW_PEAK = 127")
    assert installed.run(upgrade) == "255 emitted"


def test_processes_fill_it_at_once_and_mend_what_is_damaged(installed):
    assert [finish(child).split()[0] for child in [installed.start(), installed.start()]] == ["255", "255"]
    index, code = sorted(installed.cache.glob("*/*"), key=lambda path: path.suffix)
    for entry, work in [(index, "emitted"), (code, "emitted compiled")]:
        entry.write_bytes(entry.read_bytes()[:-10])
        assert installed.run() == f"255 {work}"
    assert installed.run() == "255"


def test_each_cpu_and_width_has_its_own_code(installed):
    host = dict(ND_LANES=4, NUMBA_CPU_NAME=None)
    for setting in [{}, {"ND_LANES": 8}, {"NUMBA_CPU_NAME": "generic"}]:
        assert installed.run(**host | setting) == "255 emitted compiled"


def test_it_works_where_sources_are_not_installed(installed):
    run("import compileall; compileall.compile_dir('nd/platforms/numba/matmul', legacy=True)", path=installed.site)
    (installed.site / "nd/platforms/numba/matmul/int8.py").unlink()
    assert [installed.run(), installed.run()] == ["255 emitted compiled", "255 emitted"]


def test_a_fingerprint_tells_variants_apart_and_is_not_given_for_code_that_it_cannot_trace():
    def of(*description):
        return fingerprint.fingerprint(description, "nd.errors")

    distinct = [of(product, variant) for variant in (Form.PACKED, Form.ROWS, "packed", Job, Workspace)]
    assert len({*distinct} - {None}) == len(distinct)
    assert [of(product, outside) for outside in (lambda: 1, Installation, os)] == [None] * 3


def test_every_kernel_has_a_fingerprint():
    assert all(loader._index_entry(*kernel) for kernel in warming._every_kernel())


def test_every_import_that_python_sees_is_followed():
    paths = [path for folder in ("nd", "ops", "shapes", "platforms") for path in (ROOT / folder).rglob("*.py")]
    relative = [path.relative_to(ROOT).with_suffix("").parts for path in paths]
    parts = {each if each[0] == "nd" else ("nd", *each) for each in relative}
    modules = {".".join(each).removesuffix(".__init__"): each for each in parts}
    assert len(modules) > 100
    for module, each in modules.items():
        expected = set()
        for node in ast.walk(ast.parse(ROOT.joinpath(*each).with_suffix(".py").read_bytes())):
            if isinstance(node, ast.Import):
                expected |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                origin = importlib.util.resolve_name("." * node.level + (node.module or ""), ".".join(each[:-1]))
                names = [f"{origin}.{alias.name}" for alias in node.names]
                expected |= {name if name in modules else origin for name in names}
        assert expected & modules.keys() <= fingerprint._source(module).imports, module


def test_the_folder_may_be_named_from_home(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("ND_CACHE_DIR", "~/x")
    assert cache.directory() == tmp_path / "x"


def test_only_its_own_entries_are_removed_and_only_when_long_unused(monkeypatch, tmp_path):
    root, entry = tmp_path / "cache", hashlib.sha256(b"code").digest() + b"code"
    monkeypatch.setenv("ND_CACHE_DIR", str(root))

    def put(name, days, content=entry):
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        os.utime(path, (time.time() - days * 86400,) * 2)
        return path

    old, recent, used, new = (cache.name_for("object", number) for number in range(4))
    for name in (f"kernels/{old}", f"kernels/{old}.{'0' * 16}.draft", f"{'a' * 24}/pack-float32", f"{'b' * 24}/lead"):
        put(name, 31)
    kept = [
        put(f"kernels/{recent}", 29),
        put(f"kernels/{used}", 31),
        put("kernels/notes.txt", 400),
        put(f"{'b' * 24}/photo", 400, b"not an entry"),
        put(f"{'c' * 24}/pack-float32", 29),
        put("copies/pack-float32", 400),
    ]
    (root / ("d" * 24)).symlink_to(root / "copies")
    assert cache.read(used) == b"code"
    assert time.time() - kept[1].stat().st_mtime < 86400

    cache.write(new, b"more")
    assert {path for path in root.rglob("*") if path.is_file()} == {*kept, root / "kernels" / new}
    assert not (root / ("a" * 24)).exists()
