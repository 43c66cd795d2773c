#!/usr/bin/env bash
# Checks the checkout on a machine with a GPU. It needs no network, and installs only into build/.
#
#   scripts/check-gpu.sh [--within SECONDS] [--wheels FOLDER] [STAGE...]
#
# Without a name, every stage runs. The build comes first unless it is up to date. --within stops the run by then, and
# --wheels holds packages that the machine lacks. Logs and summary.txt grow in $OUT, or build/gpu, as the run goes.
set -uo pipefail
STAGES=(tests commands ranks sanitizer ops epoch other-ops)
# For a stage to write what it has, once it is told to stop.
GRACE_SECONDS=20

within='' wheels='' chosen=()
while [ $# -gt 0 ]; do
  case $1 in
    --within) within=${2:?} && shift ;;
    --wheels) wheels=$(realpath -e "${2:?}") && shift || exit 2 ;;
    *) chosen+=("$1") ;;
  esac
  shift
done
[[ $within =~ ^[0-9]*$ ]] || { echo "--within takes whole seconds." >&2; exit 2; }
for name in "${chosen[@]}"; do
  [[ " build ${STAGES[*]} " == *" $name "* ]] || { echo "Unknown stage $name. Choose from: build ${STAGES[*]}" >&2; exit 2; }
done
[ ${#chosen[@]} -gt 0 ] || chosen=("${STAGES[@]}")

logs=$(realpath -m "${OUT:-$(dirname "$0")/../build/gpu}")
cd "$(dirname "$0")/.."
export python=${PYTHON:-python3} site=$PWD/build/gpu-site work=$PWD/build/gpu-work
export PYTHONPATH=$site:$PWD/build/gpu-wheels${PYTHONPATH:+:$PYTHONPATH} PYTHONSAFEPATH=1 PYTHONUNBUFFERED=1
cores=$(OMP_NUM_THREADS= nproc)
workers=$((cores < 8 ? cores : 8))
mkdir -p "$logs"
: >"$logs/summary.txt"
status=0 running='' stopped=''
trap 'stopped=1; [ -z "$running" ] || kill -s "$signal" "$running"' INT TERM

note() { echo "$*" | tee -a "$logs/summary.txt"; }
fail() { note "$*"; status=1; return 1; }

# step NAME COMMAND...: pytest reports its failures so far only on INT, so `signal` says how to stop the command.
step() {
  local name=$1 signal=${signal:-TERM} start=$SECONDS left=0 result
  shift
  [ -z "$within" ] || left=$((within - GRACE_SECONDS - SECONDS))
  if [ -n "$stopped" ] || { [ -n "$within" ] && [ $left -le 0 ]; }; then
    fail "$name: not started"
    return
  fi
  echo "== $name"
  timeout --signal "$signal" --kill-after $GRACE_SECONDS $left "$@" >"$logs/$name.log" 2>&1 &
  running=$!
  wait $running
  result=$?
  # A signal ends the first wait.
  [ -z "$stopped" ] || { wait $running; result=124; }
  running=''
  tail -n 12 "$logs/$name.log" | cut -c 1-200
  case $result in
    0) note "$name: passed in $((SECONDS - start)) s" ;;
    124 | 137) fail "$name: cut off after $((SECONDS - start)) s; $name.log has what was done" ;;
    *) fail "$name: FAILED; see $name.log" ;;
  esac
}

stage_build() {
  local sources
  sources=$(find csrc gadkit plugins CMakeLists.txt setup.py pyproject.toml -type f ! -name '*.pyc' ! -name '*.so' -print0 |
    sort -z | xargs -0 sha256sum | sha256sum)
  [ "$(cat "$site/sources" 2>/dev/null)" != "$CUDAARCHS $sources" ] || return 0
  # setuptools would also pack what an earlier build left.
  rm -rf "$site" build/lib.*
  GADKIT_CUDA=1 PIP_NO_INDEX=1 step build bash -c \
    '"$python" -m pip install -v --no-build-isolation --no-deps --target "$site" . && "$python" -m gadkit info' &&
    echo "$CUDAARCHS $sources" >"$site/sources"
}

