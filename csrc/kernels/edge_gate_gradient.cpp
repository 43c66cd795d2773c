// The edge gate's gradient at its hidden layer, for a run of entries that starts at `first_entry`.
// The entry u → v also serves the edge v → u, whose gradient is `outward`, so a row collects all that its node is owed
// and nothing is scattered. Adds to the rows' gradients, and replaces `shared` by its own gradient. The caller
// multiplies all but `to_readout` by the readout.
#include "../edge_gate.h"
#include "../traversal.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

template <class Lane>
struct GateGradient {
  using Values = typename Lane::Values;
  struct State {
    Values to_target, to_source, to_readout;
  };
  // Only says where to look: GCC would pass this many vectors from `fetch` to `add` through memory.
  struct Item {
    Lane lane;
    int64_t node, entry;
  };

  GateLayer layer;
  const float *x, *inward, *outward;
  float *to_targets, *to_sources, *to_readout;
  int64_t width;

  explicit GateGradient(const Call& call)
      : layer(call),
        x(layer.sources),
        inward(call.pointer<float>("inward")),
        outward(call.pointer<float>("outward")),
        to_targets(call.pointer<float>("to_targets")),
        to_sources(call.pointer<float>("to_sources")),
        to_readout(call.pointer<float>("to_readout")),
        width(layer.units) {}

  GADKIT_INLINE Item fetch(Lane lane, int64_t node, int64_t entry) const {
    lane.prefetch(layer.targets + layer.node_ahead(entry) * width);
    return {lane, node, entry};
  }

  GADKIT_INLINE void add(State& state, const Item& item) const {
    const Lane lane = item.lane;
    const int64_t u = item.node, v = layer.rows[item.entry];
    Values shared = lane.load(layer.shared_by(item.entry));
    Values in = shared + layer.ends(lane, u, v), out = shared + layer.ends(lane, v, u);
    Values through_in = where_positive(in, layer.mask(lane, u, v) * inward[item.entry]);
    Values through_out = where_positive(out, layer.mask(lane, v, u) * outward[item.entry]);
    lane.store(layer.shared_by(item.entry), through_in + through_out);
    state.to_target += through_in, state.to_source += through_out, state.to_readout += through_in * in;
  }

  GADKIT_INLINE void merge(State& state, const State& other) const {
    state.to_target += other.to_target, state.to_source += other.to_source, state.to_readout += other.to_readout;
  }

  GADKIT_INLINE void finish(Lane lane, int64_t row, bool, const State& state) const {
    const int64_t at = row * width;
    lane.store(to_targets + at, lane.load(to_targets + at) + state.to_target);
    lane.store(to_sources + at, lane.load(to_sources + at) + state.to_source);
    lane.store(to_readout + at, lane.load(to_readout + at) + state.to_readout);
  }
};

}  // namespace

void edge_gate_gradient(const Call& call) {
  with_lanes<float, 3>(call.integer("width"), [&](auto lanes) {
    walk_rows<GateGradient<typename decltype(lanes)::Lane>, 3>(call, lanes);
  });
}

}  // namespace gadkit::GADKIT_BACKEND
