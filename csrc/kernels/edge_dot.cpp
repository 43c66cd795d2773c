// out[e] = <left[rows[e]], right[columns[e]]>. A team owns whole entries, so hubs need no plan.
#include "../reduce.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

#ifdef GADKIT_CPU

// A kWidth other than 0 is the width, and unrolls the products of narrow rows.
template <class T, int kWidth>
struct EdgeDot {
  const int32_t *rows, *columns;
  const T *left, *right;
  float* out;
  int64_t any_width, entries, ahead, prefetch_end;

  explicit EdgeDot(const Call& call)
      : rows(call.pointer<int32_t>("rows")),
        columns(call.pointer<int32_t>("columns")),
        left(call.pointer<T>("left")),
        right(call.pointer<T>("right")),
        out(call.pointer<float>("out")),
        any_width(call.integer("width")),
        entries(call.length("rows")),
        ahead(entries_ahead(any_width)),
        prefetch_end(call.length("right") * any_width > kCachedElements / 8 ? entries - ahead - kDotsAtOnce : 0) {}

  GADKIT_INLINE void operator()(int64_t batch) const {
    const int64_t first = batch * kDotsAtOnce, width = kWidth ? kWidth : any_width;
    if (first < prefetch_end)
      GADKIT_UNROLL for (int i = 0; i < kDotsAtOnce; ++i) prefetch_row(right + columns[first + ahead + i] * width, width);
    if (first + kDotsAtOnce <= entries) return multiply(first, kDotsAtOnce, width, out + first);
    float sums[kDotsAtOnce];
    multiply(first, entries - first, width, sums);
    for (int64_t i = 0; first + i < entries; ++i) out[first + i] = sums[i];
  }

  GADKIT_INLINE void multiply(int64_t first, int64_t count, int64_t width, float* sums) const {
    const T *lefts[kDotsAtOnce], *rights[kDotsAtOnce];
    GADKIT_UNROLL for (int i = 0; i < kDotsAtOnce; ++i) {
      const int64_t entry = first + smaller<int64_t>(i, count - 1);
      lefts[i] = left + rows[entry] * width, rights[i] = right + columns[entry] * width;
    }
    dots(lefts, rights, width, sums);
  }
};

template <class T, int kWidth = 64>
void run(const Call& call) {
  if constexpr (kWidth > 0)
    if (call.integer("width") != kWidth) return run<T, (kWidth > 16 ? kWidth / 2 : 0)>(call);
  for_each(call, (call.length("rows") + kDotsAtOnce - 1) / kDotsAtOnce, EdgeDot<T, kWidth>(call), 1024);
}

#else

template <class T, class Lanes>
struct EdgeDot {
  const int32_t *rows, *columns;
  const T *left, *right;
  float* out;
  int64_t width;
  Lanes lanes;

  template <class Team>
  GADKIT_INLINE void operator()(Team team, int64_t entry) const {
    const int64_t row = read_only(rows + entry), column = read_only(columns + entry);
    const float sum = team.sum(0, lanes.count(), [=](int64_t lane) {
      return total(read_row(lanes.at(lane), left, row, width) * read_row(lanes.at(lane), right, column, width));
    });
    if (team.leads()) out[entry] = sum;
  }
};

template <class T>
void run(const Call& call) {
  const int64_t width = call.integer("width");
  with_lanes<T, 1>(width, [&](auto lanes) {
    const EdgeDot<T, decltype(lanes)> body{call.pointer<int32_t>("rows"), call.pointer<int32_t>("columns"),
                                           call.pointer<T>("left"),       call.pointer<T>("right"),
                                           call.pointer<float>("out"),    width, lanes};
    for_each_sum(call, call.length("rows"), lanes.count(), body);
  });
}

#endif

}  // namespace

void edge_dot(const Call& call) {
  with_element_type(call, "left", [&](auto element) { run<decltype(element)>(call); });
}

}  // namespace gadkit::GADKIT_BACKEND
