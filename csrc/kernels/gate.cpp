// out[e] += <readout, hidden(e)>, with the hidden layer of gate.h. A thread owns whole entries, so hubs need no plan.
// If `reverse` gives each entry's opposite, one thread serves both, since they share the costly projection.
#include "../gate.h"

#include <string.h>

namespace gadkit::GADKIT_BACKEND {
namespace {

template <class Part, int N>
GADKIT_INLINE float total(const Pack<Part, N>& values) {
  constexpr int kFloats = sizeof(Part) / sizeof(float);
  Part sum = values.part[0];
  GADKIT_UNROLL for (int i = 1; i < N; ++i) sum += values.part[i];
  float flat[kFloats];
  memcpy(flat, &sum, sizeof flat);
  float result = flat[0];
  GADKIT_UNROLL for (int i = 1; i < kFloats; ++i) result += flat[i];
  return result;
}

template <class Lanes>
struct Gate {
  GateLayer layer;
  Lanes lanes;
  const int32_t* columns;
  const int64_t* reverse;
  float* out;

  template <class Lane>
  GADKIT_INLINE float read_out(Lane lane, const typename Lane::Values& shared, int64_t u, int64_t v) const {
    auto input = shared + layer.ends(lane, u, v);
    return total(where_positive(input, input) * (layer.mask(lane, u, v) * lane.load(layer.readout)));
  }

  GADKIT_INLINE void operator()(int64_t entry) const {
    const int64_t u = columns[entry], v = layer.rows[entry];
    if (reverse && u > v) return;
    for (int64_t index = 0; index < lanes.count(); ++index) {
      const auto lane = lanes.at(index);
      auto shared = layer.project(lane, u, v);
      out[entry] += read_out(lane, shared, u, v);
      if (reverse && u < v) out[reverse[entry]] += read_out(lane, shared, v, u);
    }
  }
};

}  // namespace

void gate(const Call& call) {
  const GateLayer layer(call);
  with_lanes<float, 1>(layer.units, [&](auto lanes) {
    const Gate<decltype(lanes)> body{layer, lanes, call.pointer<int32_t>("columns"), call.pointer<int64_t>("reverse"),
                                     call.pointer<float>("out")};
    for_each(call, call.length("rows"), body, 1024);
  });
}

}  // namespace gadkit::GADKIT_BACKEND
