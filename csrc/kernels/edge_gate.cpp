// out[e] += <readout, hidden(e)>, with the hidden layer of edge_gate.h.
// A team owns whole entries, so hubs need no plan.
#include "../edge_gate.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

template <class Lanes>
struct Gate {
  GateLayer layer;
  Lanes lanes;
  const float* readout;
  float* out;

  template <class Team>
  GADKIT_INLINE void operator()(Team team, int64_t place) const {
    const int64_t entry = layer.first_entry + place, u = layer.columns[entry], v = layer.rows[entry];
    const float sum = team.sum(0, lanes.count(), [=](int64_t index) {
      const auto lane = lanes.at(index);
      lane.prefetch(layer.sources + layer.node_ahead(entry) * layer.units);
      const auto input = lane.load(layer.shared_by(entry)) + layer.ends(lane, u, v);
      return total(where_positive(input, input) * (layer.mask(lane, u, v) * lane.load(readout)));
    });
    if (team.leads()) out[entry] += sum;
  }
};

}  // namespace

void edge_gate(const Call& call) {
  const GateLayer layer(call);
  with_lanes<float, 1>(layer.units, [&](auto lanes) {
    const Gate<decltype(lanes)> body{layer, lanes, call.pointer<float>("readout"), call.pointer<float>("out")};
    for_each_sum(call, call.length("shared"), lanes.count(), body);
  });
}

}  // namespace gadkit::GADKIT_BACKEND
