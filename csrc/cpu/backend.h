// The CPU back end, compiled once per instruction set into its own namespace.
// A thread owns whole rows and holds a tile of their columns in vector registers.
#pragma once
#ifdef _OPENMP
#include <omp.h>
#endif

#ifdef __AVX512F__
#include <immintrin.h>
#endif

#include "../call.h"

#define GADKIT_CPU
#define GADKIT_INLINE inline __attribute__((always_inline))
#define GADKIT_UNROLL _Pragma("GCC unroll 16")

#include "../pack.h"

namespace gadkit::GADKIT_BACKEND {

#if defined(__AVX512F__)
constexpr int kVectorFloats = 16;
#elif defined(__AVX2__)
constexpr int kVectorFloats = 8;
#else
constexpr int kVectorFloats = 4;
#endif

// Calls body(i) for every i below count, in any order. A thread takes `grain` of them at a time.
template <class Body>
void for_each(const Call& call, int64_t count, const Body& shared, int64_t grain = 64) {
  call.require_all_read();
  // Few, long turns keep the shared counter from costing more than short rows do.
  grain = larger(grain, count / (call.threads * 64));
#pragma omp parallel num_threads(call.threads) if (count > grain)
  {
    // A private copy cannot be aliased by stores, so its members stay in registers.
    const Body body = shared;
#pragma omp for schedule(dynamic, 1) nowait
    for (int64_t first = 0; first < count; first += grain)
      for (int64_t i = first, last = smaller(first + grain, count); i < last; ++i) body(i);
  }
}

// The team of cuda/team.h, which here is one thread.
struct Team {
  GADKIT_INLINE bool leads() const { return true; }

  template <class Body>
  GADKIT_INLINE void each(int64_t begin, int64_t end, Body body) const {
    for (int64_t i = begin; i < end; ++i) body(i);
  }

  template <class Term>
  GADKIT_INLINE auto sum(int64_t begin, int64_t end, Term term) const {
    decltype(term(begin)) result = 0;
    for (int64_t i = begin; i < end; ++i) result += term(i);
    return result;
  }
};

template <class Body>
void for_each_team(const Call& call, int64_t count, const Body& body, int64_t grain = 64) {
  for_each(call, count, [=](int64_t i) { body(Team{}, i); }, grain);
}

template <class Body>
void for_each_sum(const Call& call, int64_t count, int64_t /*terms*/, const Body& body) {
  for_each_team(call, count, body, 1024);
}

GADKIT_INLINE void count_steps(int64_t) {}

// Its user counts the places, which keeps that number in a register.
template <class T>
struct Stack {
  static constexpr int kRoom = 16;
  T items[kRoom];

  GADKIT_INLINE void push(int64_t place, const T& item) { items[place] = item; }
  GADKIT_INLINE T& pop(int64_t place) { return items[place]; }
};

// Which thread runs this body, for kernels that keep scratch memory per thread.
inline int64_t worker() {
#ifdef _OPENMP
  return omp_get_thread_num();
#else
  return 0;
#endif
}

template <class Element, int N>
struct VectorOf {
  typedef Element Type __attribute__((vector_size(N * sizeof(Element))));
};

// Two runs of kHalf columns, which overlap as needed to cover any width from kHalf to 2 kHalf without masks.
template <int kHalf>
struct Tile {
  static constexpr int kFloats = kHalf < kVectorFloats ? kHalf : kVectorFloats;
  static constexpr int kPerHalf = kHalf / kFloats;
  using Floats = typename VectorOf<float, kFloats>::Type;
  using Words = typename VectorOf<uint32_t, kFloats>::Type;
  using Halves = typename VectorOf<uint16_t, kFloats>::Type;
  using Lane = Tile;
  using Values = Pack<Floats, 2 * kPerHalf>;
  // Narrow tiles take neighbours in turns on two sums, or each addition would wait for the one before.
  static constexpr int kChains = kPerHalf <= 2 ? 2 : 1;
  static constexpr int kInFlight = kPerHalf == 1 ? 4 : kChains, kInFlightOfMany = 1;

  static constexpr int kColumns = 2 * kHalf;

  int64_t first, second;

  GADKIT_INLINE static constexpr Tile whole() { return {0, kHalf}; }
  GADKIT_INLINE int64_t count() const { return 1; }
  GADKIT_INLINE Tile at(int64_t) const { return *this; }
  GADKIT_INLINE bool leads() const { return first == 0; }

