// out[g, i, j, :] = sum_k left[g, i, k, :] * right[g, k, j, :], for a batch that runs along the last dimension.
// A thread owns some adjacent matrices' element (g, i, j), so tiny matrices still fill a vector or a warp.
#include "backend.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

template <class T>
struct Operand {
  const T* data;
  int64_t group, row, column;  // strides
};

template <class T, class Lanes>
struct Product {
  Operand<T> left, right;
  T* out;
  int64_t rows, depth, columns, width;
  Lanes lanes;

  GADKIT_INLINE void operator()(int64_t thread) const {
    const auto lane = lanes.at(thread % lanes.count());
    const int64_t element = thread / lanes.count(), group = element / (rows * columns);
    const T* across = left.data + group * left.group + element / columns % rows * left.row;
    const T* down = right.data + group * right.group + element % columns * right.column;
    typename Lanes::Lane::Values sum{};
    for (int64_t k = 0; k < depth; ++k) sum += lane.load(across + k * left.column) * lane.load(down + k * right.row);
    lane.store(out + element * width, sum);
  }
};

}  // namespace

void small_matmul(const Call& call) {
  with_element_type(call, "left", [&](auto element) {
    using T = decltype(element);
    const Operand<T> left{call.pointer<T>("left"), call.stride("left"), call.integer("left_row"),
                          call.integer("left_column")};
    const Operand<T> right{call.pointer<T>("right"), call.stride("right"), call.integer("right_row"),
                           call.integer("right_column")};
    const int64_t rows = call.integer("rows"), columns = call.integer("columns"), width = call.integer("width");
    with_lanes<T, 1>(width, [&](auto lanes) {
      const Product<T, decltype(lanes)> body{left,    right, call.pointer<T>("out"), rows, call.integer("depth"),
                                             columns, width, lanes};
      for_each(call, call.length("out") * rows * columns * lanes.count(), body);
    });
  });
}

}  // namespace gadkit::GADKIT_BACKEND
