#!/usr/bin/env bash
# On a machine with a GPU: builds offline with what is installed, then runs the GPU tests, compute-sanitizer and the
# benchmarks. Each stage has a time limit, and together they stay under eight minutes. Logs go to $OUT or build/gpu.
# Needs a CUDA build of torch, nvcc, cmake, ninja, pybind11, setuptools 77, pytest with xdist, hypothesis.
set -uo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
logs=${OUT:-build/gpu}
site=$PWD/build/gpu-site
mkdir -p "$logs"

capability='import torch; print("%d%d" % torch.cuda.get_device_capability())'
CUDAARCHS=$("$python" -c "$capability" 2>/dev/null) || { echo "torch sees no GPU here." >&2; exit 1; }
export CUDAARCHS PYTHONPATH=$site${PYTHONPATH:+:$PYTHONPATH} PYTHONSAFEPATH=1

failed=()
stage() {
  local name=$1 seconds=$2
  shift 2
  echo "== $name"
  timeout "$seconds" "$@" >"$logs/$name.log" 2>&1 || failed+=("$name")
  tail -n "${LINES_SHOWN:-12}" "$logs/$name.log"
}

rm -rf "$site"
stage build 90 "$python" -m pip install --no-index --no-build-isolation --no-deps --target "$site" .
[ ${#failed[@]} -eq 0 ] || exit 1
stage info 15 "$python" -m gadkit info
OMP_NUM_THREADS=1 stage tests 120 "$python" -m pytest -q -n 8 -m gpu tests/ops tests/methods tests/testing \
  --ignore-glob '*/test_auto*' -k 'not auto' # its trees run on the CPU, and need LightGBM
# Without torch's caching allocator, each tensor has bounds of its own for the sanitizer to check.
PYTORCH_NO_CUDA_MEMORY_CACHING=1 stage sanitizer 90 compute-sanitizer --error-exitcode 1 --kernel-name kns=gadkit \
  "$python" -m pytest -q -m gpu tests/ops -k 'memory_layout or by_hand or hub or own_group'
stage benchmarks 130 "$python" -m gadkit bench --out "$logs/float32" --no-backward --peer torch --peer "tuned cuSPARSE" \
  --op laplacian-step --op normalised-product --op beta-bank --op grouped-mean
LINES_SHOWN=50 stage other-benchmarks 30 "$python" -m gadkit bench --quick --out "$logs/quick"

[ ${#failed[@]} -eq 0 ] || { echo "Failed or timed out: ${failed[*]}" >&2; exit 1; }