  template <class T>
  GADKIT_INLINE Values load(const T* row) const {
    Values values;
    GADKIT_UNROLL for (int i = 0; i < Values::kParts; ++i) values.part[i] = read(row + column(i));
    return values;
  }

  template <class T>
  GADKIT_INLINE void store(T* row, const Values& values) const {
    GADKIT_UNROLL for (int i = 0; i < Values::kParts; ++i) write(row + column(i), values.part[i]);
  }

  template <class T>
  GADKIT_INLINE void prefetch(const T* row) const {
    GADKIT_UNROLL for (int i = 0; i < 2 * kHalf; i += 64 / sizeof(T)) __builtin_prefetch(row + first + i);
    // A row of an odd width ends in one more line.
    __builtin_prefetch(row + second + kHalf - 1);
  }

  GADKIT_INLINE int64_t column(int i) const { return (i < kPerHalf ? first : second) + i % kPerHalf * kFloats; }

  GADKIT_INLINE static Floats read(const float* at) {
    Floats floats;
    __builtin_memcpy(&floats, at, sizeof floats);
    return floats;
  }
  GADKIT_INLINE static Floats read(const BFloat16* at) {
    Words words;
    GADKIT_UNROLL for (int i = 0; i < kFloats; ++i) words[i] = at[i].bits;
    return Floats(words << 16);
  }
  GADKIT_INLINE static void write(float* at, Floats floats) { __builtin_memcpy(at, &floats, sizeof floats); }
  GADKIT_INLINE static void write(BFloat16* at, Floats floats) {
    const Halves halves = narrowed(floats);
    __builtin_memcpy(at, &halves, sizeof halves);
  }
  GADKIT_INLINE static Halves narrowed(Floats floats) {
    return __builtin_convertvector(round_to_bfloat16(Words(floats)) >> 16, Halves);
  }
};

template <int kHalf, class Body>
void with_tile(int64_t first, int64_t columns, Body body) {
  if constexpr (kHalf > 1)
    if (columns <= kHalf) return with_tile<kHalf / 2>(first, columns, body);
  body(Tile<kHalf>{first, first + columns - kHalf});
}

template <int kHalf, class Body>
void with_tiles(int64_t width, Body body) {
  for (int64_t first = 0; first < width; first += 2 * kHalf)
    with_tile<kHalf>(first, smaller<int64_t>(2 * kHalf, width - first), body);
}

// The lane that serves a tile's columns with the fewest loads.
template <int kHalf>
GADKIT_INLINE Tile<kHalf> lane_for(Tile<kHalf> tile) {
  return tile;
}

#ifdef __AVX512F__
// From 9 to 16 columns in one masked vector.
struct Masked {
  using Full = Tile<16>;
  using Lane = Masked;
  using Values = Pack<Full::Floats, 1>;
  static constexpr int kChains = 2, kInFlight = 4, kInFlightOfMany = 1, kColumns = 16;

  int64_t first;
  __mmask16 mask;

  GADKIT_INLINE static constexpr Masked whole() { return {0, 0xffff}; }
  GADKIT_INLINE int64_t count() const { return 1; }
  GADKIT_INLINE Masked at(int64_t) const { return *this; }
  GADKIT_INLINE bool leads() const { return first == 0; }

