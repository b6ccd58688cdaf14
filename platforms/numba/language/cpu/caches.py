"""The sizes of one core's data caches, from which blocks and chunks take theirs. No result depends on them."""

import os
from pathlib import Path
from typing import NamedTuple


class Caches(NamedTuple):
    """In bytes. The defaults are on the small side, and serve where the system does not say."""

    first: int = 32 * 1024
    second: int = 512 * 1024


def read_caches(folder: Path = Path("/sys/devices/system/cpu/cpu0/cache")) -> Caches:
    """Linux lists the first level's data, its instructions and then the second level, each as so many KiB."""
    try:
        sizes = [int((folder / f"index{at}/size").read_text().strip("K\n")) * 1024 for at in (0, 2)]
    except (OSError, ValueError):
        return Caches()
    # A large second level is one that several cores share.
    return Caches(sizes[0], min(sizes[1], 2 * 1024**2)) if 0 < sizes[0] < sizes[1] else Caches()


CACHES = Caches() if os.environ.get("NUMBA_CPU_NAME") else read_caches()
"""Code for a named CPU must be the same on every machine, so that they can share a compile cache."""
