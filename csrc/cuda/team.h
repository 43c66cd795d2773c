// Threads that share one task. A team's body runs in step: whatever differs between its threads stays inside the
// functions that it passes to `each`, `sum` and `pack`, which capture by value. So no thread can miss a shuffle or a
// barrier, and the host runs the body once per team, with an array where a GPU has one register per thread.
#pragma once

namespace gadkit::GADKIT_BACKEND {

constexpr int kWarp = 32;

#ifdef __CUDA_ARCH__
#define GADKIT_FOR_THREADS(rank) for (int rank = own_rank, once = 1; once; once = 0)
#define GADKIT_SHARED __shared__
#else
#define GADKIT_FOR_THREADS(rank) for (int rank = size - 1; rank >= 0; --rank)
#define GADKIT_SHARED
#endif

// A part of a warp, a warp, or a block. Teams that share a warp must take the same turns, so they may only `sum`, over
// ranges of one length.
template <int kSize>
class Team {
 public:
  static constexpr int size = kSize;
  const int own_rank;
  const bool is_spare;  // it only fills the last warp, and repeats the last task

  GADKIT_INLINE bool leads() const { return own_rank == 0 && !is_spare; }

  // Calls body(i) from begin to end. Afterwards the whole team sees what it wrote.
  template <class Body>
  GADKIT_INLINE void each(int64_t begin, int64_t end, Body body) const {
    count_steps((end - begin + size - 1) / size);
    GADKIT_FOR_THREADS(rank) for (int64_t i = begin + rank; i < end; i += size) body(i);
    barrier();
  }

  // The sum of term(i) from begin to end, in a fixed order.
  template <class Term>
  GADKIT_INLINE auto sum(int64_t begin, int64_t end, Term term) const {
    count_steps((end - begin + size - 1) / size);
    PerThread<decltype(term(begin))> sums, others;
    GADKIT_FOR_THREADS(rank) {
      sums[rank] = 0;
      for (int64_t i = begin + rank; i < end; i += size) sums[rank] += term(i);
    }
    GADKIT_UNROLL for (int distance = kInWarp / 2; distance; distance /= 2) {
      GADKIT_FOR_THREADS(rank) others[rank] = shuffle(sums, rank, distance);
      GADKIT_FOR_THREADS(rank) sums[rank] += others[rank];
    }
    return scan_warps(sums);
  }

  // Calls write(i, place) wherever keep(i) holds, with places that rise with i from `place` on; returns the next.
  // It takes `size` values of i at a time, and the team sees what was written before it takes more.
  template <class Keep, class Write>
  GADKIT_INLINE int64_t pack(int64_t begin, int64_t end, int64_t place, Keep keep, Write write) const {
    for (int64_t first = begin; first < end; first += size) {
      count_steps(1);
      PerThread<bool> kept;
      PerThread<int> in_own_warp, in_warps;
      GADKIT_FOR_THREADS(rank) kept[rank] = first + rank < end && keep(first + rank);
      GADKIT_FOR_THREADS(rank) count_votes(kept, rank, in_own_warp, in_warps);
      const int count = scan_warps(in_warps);
      GADKIT_FOR_THREADS(rank) if (kept[rank]) write(first + rank, place + in_warps[rank] + in_own_warp[rank]);
      place += count;
      barrier();
    }
    return place;
  }

 private:
  static constexpr int kInWarp = kSize < kWarp ? kSize : kWarp;

  template <class T>
  struct PerThread {
#ifdef __CUDA_ARCH__
    T value;
    GADKIT_INLINE T& operator[](int) { return value; }
#else
    T values[kSize];
    GADKIT_INLINE T& operator[](int rank) { return values[rank]; }
#endif
  };