  GADKIT_INLINE Values load(const float* row) const { return {Full::Floats(_mm512_maskz_loadu_ps(mask, row + first))}; }
  GADKIT_INLINE Values load(const BFloat16* row) const {
    const auto halves = Full::Halves(_mm256_maskz_loadu_epi16(mask, row + first));
    return {Full::Floats(__builtin_convertvector(halves, Full::Words) << 16)};
  }
  GADKIT_INLINE void store(float* row, const Values& values) const {
    _mm512_mask_storeu_ps(row + first, mask, __m512(values.part[0]));
  }
  GADKIT_INLINE void store(BFloat16* row, const Values& values) const {
    _mm256_mask_storeu_epi16(row + first, mask, __m256i(Full::narrowed(values.part[0])));
  }
  template <class T>
  GADKIT_INLINE void prefetch(const T* row) const {
    __builtin_prefetch(row + first), __builtin_prefetch(row + first + kColumns - 1);
  }
};

GADKIT_INLINE Masked lane_for(Tile<8> tile) {
  return {tile.first, __mmask16((1 << (tile.second + 8 - tile.first)) - 1)};
}
#endif

// Calls body(lanes) until every column is covered: here, once per tile. kState is how many values a reduction keeps
// in registers per column; eight vectors in all fit every instruction set.
template <class T, int kState, class Body>
void with_lanes(int64_t width, Body body) {
  with_tiles<kVectorFloats*(kState == 1 ? 4 : 2)>(width, [&](auto tile) {
    // A masked load past the end of a row still waits for that cache line.
    if (tile.second == tile.first + tile.kColumns / 2) return body(lane_for(tile));
    body(tile);
  });
}

template <class T>
GADKIT_INLINE T read_only(const T* address) {
  return *address;
}

template <class Lane, class T>
GADKIT_INLINE auto read_row(Lane lane, const T* x, int64_t node, int64_t width) {
  return lane.load(x + node * width);
}

GADKIT_INLINE float to_float(float value) { return value; }
GADKIT_INLINE float to_float(BFloat16 value) { return Tile<1>{0, 0}.load(&value).part[0][0]; }

template <class T>
GADKIT_INLINE void prefetch_row(const T* row, int64_t width) {
  for (int64_t i = 0; i < width; i += 64 / sizeof(T)) __builtin_prefetch(row + i);
  if (width & (width - 1)) __builtin_prefetch(row + width - 1);
}

// `value`, but NaN wherever `source` is.
template <class Floats>
GADKIT_INLINE Floats nan_with(Floats source, Floats value) {
  using Bits = decltype(source != source);
  return Floats(Bits(value) | (source != source));
}

template <class Floats, int N>
GADKIT_INLINE Pack<Floats, N> square_root(Pack<Floats, N> values) {
  GADKIT_UNROLL for (int i = 0; i < N; ++i)
    GADKIT_UNROLL for (unsigned k = 0; k < sizeof(Floats) / sizeof(float); ++k)
      values.part[i][k] = __builtin_sqrtf(values.part[i][k]);
  return values;
}

// Adds a vector's halves until kTo floats are left.
template <int kTo, class Floats>
GADKIT_INLINE auto folded(Floats values) {
  if constexpr (sizeof values <= kTo * sizeof(float)) {
    return values;
  } else {
    typename VectorOf<float, sizeof values / sizeof(float) / 2>::Type halves[2];
    __builtin_memcpy(halves, &values, sizeof values);
    return folded<kTo>(halves[0] + halves[1]);
  }
}

template <class Floats, int N>
GADKIT_INLINE float total(const Pack<Floats, N>& values) {
  Floats sum = values.part[0];
  GADKIT_UNROLL for (int i = 1; i < N; ++i) sum += values.part[i];
  const auto four = folded<4>(sum);
  float result = four[0];
  GADKIT_UNROLL for (unsigned k = 1; k < sizeof four / sizeof(float); ++k) result += four[k];
  return result;
}

// Dot products come in fours, which share the work of adding across a vector.
constexpr int kDotsAtOnce = 4;

template <int kFloats = kVectorFloats, class T>
GADKIT_INLINE void dots(const T* const* lefts, const T* const* rights, int64_t width, float* out) {
  using Lane = Tile<kFloats>;
  using Four = typename VectorOf<float, 4>::Type;
  if (width < kFloats) {
    if constexpr (kFloats > 4) return dots<kFloats / 2>(lefts, rights, width, out);
    GADKIT_UNROLL for (int j = 0; j < 4; ++j) {
      out[j] = 0;
      for (int64_t i = 0; i < width; ++i) out[j] += to_float(lefts[j][i]) * to_float(rights[j][i]);
    }
    return;
  }
  // The last vector comes first. It overlaps the one before it, so only its new columns count.
  const int64_t last = width - kFloats, end = (width - 1) / kFloats * kFloats;
  typename Lane::Floats sums[4], places;
  GADKIT_UNROLL for (int k = 0; k < kFloats; ++k) places[k] = float(k);
  GADKIT_UNROLL for (int j = 0; j < 4; ++j) {
    const auto products = Lane::read(lefts[j] + last) * Lane::read(rights[j] + last);
    sums[j] = places >= float(end - last) ? products : decltype(products){};
  }
  for (int64_t i = 0; i < end; i += kFloats)
    GADKIT_UNROLL for (int j = 0; j < 4; ++j) sums[j] += Lane::read(lefts[j] + i) * Lane::read(rights[j] + i);
  const auto pairs = [](Four a, Four b) { return Four{a[0], a[2], b[0], b[2]} + Four{a[1], a[3], b[1], b[3]}; };
  const Four result = pairs(pairs(folded<4>(sums[0]), folded<4>(sums[1])), pairs(folded<4>(sums[2]), folded<4>(sums[3])));
  __builtin_memcpy(out, &result, sizeof result);
}

}  // namespace gadkit::GADKIT_BACKEND
