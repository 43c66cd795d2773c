// The CUDA back end. A thread owns 16 bytes of one row, so neighbouring threads read a row together.
// Without nvcc the same bodies run one after another on the host, which tests them where there is no GPU.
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

#ifdef __CUDACC__
template <int kThreads, class Body>
__global__ void __launch_bounds__(kThreads) run_grid(int64_t count, const __grid_constant__ Body body) {
  const int64_t index = int64_t(blockIdx.x) * kThreads + threadIdx.x;
  if (index < count) body(index);
}

GADKIT_INLINE void count_steps(int64_t) {}
#else
inline thread_local int64_t steps;
// Every loop whose length depends on the graph counts its turns, for Call::report_grid.
inline void count_steps(int64_t count) { steps += count; }
#endif

template <int kThreads, class Body>
void launch_grid(const Call& call, int64_t count, const Body& body, [[maybe_unused]] int64_t tasks) {
  call.require_all_read();
  const int64_t blocks = (count + kThreads - 1) / kThreads;
  if (blocks == 0) return;
  if (blocks > INT32_MAX) fail("the input needs more threads than one CUDA grid has");
#ifdef __CUDACC__
  run_grid<kThreads><<<unsigned(blocks), kThreads, 0, static_cast<cudaStream_t>(call.stream)>>>(count, body);
  const cudaError_t status = cudaGetLastError();
  if (status != cudaSuccess) fail(cudaGetErrorString(status));
#else
  int64_t longest = 0, &taken = steps;
  // Backwards, so that a body which relies on the order of threads fails its tests.
  for (int64_t index = count - 1; index >= 0; --index) taken = 0, body(index), longest = larger(longest, taken);
  call.report_grid(count, tasks, longest);
#endif
}

// Calls body(i) for every i below count, one thread each.
template <class Body>
void for_each(const Call& call, int64_t count, const Body& body, int64_t /*grain*/ = 0) {
  launch_grid<kBlockThreads>(call, count, body, count);
}

// Its items move instead of an index, which would put them in local memory.
template <class T>
struct Stack {
  static constexpr int kRoom = 4;
  T items[kRoom]{};

  GADKIT_INLINE void push(int64_t /*place*/, const T& item) {
    GADKIT_UNROLL for (int i = kRoom - 1; i > 0; --i) items[i] = items[i - 1];
    items[0] = item;
  }
  GADKIT_INLINE T pop(int64_t /*place*/) {
    const T top = items[0];
    GADKIT_UNROLL for (int i = 1; i < kRoom; ++i) items[i - 1] = items[i];
    return top;
  }
};

// For memory that no thread of this launch writes.
template <class T>
GADKIT_INLINE T read_only(const T* address) {
#ifdef __CUDA_ARCH__
  const auto as = [=](auto word) {
    static_assert(sizeof word == sizeof(T));
    word = __ldg(reinterpret_cast<const decltype(word)*>(address));
    T value;
    memcpy(&value, &word, sizeof value);
    return value;
  };
  if constexpr (sizeof(T) == 16) return as(uint4{});
  else if constexpr (sizeof(T) == 8) return as(uint2{});
  else if constexpr (sizeof(T) == 4) return as(uint32_t{});
  else return as(uint16_t{});
#else
  return *address;
#endif
}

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
    return widened(*Chunk<T, N>::at(row + first));
  }

  template <class T>
  GADKIT_INLINE static Values widened(const Chunk<T, N> chunk) {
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

// `lane.load` from a row of x, which the launch must not write. 32-bit factors make its address one instruction.
template <int N, class T>
GADKIT_INLINE Pack<float, N> read_row(Columns<N> lane, const T* x, int64_t node, int64_t width) {
  const uint64_t bytes = uint64_t(uint32_t(node)) * uint32_t(width * sizeof(T));
  const char* at = reinterpret_cast<const char*>(x + lane.first) + bytes;
  return lane.widened(read_only(Chunk<T, N>::at(reinterpret_cast<const T*>(at))));
}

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
  if (width >= 1 << 30) fail("rows are too wide for a GPU");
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

}  // namespace gadkit::GADKIT_BACKEND

#include "team.h"
