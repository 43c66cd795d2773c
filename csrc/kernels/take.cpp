// out[i] = values[order[i]], several times as fast on a CPU as torch's gathers of single numbers.
#include "../reduce.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

struct Take {
  const float* values;
  const int64_t* order;
  float* out;
  int64_t count;

  GADKIT_INLINE void operator()(int64_t i) const {
    prefetch_row(values + order[smaller(i + 4 * kPrefetchAhead, count - 1)], 1);
    out[i] = values[order[i]];
  }
};

}  // namespace

void take(const Call& call) {
  const Take body{call.pointer<float>("values"), call.pointer<int64_t>("order"), call.pointer<float>("out"),
                  call.length("order")};
  for_each(call, body.count, body, 1 << 14);
}

}  // namespace gadkit::GADKIT_BACKEND
