// The walk over a dense relation on a CPU, where the gathered rows come from the nearest caches instead of the last.
// Columns are copied side by side into a panel, at most 32 at a time. A thread takes a band of rows and visits one
// block of the panel's nodes after another. A segment is what one row reads from one block; see kernels/tiles.cpp.
// It serves the policies whose `fetch` reads nothing by node but x. Entries are numbered in the order of the segments.
#pragma once
#include "../reduce.h"

namespace gadkit::GADKIT_BACKEND {

struct Segment {
  uint16_t row, length;
};

constexpr int kSegmentsAhead = 4;

template <class Policy>
struct SegmentSource {
  using State = typename Policy::State;
  Policy policy;
  const uint16_t* nodes;

  template <class Lane>
  GADKIT_INLINE auto fetch(Lane lane, int64_t entry) const {
    return policy.fetch(lane, nodes[entry], entry);
  }
};

template <class Policy, int kState, class T, class Lane>
void walk_panel(const Call& call, Lane lane, T* panel, void* scratch) {
  using State = typename Policy::State;
  const Policy policy(call);
  const int64_t *offsets = call.pointer<int64_t>("offsets"), *bands = call.pointer<int64_t>("bands");
  const auto* segments = reinterpret_cast<const Segment*>(call.pointer<int32_t>("segments"));
  const uint16_t* nodes = call.pointer<uint16_t>("nodes");
  const float *scale = call.optional<float>("source_scale");
  const int64_t sources = call.length("x"), block = call.integer("block"), blocks = (sources + block - 1) / block;
  const int64_t tallest = call.integer("tallest_band");
  constexpr Lane kWhole = Lane::whole();

  const auto copy = [=](int64_t node) {
    kWhole.store(panel + node * Lane::kColumns, lane.load(policy.x + node * policy.width) * (scale ? scale[node] : 1.f));
  };
  for_each(call, sources, copy, 1024);

  const auto walk_band = [=](int64_t band) {
    const int64_t first_row = bands[band], rows = bands[band + 1] - first_row;
    int64_t entry = offsets[first_row];
    State* states = static_cast<State*>(scratch) + worker() * tallest;
    for (int64_t row = 0; row < rows; ++row) states[row] = State{};
    SegmentSource<Policy> source{policy, nodes};
    source.policy.width = Lane::kColumns;
    for (int64_t index = 0; index < blocks; ++index) {
      source.policy.x = panel + index * block * Lane::kColumns;
      const Segment* segment = segments + first_row * blocks + index * rows;
      for (const Segment* end = segment + rows; segment < end && segment->length; ++segment) {
        const Segment ahead = *smaller(segment + kSegmentsAhead, end - 1);
        kWhole.prefetch(reinterpret_cast<const float*>(states + ahead.row));
        State state = reduce<kState>(source, kWhole, entry, entry + segment->length);
        entry += segment->length;
        policy.merge(states[segment->row], state);
      }
    }
    for (int64_t row = first_row; row < first_row + rows; ++row)
      policy.finish(lane, row, offsets[row + 1] > offsets[row], states[row - first_row]);
  };
  for_each(call, call.length("bands") - 1, walk_band, 1);
}

template <template <class, class> class Policy, int kState, class T>
static void walk_tiles(const Call& call) {
  constexpr int kHalf = 16;
  T* panel = call.scratch<T>(call.length("x") * 2 * kHalf);
  auto* states = call.scratch<typename Policy<T, Tile<kHalf>>::State>(call.threads * call.integer("tallest_band"));
  with_tiles<kHalf>(call.integer("width"), [&](auto tile) {
    walk_panel<Policy<T, decltype(lane_for(tile))>, kState>(call, lane_for(tile), panel, states);
  });
}

}  // namespace gadkit::GADKIT_BACKEND
