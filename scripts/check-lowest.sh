#!/usr/bin/env bash
# Runs a short, broad set of tests on the lowest releases that pyproject.toml allows.
# Usage: check-lowest.sh WHEEL [PYTEST ARGUMENTS], where the arguments replace that set.
set -euo pipefail
wheel=$(realpath "$1")
shift
cd "$(dirname "$0")/.."
uv=${UV:-uv}
# With torch's CUDA libraries the environment takes 6 GB, so nothing of it is kept or cached.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export UV_CACHE_DIR=$work/cache VIRTUAL_ENV=$work/venv

"$uv" venv -q --python "${PYTHON:-python3}" "$VIRTUAL_ENV"
"$uv" pip compile -q --resolution lowest-direct --no-deps --no-header --no-annotate pyproject.toml | tee "$work/lowest.txt"
# All else, the test tools included, is as new as those releases allow.
"$uv" pip install -q --constraints "$work/lowest.txt" "gadkit[test] @ $wheel"

# Every reader and writer, every detector's fit, resume and model file, the command line, and the docs' examples.
[ $# -gt 0 ] || set -- tests/io tests/features tests/cli/test_fit_and_score.py tests/test_docs.py \
  tests/training/test_{checkpoints,metrics,model_file,released_models,torch_state}.py tests/ops/test_laplacian_polynomial.py
OMP_NUM_THREADS=1 PYTHONSAFEPATH=1 "$VIRTUAL_ENV/bin/pytest" -q --numprocesses auto --maxprocesses 4 --dist worksteal "$@"
