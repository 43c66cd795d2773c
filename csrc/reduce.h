// The inner loop of every walk. traversal.h describes the policies.
#pragma once
#include "backend.h"

namespace gadkit::GADKIT_BACKEND {

constexpr int kPrefetchAhead = 16;  // entries, where each takes long

constexpr int64_t kCachedElements = 1 << 21;

// A plain gather must run about 16 KB ahead to hide the wait for memory.
GADKIT_INLINE int64_t entries_ahead(int64_t width) {
  return larger<int64_t>(kPrefetchAhead, 4096 / larger<int64_t>(width, 32));
}

// Reduces `source.fetch(lane, entry)` over a range of entries, with `source.policy`.
template <int kState, class Source, class Lane>
GADKIT_INLINE auto reduce(const Source& source, Lane lane, int64_t entry, int64_t end) {
  constexpr int kChains = kState == 1 ? Lane::kChains : 1;
  constexpr int kInFlight = kState == 1 ? Lane::kInFlight : Lane::kInFlightOfMany;
  count_steps(end - entry);
  const auto& policy = source.policy;
  typename Source::State state{}, alternate{};
  for (; entry + kInFlight <= end; entry += kInFlight) {
    decltype(source.fetch(lane, entry)) items[kInFlight];
    GADKIT_UNROLL for (int i = 0; i < kInFlight; ++i) items[i] = source.fetch(lane, entry + i);
    GADKIT_UNROLL for (int i = 0; i < kInFlight; ++i) policy.add(i % kChains ? alternate : state, items[i]);
  }
  if constexpr (kInFlight > 1)
    for (; entry < end; ++entry) policy.add(state, source.fetch(lane, entry));
  if constexpr (kChains > 1) policy.merge(state, alternate);
  // Assigned part by part. The returned object lives in memory, where the loop's sums must not.
  typename Source::State result;
  result = state;
  return result;
}

}  // namespace gadkit::GADKIT_BACKEND
