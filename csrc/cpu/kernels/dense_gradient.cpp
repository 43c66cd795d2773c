// The gradients of dense.cpp, with weight as (outputs, inputs). Without `out` there was no activation.
// Each row of `sums` belongs to a fixed share of the rows, whatever the number of threads, and gains that share's
// (inputs, outputs) gradient of the weight followed by the bias's. `to_h` may be absent, or h itself.
#include "../product.h"

namespace gadkit::GADKIT_BACKEND {

void dense_gradient(const Call& call) {
  const float *h = call.pointer<float>("h"), *weight = call.pointer<float>("weight");
  const float *out = call.optional<float>("out"), *gradient = call.pointer<float>("gradient");
  const float slope = float(call.real("slope"));
  const int64_t rows = call.length("h"), inputs = call.integer("inputs"), outputs = call.length("weight");
  const int64_t shares = call.length("sums"), blocks = (rows + kBlockRows - 1) / kBlockRows;
  float *to_h = call.optional<float>("to_h"), *sums = call.pointer<float>("sums");
  float* scratch = call.scratch<float>(call.threads * kBlockRows * outputs);
  const Dropout drop(call);
  const bool changed = out || drop.threshold;

  const auto body = [=](int64_t share) {
    float *to_weight = sums + share * (inputs + 1) * outputs, *to_bias = to_weight + inputs * outputs;
    float* activated = scratch + worker() * kBlockRows * outputs;
    for (int64_t block = share * blocks / shares; block < (share + 1) * blocks / shares; ++block) {
      const int64_t first = block * kBlockRows, count = smaller(kBlockRows, rows - first);
      const float *given = gradient + first * outputs, *to_z = changed ? activated : given;
      with_tiles<4 * kVectorFloats>(outputs, [&](auto lane) {
        typename decltype(lane)::Values total{};
        for (int64_t at = 0; at < count * outputs; at += outputs) {
          auto values = lane.load(given + at);
          if (out) values = bent(lane.load(out + first * outputs + at), values, slope);
          // After a ReLU, the dropped are among the zeros.
          values = out && slope == 0 ? values * drop.scale : drop(lane, first * outputs + at, values);
          if (changed) lane.store(activated + at, values);
          total += values;
        }
        lane.store(to_bias, lane.load(to_bias) + total);
      });
      multiply({h + first * inputs, 1, inputs}, inputs, count, to_z, outputs, [=](auto lane, int64_t row, auto sum) {
        lane.store(to_weight + row * outputs, lane.load(to_weight + row * outputs) + sum);
      });
      if (!to_h) continue;
      multiply({to_z, outputs, 1}, count, outputs, weight, inputs,
               [=](auto lane, int64_t row, auto sum) { lane.store(to_h + (first + row) * inputs, sum); });
    }
  };
  for_each(call, shares, body, 1);
}

}  // namespace gadkit::GADKIT_BACKEND
