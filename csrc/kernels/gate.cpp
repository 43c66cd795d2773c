// out[e] += <readout, hidden(e)>, with the hidden layer of gate.h. A thread owns whole entries, so hubs need no plan.
#include "../gate.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

template <class Lanes>
struct Gate {
  GateLayer layer;
  Lanes lanes;
  const float* readout;
  float* out;

  GADKIT_INLINE void operator()(int64_t place) const {
    const int64_t entry = layer.first_entry + place, u = layer.columns[entry], v = layer.rows[entry];
    typename Lanes::Lane::Values sum{};
    for (int64_t index = 0; index < lanes.count(); ++index) {
      const auto lane = lanes.at(index);
      lane.prefetch(layer.sources + layer.node_ahead(entry) * layer.units);
      const auto input = lane.load(layer.shared_by(entry)) + layer.ends(lane, u, v);
      sum += where_positive(input, input) * (layer.mask(lane, u, v) * lane.load(readout));
    }
    out[entry] += total(sum);
  }
};

}  // namespace

void gate(const Call& call) {
  const GateLayer layer(call);
  with_lanes<float, 1>(layer.units, [&](auto lanes) {
    const Gate<decltype(lanes)> body{layer, lanes, call.pointer<float>("readout"), call.pointer<float>("out")};
    for_each(call, call.length("shared"), body, 1024);
  });
}

}  // namespace gadkit::GADKIT_BACKEND
