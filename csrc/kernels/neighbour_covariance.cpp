// The covariances of a list of neighbourhoods around their given means.
// A thread owns a lane's columns in a block of rows of one matrix. Hubs are cut into pieces, which are summed in order.
#include "../traversal.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

template <class T, class Lanes>
struct Products {
  using Lane = typename Lanes::Lane;
  using Values = typename Lane::Values;
  // A wide lane centres a batch of points once, and sweeps it for a group of matrix rows that fits the registers.
  // A narrow one, as on a GPU, keeps its whole block in registers.
  static constexpr bool kWide = sizeof(Values) > 32;
  static constexpr int kBatch = kWide ? 64 : 1, kGroup = kWide ? 3 : 4, kBlock = kWide ? 22 * kGroup : kGroup;

  Rows rows;
  Lanes lanes;
  const T* x;
  const float *weights, *mean, *scales;
  const int64_t* centres;  // the node that joins each row's entries; null for cliques, which list it already
  float *partial, *covariance;
  int64_t width;

  GADKIT_INLINE int64_t threads_per_task() const { return (width + kBlock - 1) / kBlock * lanes.count(); }

  GADKIT_INLINE void operator()(int64_t thread) const {
    const int64_t index = thread / threads_per_task(), place = thread % threads_per_task();
    const Task task(rows, index);
    if (task.end - task.begin > rows.limit) return;
    const Lane lane = lanes.at(place % lanes.count());
    const int64_t row = task.row < 0 ? rows.long_rows[rows.piece_owners[index]] : task.row;
    const int64_t top = place / lanes.count() * kBlock;
    const int height = kWide ? int(smaller<int64_t>(kBlock, width - top)) : kBlock;
    const float* middle = mean + row * width;

    Values block[kBlock];
    for (int i = 0; i < height; i += kGroup)
      GADKIT_UNROLL for (int k = 0; k < kGroup; ++k) block[i + k] = Values{};
    // The centre node is one more entry of a row's last piece.
    const int64_t end = task.end + (centres && task.end == rows.ends[row]);
    for (int64_t first = task.begin; first < end; first += kBatch) {
      const int count = kWide ? int(smaller<int64_t>(kBatch, end - first)) : 1;
      const T* points[kBatch];
      Values centred[kBatch];
      for (int e = 0; e < count; ++e) {
        const bool is_centre = first + e == task.end;
        points[e] = x + (is_centre ? centres[row] : rows.columns[first + e]) * width;
        const float weight = weights && !is_centre ? weights[first + e] : 1.f;
        centred[e] = (lane.load(points[e]) - lane.load(middle)) * (weight * scales[row]);
      }
      for (int i = 0; i < height; i += kGroup) add_group(block + i, top + i, middle, points, centred, count);
    }

    float* out = (task.row < 0 ? partial + index * width * width : covariance + row * width * width) + top * width;
    for (int i = 0; i < height; ++i)
      if (top + i < width) lane.store(out + i * width, block[i]);
  }

  GADKIT_INLINE void add_group(Values* group, int64_t top, const float* middle, const T* const* points,
                               const Values* centred, int count) const {
    Values sums[kGroup];
    int64_t at[kGroup];  // repeats the last row where the width does not fill the group
    GADKIT_UNROLL for (int k = 0; k < kGroup; ++k) sums[k] = group[k], at[k] = smaller(top + k, width - 1);
    for (int e = 0; e < count; ++e)
      GADKIT_UNROLL for (int k = 0; k < kGroup; ++k)
        sums[k] += centred[e] * (to_float(points[e][at[k]]) - middle[at[k]]);
    GADKIT_UNROLL for (int k = 0; k < kGroup; ++k) group[k] = sums[k];
  }
};

// A thread owns one element of a long row's matrix.
struct MergePieces {
  Rows rows;
  const float* partial;
  float* covariance;
  int64_t size;

  GADKIT_INLINE void operator()(int64_t thread) const {
    const int64_t index = thread / size, element = thread % size;
    if (rows.long_rows[index] < 0) return;
    float sum = 0;
    for (int64_t piece = rows.first_pieces[index]; piece < rows.first_pieces[index + 1]; ++piece)
      sum += partial[piece * size + element];
    covariance[rows.long_rows[index] * size + element] = sum;
  }
};

}  // namespace

void neighbour_covariance(const Call& call) {
  const int64_t width = call.integer("width");
  const Rows rows(call);
  float *partial = call.scratch<float>(rows.piece_count * width * width), *out = call.pointer<float>("covariance");
  with_element_type(call, "x", [&](auto element) {
    using T = decltype(element);
    with_lanes<T, 2>(width, [&](auto lanes) {
      const Products<T, decltype(lanes)> body{rows,
                                              lanes,
                                              call.pointer<T>("x"),
                                              call.optional<float>("weights"),
                                              call.pointer<float>("mean"),
                                              call.pointer<float>("scales"),
                                              call.optional<int64_t>("centres"),
                                              partial,
                                              out,
                                              width};
      for_each(call, (rows.piece_count + rows.count) * body.threads_per_task(), body, 4);
    });
  });
  for_each(call, rows.long_count * width * width, MergePieces{rows, partial, out, width * width}, 4096);
}

}  // namespace gadkit::GADKIT_BACKEND
