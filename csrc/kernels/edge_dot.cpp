// out[e] = <left[rows[e]], right[columns[e]]>. A thread owns whole entries, so hubs need no plan.
#include "backend.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

template <class T>
struct EdgeDot {
  const int32_t *rows, *columns;
  const T *left, *right;
  float* out;
  int64_t width;

  GADKIT_INLINE void operator()(int64_t entry) const {
    out[entry] = dot(left + rows[entry] * width, right + columns[entry] * width, width);
  }
};

}  // namespace

void edge_dot(const Call& call) {
  with_element_type(call, "left", [&](auto element) {
    using T = decltype(element);
    const EdgeDot<T> body{call.pointer<int32_t>("rows"), call.pointer<int32_t>("columns"), call.pointer<T>("left"),
                          call.pointer<T>("right"),      call.pointer<float>("out"),       call.integer("width")};
    for_each(call, call.length("rows"), body, 4096);
  });
}

}  // namespace gadkit::GADKIT_BACKEND
