// The CUDA back end. A thread owns 16 bytes of one row, so neighbouring threads read a row together.
// Without nvcc the same bodies run thread by thread on the host, which tests their indexing where there is no GPU.
#pragma once
#include <math.h>
#include <string.h>

#include "../call.h"

#ifdef __CUDACC__
#include <cuda_runtime.h>
#define GADKIT_INLINE __host__ __device__ __forceinline__
#else
#define GADKIT_INLINE inline
#endif
#ifdef __CUDA_ARCH__
#define GADKIT_UNROLL _Pragma("unroll")
#else
#define GADKIT_UNROLL
#endif

#include "../pack.h"

namespace gadkit::GADKIT_BACKEND {

constexpr int kBlockThreads = 128;

template <class Body>
GADKIT_INLINE void run_thread(int64_t block, int thread, int64_t count, const Body& body) {
  const int64_t index = block * kBlockThreads + thread;
  if (index < count) body(index);
}

#ifdef __CUDACC__
template <class Body>
__global__ void __launch_bounds__(kBlockThreads) run_grid(int64_t count, const __grid_constant__ Body body) {
  run_thread(blockIdx.x, threadIdx.x, count, body);
}
#endif

// Calls body(i) for every i below count, one thread each.
template <class Body>
void for_each(const Call& call, int64_t count, const Body& body, int64_t /*grain*/ = 0) {
  const int64_t blocks = (count + kBlockThreads - 1) / kBlockThreads;
  if (blocks == 0) return;
  if (blocks > INT32_MAX) fail("the input needs more threads than one CUDA grid has");
#ifdef __CUDACC__
  run_grid<<<unsigned(blocks), kBlockThreads, 0, static_cast<cudaStream_t>(call.stream)>>>(count, body);
  const cudaError_t status = cudaGetLastError();
  if (status != cudaSuccess) fail(cudaGetErrorString(status));
#else
  // Backwards, so that a body which relies on the order of threads fails its tests.
  for (int64_t block = blocks - 1; block >= 0; --block)
    for (int thread = kBlockThreads - 1; thread >= 0; --thread) run_thread(block, thread, count, body);
#endif
}

// How many bodies run at once, for kernels that keep scratch memory per worker.
inline int64_t workers(const Call&) { return 1 << 14; }

GADKIT_INLINE float to_float(float value) { return value; }
GADKIT_INLINE float to_float(BFloat16 value) {
  const uint32_t bits = uint32_t(value.bits) << 16;
  float result;
  memcpy(&result, &bits, sizeof result);
  return result;
}

GADKIT_INLINE void assign(float& target, float value) { target = value; }
GADKIT_INLINE void assign(BFloat16& target, float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  target.bits = uint16_t(round_to_bfloat16(bits) >> 16);
}

// N elements that move in as few instructions as their size allows.
template <class T, int N>
struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Chunk {
  T element[N];

  GADKIT_INLINE static Chunk* at(const T* address) {
#ifndef __CUDACC__
    if (reinterpret_cast<uintptr_t>(address) % alignof(Chunk)) fail("misaligned address");
#endif
    return reinterpret_cast<Chunk*>(const_cast<T*>(address));
  }
};

// N adjacent columns.
template <int N>
struct Columns {
  using Values = Pack<float, N>;
  static constexpr int kChains = 1;
  // Independent loads issued before the first is used, for reductions of one value per column and of many.
  static constexpr int kInFlight = 8, kInFlightOfMany = 4;

  int64_t first;

  GADKIT_INLINE bool leads() const { return first == 0; }

  template <class T>
  GADKIT_INLINE Values load(const T* row) const {
    const Chunk<T, N> chunk = *Chunk<T, N>::at(row + first);
    Values values;
    GADKIT_UNROLL for (int i = 0; i < N; ++i) values.part[i] = to_float(chunk.element[i]);
    return values;
  }

  template <class T>
  GADKIT_INLINE void store(T* row, const Values& values) const {
    Chunk<T, N> chunk;
    GADKIT_UNROLL for (int i = 0; i < N; ++i) assign(chunk.element[i], values.part[i]);
    *Chunk<T, N>::at(row + first) = chunk;
  }

  template <class T>
  GADKIT_INLINE void prefetch(const T*) const {}
};

template <int N>
struct Lanes {
  using Lane = Columns<N>;
  int64_t per_row;
  GADKIT_INLINE int64_t count() const { return per_row; }
  GADKIT_INLINE Lane at(int64_t index) const { return {index * N}; }
};

// Calls body(lanes) until every column is covered: here, once. kState is how many values a reduction keeps in
// registers per column. Widths that 16-byte loads do not divide take two columns per thread, or one.
template <class T, int kState, class Body>
void with_lanes(int64_t width, Body body) {
  constexpr int kWide = kState == 1 ? 16 / sizeof(T) : 4;
  if (width % kWide == 0) return body(Lanes<kWide>{width / kWide});
  if (width % 2 == 0) return body(Lanes<2>{width / 2});
  body(Lanes<1>{width});
}

template <class T>
GADKIT_INLINE void prefetch_row(const T*, int64_t) {}

// `value`, but NaN if `source` is.
GADKIT_INLINE float nan_with(float source, float value) { return source != source ? source : value; }

template <int N>
GADKIT_INLINE Pack<float, N> square_root(Pack<float, N> values) {
  GADKIT_UNROLL for (int i = 0; i < N; ++i) values.part[i] = sqrtf(values.part[i]);
  return values;
}

template <int N>
GADKIT_INLINE float total(const Pack<float, N>& values) {
  float sum = 0;
  GADKIT_UNROLL for (int i = 0; i < N; ++i) sum += values.part[i];
  return sum;
}

template <int N, class T>
GADKIT_INLINE float dot_by(const T* left, const T* right, int64_t width) {
  Pack<float, N> sums{};
  for (Columns<N> lane{0}; lane.first < width; lane.first += N) sums += lane.load(left) * lane.load(right);
  return total(sums);
}

constexpr int kDotsAtOnce = 1;

template <class T>
GADKIT_INLINE void dots(const T* const* lefts, const T* const* rights, int64_t width, float* out) {
  constexpr int kWide = 16 / sizeof(T);
  *out = width % kWide ? dot_by<1>(*lefts, *rights, width) : dot_by<kWide>(*lefts, *rights, width);
}

}  // namespace gadkit::GADKIT_BACKEND