  // Replaces each warp's value by the sum of those before it, and returns the sum of all.
  template <class T>
  GADKIT_INLINE T scan_warps(PerThread<T>& values) const {
    T total = values[0];
    if constexpr (kSize > kWarp) {
      GADKIT_SHARED T of_warp[kSize / kWarp];
      GADKIT_FOR_THREADS(rank) if (rank % kWarp == 0) of_warp[rank / kWarp] = values[rank];
      barrier();
      GADKIT_FOR_THREADS(rank) {
        total = 0;
        for (int warp = 0; warp < kSize / kWarp; total += of_warp[warp++])
          if (warp == rank / kWarp) values[rank] = total;
      }
      barrier();
    } else {
      GADKIT_FOR_THREADS(rank) values[rank] = 0;
    }
    return total;
  }

  // What follows is all that the host imitates.
#ifdef __CUDA_ARCH__
  GADKIT_INLINE void barrier() const {
    static_assert(kSize >= kWarp);
    kSize > kWarp ? __syncthreads() : __syncwarp();
  }

  template <class T>
  GADKIT_INLINE T shuffle(PerThread<T>& values, int, int distance) const {
    return __shfl_xor_sync(~0u, values.value, distance);
  }

  // How many threads of this warp vote for it: before this one, and in all.
  GADKIT_INLINE void count_votes(PerThread<bool>& votes, int rank, PerThread<int>& before, PerThread<int>& all) const {
    const unsigned bits = __ballot_sync(~0u, votes.value);
    before.value = __popc(bits & ((1u << rank % kWarp) - 1)), all.value = __popc(bits);
  }
#else
  GADKIT_INLINE void barrier() const { static_assert(kSize >= kWarp); }

  template <class T>
  GADKIT_INLINE T shuffle(PerThread<T>& values, int rank, int distance) const {
    return values[rank ^ distance];
  }

  GADKIT_INLINE void count_votes(PerThread<bool>& votes, int rank, PerThread<int>& before, PerThread<int>& all) const {
    if (rank % kWarp) return;
    int count = 0;
    for (int i = rank; i < rank + kWarp; count += votes[i++]) before[i] = count;
    for (int i = rank; i < rank + kWarp; ++i) all[i] = count;
  }
#endif
};

template <int kSize, class Body>
struct Teams {
  Body body;
  int64_t count;

  GADKIT_INLINE void operator()(int64_t thread) const {
    const auto task = int64_t(uint64_t(thread) / kSize);
    const auto rank = int(uint64_t(thread) % kSize);
#ifndef __CUDA_ARCH__
    if (rank) return;
#endif
    body(Team<kSize>{rank, task >= count}, smaller(task, count - 1));
  }
};

// Calls body(team, i) for every i below count.
template <int kSize = kWarp, class Body>
void for_each_team(const Call& call, int64_t count, const Body& body) {
  static_assert((kSize & (kSize - 1)) == 0 && (kSize <= kWarp || kSize >= kBlockThreads));
  const int64_t threads = (count * kSize + kWarp - 1) / kWarp * kWarp;
  launch_grid<(kSize > kWarp ? kSize : kBlockThreads)>(call, threads, Teams<kSize, Body>{body, count}, count);
}

// The same with the least part of a warp that has a thread for each of the `terms` that the body sums.
template <int kSize = 1, class Body>
void for_each_sum(const Call& call, int64_t count, int64_t terms, const Body& body) {
  if constexpr (kSize < kWarp)
    if (terms > kSize) return for_each_sum<2 * kSize>(call, count, terms, body);
  for_each_team<kSize>(call, count, body);
}

// Integer atomics, which return the earlier word. No result may depend on which thread comes first.
GADKIT_INLINE uint32_t fetch_or(uint32_t* word, uint32_t bits) {
#ifdef __CUDA_ARCH__
  return atomicOr(word, bits);
#else
  const uint32_t earlier = *word;
  return *word |= bits, earlier;
#endif
}

GADKIT_INLINE uint32_t replace_zero(uint32_t* word, uint32_t value) {
#ifdef __CUDA_ARCH__
  return atomicCAS(word, 0u, value);
#else
  return *word ? *word : fetch_or(word, value);
#endif
}

}  // namespace gadkit::GADKIT_BACKEND
