// Splits each row into one per group: row r × num_groups + g lists r's neighbours in group g, in their order.
// Unless `self_group` is -1, r itself joins that group.
#include "backend.h"

namespace gadkit::GADKIT_BACKEND {

void regroup(const Call& call) {
  const int64_t* offsets = call.pointer<int64_t>("offsets");
  const int32_t *columns = call.pointer<int32_t>("columns"), *groups = call.pointer<int32_t>("groups");
  int64_t* new_ends = call.pointer<int64_t>("new_ends");
  int32_t* new_columns = call.pointer<int32_t>("new_columns");
  const int64_t num_groups = call.integer("num_groups"), self_group = call.integer("self_group");
  const bool joins = self_group >= 0;

  for_each(call, call.length("offsets") - 1, [=](int64_t row) {
    const int64_t begin = offsets[row], end = offsets[row + 1];
    // First each group's size, then its next free place, which ends as its end.
    int64_t* places = new_ends + row * num_groups;
    for (int64_t group = 0; group < num_groups; ++group) places[group] = group == self_group;
    for (int64_t entry = begin; entry < end; ++entry) ++places[groups[columns[entry]]];
    for (int64_t group = 0, start = begin + joins * row; group < num_groups; ++group) {
      const int64_t size = places[group];
      places[group] = start, start += size;
    }
    const auto place = [&](int64_t entry) { new_columns[places[groups[columns[entry]]]++] = columns[entry]; };
    int64_t entry = begin;
    for (; entry < end && columns[entry] < row; ++entry) place(entry);
    if (joins) new_columns[places[self_group]++] = int32_t(row);
    for (; entry < end; ++entry) place(entry);
  });
}

}  // namespace gadkit::GADKIT_BACKEND
