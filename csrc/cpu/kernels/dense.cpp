// out = dropout(max(z, slope z)) with z = h weight + bias, where weight is (inputs, outputs).
#include "../product.h"

namespace gadkit::GADKIT_BACKEND {

void dense(const Call& call) {
  const float *h = call.pointer<float>("h"), *weight = call.pointer<float>("weight");
  const float *bias = call.optional<float>("bias"), slope = float(call.real("slope"));
  float* out = call.pointer<float>("out");
  const int64_t rows = call.length("h"), inputs = call.length("weight"), outputs = call.integer("outputs");
  const Dropout drop(call);

  const auto body = [=](int64_t block) {
    const int64_t first = block * kBlockRows;
    const auto finish = [=](auto lane, int64_t row, auto z) {
      if (bias) z += lane.load(bias);
      const int64_t place = (first + row) * outputs;
      lane.store(out + place, drop(lane, place, slope == 1 ? z : bent(z, z, slope)));
    };
    multiply({h + first * inputs, inputs, 1}, smaller(kBlockRows, rows - first), inputs, weight, outputs, finish);
  };
  for_each(call, (rows + kBlockRows - 1) / kBlockRows, body, 2);
}

}  // namespace gadkit::GADKIT_BACKEND
