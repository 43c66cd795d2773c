// out[e] = |x[rows[e]] - x[columns[e]]|
#include "../reduce.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

template <class Lanes>
struct Difference {
  const int32_t *rows, *columns;
  const float* x;
  float* out;
  int64_t width, entries;
  Lanes lanes;

  GADKIT_INLINE void operator()(int64_t thread) const {
    const int64_t entry = thread / lanes.count();
    const auto lane = lanes.at(thread % lanes.count());
    lane.prefetch(x + columns[smaller(entry + kPrefetchAhead, entries - 1)] * width);
    auto values = lane.load(x + rows[entry] * width) - lane.load(x + columns[entry] * width);
    GADKIT_UNROLL for (int i = 0; i < decltype(values)::kParts; ++i)
      values.part[i] = values.part[i] > -values.part[i] ? values.part[i] : -values.part[i];
    lane.store(out + entry * width, values);
  }
};

}  // namespace

void edge_difference(const Call& call) {
  const int64_t width = call.integer("width"), entries = call.length("rows");
  with_lanes<float, 1>(width, [&](auto lanes) {
    const Difference<decltype(lanes)> body{call.pointer<int32_t>("rows"), call.pointer<int32_t>("columns"),
                                           call.pointer<float>("x"), call.pointer<float>("out"), width, entries, lanes};
    for_each(call, entries * lanes.count(), body, 1024);
  });
}

}  // namespace gadkit::GADKIT_BACKEND
