"""Fails if a CUDA kernel uses local memory, which is far slower than the registers that it stands in for.

    python scripts/check-registers.py [LOG]

LOG is the output of a build with CUDAFLAGS=-Xptxas=-v. Without it, nvcc compiles each kernel for sm_80.
"""

import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

CSRC = Path(__file__).parents[1] / "csrc"
# Parts of function names that may use local memory, each with a comment that says why.
ALLOWED: tuple[str, ...] = ()

_REPORT = re.compile(
    r"(?:Compiling entry function '\S+' for '(?P<architecture>\w+)'\n.*)?Function properties for (?P<name>\S+)\s+"
    r"(?P<stack>\d+) bytes stack frame, (?P<spilled>\d+) bytes spill stores"
)


def compile_kernels() -> str:
    options = ["-x", "cu", "-std=c++17", "-arch=sm_80", "-cubin", "-Xptxas=-v", "-DGADKIT_BACKEND=cuda"]
    with TemporaryDirectory() as folder:
        command = ["nvcc", *options, f"-I{CSRC}/cuda", f"--output-directory={folder}", *CSRC.glob("kernels/*.cpp")]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(result.stderr)
    return result.stdout + result.stderr


def main() -> None:
    log = Path(sys.argv[1]).read_text(errors="replace") if len(sys.argv) > 1 else compile_kernels()
    reports = list(_REPORT.finditer(log))
    if not reports or len(reports) != log.count("bytes stack frame"):
        sys.exit("The log holds no whole report of ptxas. Build with CUDAFLAGS=-Xptxas=-v.")
    faults = [
        "{architecture} {name}: {stack} bytes of stack, {spilled} spilled".format_map(report.groupdict("a helper,"))
        for report in reports
        if (int(report["stack"]) or int(report["spilled"])) and not any(part in report["name"] for part in ALLOWED)
    ]
    if faults:
        sys.exit("\n".join([*faults, "Keep these in registers, or add them to ALLOWED with the reason."]))
    print(f"Checked {len(reports)} compiled kernels for local memory.")


if __name__ == "__main__":
    main()
