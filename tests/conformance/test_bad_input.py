import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
def test_ten_thousand_malformed_calls_each_give_a_right_result_or_an_error():
    command = [sys.executable, Path(__file__).with_name("malformed.py"), "10000"]
    one_thread = dict(ND_THREADS="1", OPENBLAS_NUM_THREADS="1")  # each thread reserves address space
    child = subprocess.run(command, capture_output=True, text=True, timeout=600, env=os.environ | one_thread)
    assert child.returncode == 0, child.stderr[-3000:]
    outcome = json.loads(child.stdout)
    assert outcome["faults"] == []
    assert outcome["refused"] + outcome["ran"] >= 10_000
    assert outcome["refused"] > outcome["ran"] > 500
