#!/usr/bin/env bash
# Builds the sdist into dist/, and the wheel from it. The compilers' output is kept in build/dist.log.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PWD/.venv/bin:$PATH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p build dist

# A wheel needs the glibc that it was built against. 2.28 is what torch's and LightGBM's wheels need.
if [ "$(uname -sm)" = "Linux x86_64" ] && [ -z "${CXX:-}" ] && command -v micromamba >/dev/null; then
  micromamba create -q -y -p "$work/gcc" -c conda-forge gxx_impl_linux-64=12 sysroot_linux-64=2.28
  export CXX=$work/gcc/bin/x86_64-conda-linux-gnu-g++
  export CUDAHOSTCXX=$CXX LDFLAGS="-static-libstdc++ -Wl,--exclude-libs,ALL ${LDFLAGS:-}"
fi

CUDAFLAGS="-Xptxas=-v ${CUDAFLAGS:-}" python -m build --outdir "$work" >build/dist.log 2>&1 || {
  tail -n 60 build/dist.log >&2
  exit 1
}
grep '^Building gadkit for the CPU only' build/dist.log || true
mv "$work"/*.tar.gz dist

if [ "$(uname -s)" != Linux ]; then
  mv "$work"/*.whl dist
else
  # conda-forge's GCC records its own folder as the place to look for libraries.
  wheel unpack --dest "$work/unpacked" "$work"/*.whl >/dev/null
  patchelf --remove-rpath "$work"/unpacked/*/gadkit/_C.*.so
  wheel pack --dest-dir "$work" "$work"/unpacked/* >/dev/null
  # The kernels run on torch's OpenMP threads. A copy of libgomp in the wheel would start a second pool.
  auditwheel repair --exclude libgomp.so.1 --wheel-dir dist "$work"/*.whl
fi
ls dist
