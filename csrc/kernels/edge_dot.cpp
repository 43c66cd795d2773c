// out[e] = <left[rows[e]], right[columns[e]]>. A thread owns whole entries, so hubs need no plan.
#include "../reduce.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

template <class T>
struct EdgeDot {
  const int32_t *rows, *columns;
  const T *left, *right;
  float* out;
  int64_t width, entries;

  GADKIT_INLINE void operator()(int64_t batch) const {
    const int64_t first = batch * kDotsAtOnce;
    const T *lefts[kDotsAtOnce], *rights[kDotsAtOnce];
    GADKIT_UNROLL for (int i = 0; i < kDotsAtOnce; ++i) {
      const int64_t entry = smaller(first + i, entries - 1);
      lefts[i] = left + rows[entry] * width, rights[i] = right + columns[entry] * width;
      prefetch_row(right + columns[smaller(entry + kPrefetchAhead, entries - 1)] * width, width);
    }
    float sums[kDotsAtOnce];
    dots(lefts, rights, width, sums);
    GADKIT_UNROLL for (int i = 0; i < kDotsAtOnce; ++i)
      if (first + i < entries) out[first + i] = sums[i];
  }
};

}  // namespace

void edge_dot(const Call& call) {
  with_element_type(call, "left", [&](auto element) {
    using T = decltype(element);
    const EdgeDot<T> body{call.pointer<int32_t>("rows"), call.pointer<int32_t>("columns"), call.pointer<T>("left"),
                          call.pointer<T>("right"),      call.pointer<float>("out"),       call.integer("width"),
                          call.length("rows")};
    for_each(call, (body.entries + kDotsAtOnce - 1) / kDotsAtOnce, body, 1024);
  });
}

}  // namespace gadkit::GADKIT_BACKEND
