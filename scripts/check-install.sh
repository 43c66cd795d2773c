#!/usr/bin/env bash
# Installs gadkit where the CUDA compiler is in trouble. For speed, the copy that it builds has only one kernel.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/tree" "$work/bin"
cp -r CMakeLists.txt LICENSE README.md pyproject.toml setup.py csrc gadkit plugins "$work/tree"
cd "$work"
rm -f tree/gadkit/*.so
find tree/csrc -path '*/kernels/*.cpp' ! -name take.cpp -delete
"${PYTHON:-python3}" -m venv venv
pip=$work/venv/bin/pip

printf '#!/bin/sh\necho "nvcc fatal : out of order" >&2\nexit 1\n' >bin/nvcc
chmod +x bin/nvcc
export PATH=$work/bin:$PATH
unset CUDACXX GADKIT_CUDA GADKIT_CPU_ONLY PIP_QUIET PYTHONPATH
echo 'nvidia-cuda-nvcc<1' >unavailable.txt

install() { "$pip" install --no-deps --force-reinstall ./tree 2>&1; }
built() {
  (cd venv/lib/python*/site-packages/gadkit && "$work/venv/bin/python" -Pc \
    'import sys; sys.path.append("."); import _C; print(_C.cuda_version, _C.cuda_architectures, _C.why_no_cuda)')
}
expect() {
  [[ $2 == $1 ]] || { echo "Expected $1, but got: $2" >&2; exit 1; }
}

echo "With a broken nvcc, the pinned one builds the CUDA kernels."
expect '*Successfully installed*' "$(install)"
expect "$(sed -n 's/.*nvidia-cuda-nvcc==\([0-9.]*\).*/\1/p' tree/setup.py) 75;80-real;90-real;100-real;120-real " "$(built)"

echo "If that cannot be had either, the build is for the CPU and says why."
expect '*Successfully installed*' "$(PIP_CONSTRAINT=$work/unavailable.txt install)"
expect "  $work/bin/nvcc failed (*out of order*NVIDIA's*nvidia-cuda-nvcc*set CUDACXX*" "$(built)"

echo "GADKIT_CUDA=1 makes that an error."
expect '*GADKIT_CUDA is set, but*out of order*Failed*' "$(GADKIT_CUDA=1 CUDACXX=$work/bin/nvcc install)"

echo "On Windows the build stops at once."
"$pip" install -q setuptools
on_windows='import runpy, sys, setuptools.command.build_ext; sys.platform = "win32"; runpy.run_path("tree/setup.py")'
expect '*WSL*' "$(venv/bin/python -c "$on_windows" 2>&1)"
