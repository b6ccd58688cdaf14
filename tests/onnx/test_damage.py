import json
import os
import subprocess
import sys
from pathlib import Path


def test_a_thousand_damaged_files_each_run_or_are_refused(tmp_path):
    child = subprocess.run(
        [sys.executable, "-m", "tests.onnx.damage", tmp_path, "0", "1000"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each thread's buffer would count against the cap on memory
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert child.returncode == 0, child.stderr[-4000:]
    outcomes = json.loads(child.stdout)
    assert sum(outcomes.values()) == 1000
    assert min(outcomes[each] for each in ("ran", "refused at load", "refused at run")) >= 20
