"""Builds the one extension with CMake. It never imports torch, so a build serves every torch release."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

# All five are pinned: nvcc's own requirements are not, and mixed releases fail in ptxas.
NVCC_PACKAGES = [
    "nvidia-cuda-nvcc==13.0.88",
    "nvidia-nvvm==13.0.88",
    "nvidia-cuda-crt==13.0.88",
    "nvidia-cuda-runtime==13.0.96",
    "nvidia-cuda-cccl==13.0.85",
]
WITH_CUDA = sys.platform == "linux" and os.environ.get("GADKIT_CPU_ONLY", "0") in ("", "0")
NEEDS_NVCC = WITH_CUDA and not (os.environ.get("CUDACXX") or shutil.which("nvcc"))


def packaged_nvcc_options() -> list[str]:
    for entry in sys.path:
        root = Path(entry, "nvidia", "cu13")
        if (root / "bin" / "nvcc").exists():
            # nvcc looks for its libraries in lib64, and the packages have lib.
            return [f"-DCMAKE_CUDA_COMPILER={root}/bin/nvcc", f"-DCMAKE_CUDA_FLAGS=-L{root}/lib"]
    raise SystemExit("No nvcc was found. Put one on PATH, or set GADKIT_CPU_ONLY=1 for a build without CUDA.")


class CMakeBuild(build_ext):
    def build_extension(self, extension: Extension) -> None:
        import pybind11

        options = [
            "-DCMAKE_BUILD_TYPE=Release",
            f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={Path(self.get_ext_fullpath(extension.name)).resolve().parent}",
            f"-DPython_EXECUTABLE={sys.executable}",
            f"-Dpybind11_DIR={pybind11.get_cmake_dir()}",
            f"-DGADKIT_CUDA={WITH_CUDA}",
            *(packaged_nvcc_options() if NEEDS_NVCC else []),
        ]
        # Without --fresh, the cache of an earlier install names tools in a build environment that pip has deleted.
        subprocess.run(["cmake", "--fresh", "-S.", "-B", self.build_temp, "-GNinja", *options], check=True)
        subprocess.run(["cmake", "--build", self.build_temp], check=True)


plugins = find_packages("plugins")
setup(
    packages=[*find_packages(include=["gadkit", "gadkit.*"]), *plugins],
    package_dir={name: f"plugins/{name}" for name in plugins if "." not in name},
    ext_modules=[Extension("gadkit._C", [])],
    cmdclass={"build_ext": CMakeBuild},
    setup_requires=NVCC_PACKAGES if NEEDS_NVCC else [],
)
