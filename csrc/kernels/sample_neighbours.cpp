// Row r keeps kept[r + 1] - kept[r] of the counts[r] entries from begins[r] on, and lists them in rising order.
// The list is turned by a random amount and cut into equal stretches, of which each gives one entry, so every entry is
// kept with the same chance. The draws depend on the seed and names[r] alone.
#include "backend.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

// The finaliser of SplitMix64.
GADKIT_INLINE uint64_t mix(uint64_t word) {
  word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9u;
  word = (word ^ word >> 27) * 0x94d049bb133111ebu;
  return word ^ word >> 31;
}

struct Sample {
  const int64_t *begins, *counts, *names, *kept;
  int64_t* entries;
  uint64_t seed;

  GADKIT_INLINE static int64_t draw(uint64_t key, int64_t index, int64_t below) {
    return int64_t((mix(key + uint64_t(index) * 0x9e3779b97f4a7c15u) >> 32) * uint64_t(below) >> 32);
  }

  GADKIT_INLINE void operator()(int64_t row) const {
    const int64_t count = counts[row], wanted = kept[row + 1] - kept[row];
    int64_t* out = entries + kept[row];
    if (wanted == count) {
      for (int64_t k = 0; k < count; ++k) out[k] = begins[row] + k;
      return;
    }
    const uint64_t key = mix(mix(seed) + uint64_t(names[row]));
    const int64_t turn = draw(key, wanted, count);
    int64_t wrapped = 0;
    for (int64_t k = wanted - 1; k >= 0 && place(key, k, count, wanted) + turn >= count; --k) ++wrapped;
    for (int64_t k = 0; k < wanted; ++k) {
      const int64_t turned = place(key, k, count, wanted) + turn;
      if (turned < count)
        out[k + wrapped] = begins[row] + turned;
      else
        out[k + wrapped - wanted] = begins[row] + turned - count;
    }
  }

  GADKIT_INLINE static int64_t place(uint64_t key, int64_t k, int64_t count, int64_t wanted) {
    const int64_t first = k * count / wanted;
    return first + draw(key, k, (k + 1) * count / wanted - first);
  }
};

}  // namespace

void sample_neighbours(const Call& call) {
  const Sample body{call.pointer<int64_t>("begins"), call.pointer<int64_t>("counts"),  call.pointer<int64_t>("names"),
                    call.pointer<int64_t>("kept"),   call.pointer<int64_t>("entries"), uint64_t(call.integer("seed"))};
  for_each(call, call.length("begins"), body, 256);
}

}  // namespace gadkit::GADKIT_BACKEND
