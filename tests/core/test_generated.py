"""The op reference and the type stub follow the declarations."""

from tools.generate import ROOT, generated


def test_generated_files_are_fresh():
    stale = [path for path, text in generated().items() if (ROOT / path).read_text(encoding="utf-8") != text]
    assert not stale, "run `make generate`"
