"""How long a new process takes to get going, beside one that only imports NumPy."""

import os
import subprocess
import sys
import tempfile

from .timing import Contest, Runner

WEIGHTS = "import nd, numpy; W = numpy.ones((8, 32), 'float32'); "
INFER = WEIGHTS + "nd.infer('lstmLayer', [nd.Spec('float32', ('T', 'B', 8)), W, W])"
EXECUTE = WEIGHTS + "nd.execute('lstmLayer', [numpy.ones((5, 1, 8), 'float32'), W, W])"


def python(program: str, **environment: str) -> None:
    subprocess.run([sys.executable, "-c", program], env=os.environ | environment, check=True)


def only_numpy() -> Runner:
    return Runner(lambda: python("import numpy"), None)


def with_filled_cache(program: str, _: int) -> Contest:
    return Contest("filled cache", {"import numpy": only_numpy(), "nd": Runner(lambda: python(program), None)})


def with_empty_cache(program: str, _: int) -> Contest:
    def start() -> None:
        with tempfile.TemporaryDirectory() as folder:
            python(program, ND_CACHE_DIR=folder)

    return Contest("empty cache", {"import numpy": only_numpy(), "nd": Runner(start)}, cold=True, most_rounds=1)
