import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform == "win32", reason="the caps need POSIX")
def test_mutated_logs_and_models_give_results_or_clear_errors():
    command = [sys.executable, str(Path(__file__).with_name("fuzz.py")), "100"]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    counts = json.loads(run.stdout)
    assert sum(counts.values()) == 100
    assert len(counts) == 6, "logs, layouts and models should each meet both outcomes"
