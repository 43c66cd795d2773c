import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "scripts/check-registers.py"


def report(name, stack=0, spilled=0):
    return f"""ptxas info    : Compiling entry function '{name}' for 'sm_80'
  ptxas info    : Function properties for {name}
      {stack} bytes stack frame, {spilled} bytes spill stores, {spilled} bytes spill loads
  ptxas info    : Used 48 registers, used 0 barriers, 456 bytes cmem[0]
"""


@pytest.mark.parametrize(
    ("log", "status", "message"),
    [
        (report("good") + report("fine"), 0, "Checked 2"),
        (report("good") + report("indexed", 80), 1, "sm_80 indexed: 80 bytes of stack, 0 spilled"),
        (report("crowded", 16, 16), 1, "sm_80 crowded: 16 bytes of stack, 16 spilled"),
        (report("neighbour_covariance_gradient_ColumnsILi4E", 8, 32), 0, "Checked 1"),
        (report("neighbour_covariance_gradient_ColumnsILi4E", 16, 32), 1, "16 bytes of stack"),
        ("[1/1] Linking", 1, "no whole report"),
    ],
)
def test_local_memory_fails_the_check(tmp_path, log, status, message):
    (tmp_path / "log").write_text(log)
    result = subprocess.run([sys.executable, SCRIPT, tmp_path / "log"], capture_output=True, text=True, check=False)
    assert result.returncode == status
    assert message in result.stdout + result.stderr
