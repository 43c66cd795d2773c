"""Builds the one extension with CMake. It never imports torch, so a build serves every torch release."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

if sys.platform in ("win32", "cygwin"):
    sys.exit("gadkit does not run on Windows itself. Install it under WSL 2: https://learn.microsoft.com/windows/wsl/")

# 13.4 is the first release to take both glibc 2.42 and GCC 16. All five are pinned: nvcc's own requirements are not,
# and mixed releases fail in ptxas.
NVCC_PACKAGES = [
    "nvidia-cuda-nvcc==13.4.92",
    "nvidia-nvvm==13.4.92",
    "nvidia-cuda-crt==13.4.92",
    "nvidia-cuda-runtime==13.4.92",
    "nvidia-cuda-cccl==13.3.4.3.1",
]
MEND = (
    "To add the CUDA kernels, set CUDACXX to an nvcc of release 11.8 or later and CUDAHOSTCXX to a g++ that it "
    "supports, and reinstall with GADKIT_CUDA=1 and --no-cache-dir."
)


class StepFailed(Exception):
    """Its text is the line of the output that best says why."""


def is_set(variable: str) -> bool:
    return os.environ.get(variable, "0") not in ("", "0")


def run(*command: str | Path, **variables: str) -> None:
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8", "errors": "replace"}
    lines = []
    try:
        process = subprocess.Popen(command, env=os.environ | variables, **pipes)
    except OSError as error:
        raise StepFailed(error) from error
    with process:
        for line in process.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    if process.returncode:
        # CMake indents and wraps what it quotes, and ninja repeats the command.
        output = re.sub(r"\n {2,4}(?=[^\s#])", " ", "".join(lines))
        causes = (r"\b(?:error|fatal)\s*: (?:#error )?(.+)", r"^CMake Error.*?: (.+)", r"(.+)\s*\Z")
        found = next(filter(None, (re.search(cause, output, re.IGNORECASE | re.MULTILINE) for cause in causes)), None)
        raise StepFailed(" ".join(found[1].split())[:300].rstrip(".") if found else f"status {process.returncode}")


def download_nvcc(folder: str) -> Path:
    """As a build requirement, a failed download would end the install."""
    options = "--no-deps", "--only-binary=:all:", "--no-user", "--retries=1", "--no-input", "--target", folder
    run(sys.executable, "-m", "pip", "install", *options, *NVCC_PACKAGES)
    root = Path(folder, "nvidia", "cu13")
    # nvcc looks for its libraries in lib64, and the packages have lib.
    (root / "lib64").symlink_to("lib")
    return root / "bin" / "nvcc"


class CMakeBuild(build_ext):
    def build_extension(self, extension: Extension) -> None:
        if sys.platform != "linux":
            why_no_cuda = "CUDA kernels are built on Linux only."
        elif is_set("GADKIT_CPU_ONLY"):
            why_no_cuda = "GADKIT_CPU_ONLY was set. Reinstall with GADKIT_CPU_ONLY unset and --no-cache-dir."
        elif not (why_no_cuda := self.try_with_cuda(extension)):
            return
        if is_set("GADKIT_CUDA"):
            sys.exit(f"GADKIT_CUDA is set, but gadkit cannot be built with CUDA. {why_no_cuda}")
        print(f"Building gadkit for the CPU only. {why_no_cuda}", flush=True)
        try:
            self.configure(extension, "-DGADKIT_CUDA=OFF", f"-DGADKIT_WHY_NO_CUDA={why_no_cuda}")
            self.build()
        except StepFailed as failure:
            sys.exit(f"gadkit's CPU kernels, which need GCC or Clang, could not be built: {failure}.")

    def try_with_cuda(self, extension: Extension) -> str:
        """Builds with the first nvcc that works. Returns why none did, or nothing."""
        chosen, failures = os.environ.get("CUDACXX"), []
        if nvcc := chosen or shutil.which("nvcc"):
            try:
                self.build_with(nvcc, extension)
                return ""
            except StepFailed as failure:
                failures.append(f"{nvcc} failed ({failure}).")
        if not chosen:
            try:
                with TemporaryDirectory() as folder:
                    self.build_with(download_nvcc(folder), extension)
                return ""
            except StepFailed as failure:
                failures.append(f"The nvcc from NVIDIA's Python packages could not be used ({failure}).")
        return " ".join([*failures, MEND])

    def build_with(self, nvcc: str | Path, extension: Extension) -> None:
        # CMake keeps to itself what an nvcc says that does not even start.
        run(nvcc, "--version")
        self.configure(extension, "-DGADKIT_CUDA=ON", CUDACXX=str(nvcc))
        # First, so that little is lost if this nvcc fails on a real kernel.
        self.build("--target", "cuda")
        self.build()

    def configure(self, extension: Extension, *options: str, **variables: str) -> None:
        import pybind11

        common = [
            "-DCMAKE_BUILD_TYPE=Release",
            f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={Path(self.get_ext_fullpath(extension.name)).resolve().parent}",
            f"-DPython_EXECUTABLE={sys.executable}",
            f"-Dpybind11_DIR={pybind11.get_cmake_dir()}",
        ]
        # Without --fresh, the cache of an earlier install names tools in a build environment that pip has deleted.
        run("cmake", "--fresh", "-S.", "-B", self.build_temp, "-GNinja", *common, *options, **variables)

    def build(self, *options: str) -> None:
        run("cmake", "--build", self.build_temp, *options)


plugins = find_packages("plugins")
setup(
    packages=[*find_packages(include=["gadkit", "gadkit.*"]), *plugins],
    package_dir={name: f"plugins/{name}" for name in plugins if "." not in name},
    ext_modules=[Extension("gadkit._C", [])],
    cmdclass={"build_ext": CMakeBuild},
)
