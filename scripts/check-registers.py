"""Fails if a CUDA kernel uses local memory, which is far slower than the registers that it stands in for.

    python scripts/check-registers.py [LOG]

LOG is the output of a build with CUDAFLAGS=-Xptxas=-v. Without it, nvcc compiles the kernels, in a minute or two.
"""

import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

CSRC = Path(__file__).parents[1] / "csrc"
# Patterns of mangled names, with the bytes of stack that they may have. On sm_90, ptxas trades these for occupancy.
ALLOWED = {
    # Used before and after the gather loop, and never inside it.
    r"neighbour_covariance_gradient.*ColumnsILi4E": 8,
    # Shared keys in bfloat16 of an odd width: one word is reloaded for every four members, outside the gather loops.
    r"PhaseE3.*ExtremeINS_8BFloat16.*ColumnsILi1E": 8,
}
# As CMakeLists.txt builds them.
CARDS = [f"-gencode=arch=compute_75,code=sm_{card}" for card in (75, 80, 90)]

_REPORT = re.compile(
    r"(?:Compiling entry function '\S+' for '(?P<architecture>\w+)'\n.*)?Function properties for (?P<name>\S+)\s+"
    r"(?P<stack>\d+) bytes stack frame, (?P<spilled>\d+) bytes spill stores"
)


def compile_kernels() -> str:
    options = ["-x", "cu", "-std=c++17", *CARDS, "-fatbin", "-Xptxas=-v", "-DGADKIT_BACKEND=cuda"]
    with TemporaryDirectory() as folder:
        command = ["nvcc", *options, f"-I{CSRC}/cuda", f"--output-directory={folder}", *CSRC.glob("kernels/*.cpp")]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(result.stderr)
    return result.stdout + result.stderr


def allowance(name: str) -> int:
    """Spilled registers lie in the stack frame too."""
    return max((size for pattern, size in ALLOWED.items() if re.search(pattern, name)), default=0)


def main() -> None:
    log = Path(sys.argv[1]).read_text(errors="replace") if len(sys.argv) > 1 else compile_kernels()
    reports = list(_REPORT.finditer(log))
    if not reports or len(reports) != log.count("bytes stack frame"):
        sys.exit("The log holds no whole report of ptxas. Build with CUDAFLAGS=-Xptxas=-v.")
    faults = [
        "{architecture} {name}: {stack} bytes of stack, {spilled} spilled".format_map(report.groupdict("a helper,"))
        for report in reports
        if int(report["stack"]) > allowance(report["name"])
    ]
    if faults:
        sys.exit("\n".join([*faults, "Keep these in registers, or add them to ALLOWED with the reason."]))
    print(f"Checked {len(reports)} compiled kernels for local memory.")


if __name__ == "__main__":
    main()
