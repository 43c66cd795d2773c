#pragma once
#include <math.h>
#include <string.h>

#include "backend.h"

namespace gadkit::GADKIT_BACKEND {

// e^x for x <= 0, to about one unit in the last place, of a float or a vector of them.
// On the CPU, a call to expf would spill every vector register.
template <class Words = uint32_t, class Floats>
GADKIT_INLINE Floats decay(Floats x) {
#ifdef __CUDA_ARCH__
  return expf(x);
#else
  // Adding 1.5 × 2^23 rounds x / ln 2 to a whole number, which lands in the lowest bits.
  const Floats shifted = x * 1.44269504f + 12582912.f, whole = shifted - 12582912.f;
  const Floats r = x - whole * 0.693359375f + whole * 2.12194440e-4f, r2 = r * r;
  const Floats series = 1.f + r + r2 * (0.5f + r * (1.f / 6) + r2 * (1.f / 24 + r * (1.f / 120) + r2 * (1.f / 720)));
  Words bits;
  memcpy(&bits, &shifted, sizeof bits);
  bits = (bits + 127) << 23;
  Floats power;
  memcpy(&power, &bits, sizeof power);
  return x < -87.f ? Floats{} : series * power;
#endif
}

}  // namespace gadkit::GADKIT_BACKEND