stage_tests() {
  OMP_NUM_THREADS=1 signal=INT step tests "$python" -m pytest -v -m gpu -n $workers --continue-on-collection-errors
}

use_detector() {
  local tables=(--nodes "$work/accounts.csv" --edges "$work/transactions.csv" --device cuda) out=$work/$1
  {
    "$python" -m gadkit fit "${tables[@]}" --label fraud --link-by device --out "$out" --detector "$@" &&
      test -s "$out/report.html" &&
      "$python" -m gadkit score "$out/model.gadkit" "${tables[@]}" --out "$out/again.csv" &&
      "$python" -m gadkit explain "$out/model.gadkit" "${tables[@]}" --node acct-0042
  } >"$out.log" 2>&1 && echo "$1: passed" || { echo "$1: FAILED" && tail -n 30 "$out.log" && false; }
}
export -f use_detector

with_demo_tables() {
  [ -s "$work/scores.csv" ] || step demo "$python" -m gadkit demo --out "$work"
}

stage_commands() {
  local detectors='
import gadkit, gadkit.hooks
for name in gadkit.hooks.registry().names("detector"):
    print(name + " --set epochs=5" * ("epochs" in gadkit.detector(name).all_settings()))'
  with_demo_tables && OMP_NUM_THREADS=1 step commands bash -o pipefail -c \
    '"$python" -c "$0" | xargs -L 1 -P "$1" bash -c "use_detector \"\$@\"" -' "$detectors" $workers
}

stage_ranks() {
  [ "$gpus" -gt 1 ] || { note "ranks: skipped, since NCCL needs two GPUs"; return; }
  with_demo_tables && step ranks "$python" -m torch.distributed.run --nproc-per-node 2 -m gadkit fit --device cuda \
    --nodes "$work/accounts.csv" --edges "$work/transactions.csv" --label fraud --link-by device \
    --detector bwgnn --set epochs=5 --timeout 60 --out "$work/ranks"
}

stage_sanitizer() {
  local tool selection='not (compiles or opcheck or captur or two_to_the_31)'
  for tool in memcheck synccheck racecheck; do
    # Without torch's caching allocator, each tensor has bounds of its own to check.
    PYTORCH_NO_CUDA_MEMORY_CACHING=1 OMP_NUM_THREADS=1 signal=INT step $tool \
      compute-sanitizer --tool $tool --target-processes all --error-exitcode 1 --kernel-name kns=gadkit \
      "$python" -m pytest -v -m gpu -n $workers tests/ops -k "$selection"
    selection='memory_layout or by_hand or hub or own_group'
  done
}

stage_ops() {
  rm -rf "$logs/ops"
  step ops "$python" -m gadkit bench --out "$logs/ops" --device cuda --no-backward --peer torch --peer "tuned cuSPARSE" \
    --op laplacian-step --op normalised-product
  "$python" scripts/gpu-targets.py "$logs/ops/bench.json" | tee -a "$logs/summary.txt" || status=1
}

stage_epoch() {
  rm -f "$logs/epoch.log"
  step epoch "$python" benchmarks/bwgnn_epoch.py
  "$python" scripts/gpu-targets.py "$logs/epoch.log" | tee -a "$logs/summary.txt" || status=1
}

stage_other-ops() {
  step other-ops "$python" -m gadkit bench --out "$logs/other-ops" --device cuda --quick
}

if [ -n "$wheels" ]; then
  "$python" -m pip install -q --no-index --no-deps --no-compile --upgrade --target build/gpu-wheels "$wheels"/*.whl || exit
fi
"$python" scripts/gpu-needs.py | tee -a "$logs/summary.txt"
read -r CUDAARCHS gpus < <("$python" -c '
import torch
card = torch.cuda.get_device_properties(0)
print(f"{card.major}{card.minor}", torch.cuda.device_count())' 2>/dev/null) || fail "torch sees no GPU here." || exit
export CUDAARCHS

rm -rf "$work"
if stage_build; then
  for name in "${chosen[@]}"; do
    [ "$name" = build ] || "stage_$name"
  done
fi
printf '\n== Summary\n'
cat "$logs/summary.txt"
exit $status
