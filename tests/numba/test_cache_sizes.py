"""Reading the sizes of the CPU's caches from the system."""

import pytest

from nd.platforms.numba.language.cpu.caches import Caches, read_caches


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        (["48K", "32K", "1280K"], (48 * 1024, 1280 * 1024)),
        (["128K", "192K", "16384K"], (128 * 1024, 2 * 1024**2)),
        (["0K", "0K", "0K"], Caches()),
        (["32K"], Caches()),
    ],
)
def test_a_core_s_share_is_read_or_else_assumed(listed, expected, tmp_path):
    for at, size in enumerate(listed):
        (tmp_path / f"index{at}").mkdir()
        (tmp_path / f"index{at}" / "size").write_text(size + "\n")
    assert read_caches(tmp_path) == expected
