// The Python module: finds a kernel by back end and name, and hands it its arguments.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <map>
#include <stdexcept>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "build.h"
#include "call.h"

namespace py = pybind11;

namespace gadkit {

#define GADKIT_DECLARE(backend, kernel) \
  namespace backend {                   \
  void kernel(const Call&);             \
  }
GADKIT_KERNELS(GADKIT_DECLARE)

const char* cuda_problem(int device);
void select_cuda_device(int device);

using View = std::tuple<uintptr_t, int, int64_t, int64_t>;  // address, Type, length, stride
using Views = std::vector<View>;
using Values = std::map<std::string, std::variant<int64_t, double, Views>, std::less<>>;

struct Call::Arguments {
  const Values& values;
  const py::function& allocator;

  template <class T>
  const T& get(const char* name) const {
    const auto found = values.find(name);
    const T* value = found == values.end() ? nullptr : std::get_if<T>(&found->second);
    if (!value) throw std::invalid_argument(std::string("kernel argument missing or of the wrong kind: ") + name);
    return *value;
  }
};

void fail(const char* message) { throw std::runtime_error(message); }

void* Call::address(const char* name, int index, Type expected) const {
  if (count(name) == 0) return nullptr;
  const View& view = arguments_.get<Views>(name).at(index);
  if (Type(std::get<1>(view)) != expected) throw std::invalid_argument(std::string("wrong dtype for ") + name);
  return reinterpret_cast<void*>(std::get<0>(view));
}
int64_t Call::stride(const char* name, int index) const { return std::get<3>(arguments_.get<Views>(name).at(index)); }
int64_t Call::length(const char* name) const { return count(name) ? std::get<2>(arguments_.get<Views>(name)[0]) : 0; }
int Call::count(const char* name) const { return int(arguments_.get<Views>(name).size()); }
Type Call::type(const char* name) const { return Type(std::get<1>(arguments_.get<Views>(name).at(0))); }
int64_t Call::integer(const char* name) const { return arguments_.get<int64_t>(name); }
double Call::real(const char* name) const { return arguments_.get<double>(name); }

void* Call::allocate(int64_t bytes) const {
  py::gil_scoped_acquire gil;
  return reinterpret_cast<void*>(arguments_.allocator(bytes).cast<uintptr_t>());
}

namespace {

void launch(const std::string& backend, const std::string& kernel, const Values& values, int threads, uintptr_t stream,
            const py::function& allocator) {
#define GADKIT_ENTRY(backend, kernel) {{#backend, #kernel}, backend::kernel},
  static const std::map<std::pair<std::string, std::string>, void (*)(const Call&)> kernels{
      GADKIT_KERNELS(GADKIT_ENTRY)};
  const auto found = kernels.find({backend, kernel});
  if (found == kernels.end()) throw std::invalid_argument("no kernel " + kernel + " in back end " + backend);
  Call::Arguments arguments{values, allocator};
  py::gil_scoped_release released;
  found->second(Call(arguments, threads, reinterpret_cast<void*>(stream)));
}

// Fastest first.
std::vector<std::string> instruction_sets() {
  std::vector<std::string> usable;
#if GADKIT_X86
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
    usable.push_back("avx512");
  if (avx2) usable.push_back("avx2");
#endif
  usable.push_back("portable");
  return usable;
}

// Faulting in a fresh output four kilobytes at a time can cost more than the kernel that fills it.
void advise_huge_pages([[maybe_unused]] uintptr_t address, [[maybe_unused]] uintptr_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kPage = 1 << 21;
  const uintptr_t first = (address + kPage - 1) / kPage * kPage, last = (address + bytes) / kPage * kPage;
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
#endif
}

}  // namespace
}  // namespace gadkit

PYBIND11_MODULE(_C, module) {
  module.def("launch", &gadkit::launch);
  module.def("instruction_sets", &gadkit::instruction_sets);
  module.def("advise_huge_pages", &gadkit::advise_huge_pages);
  module.attr("openmp") = bool(GADKIT_OPENMP);
  module.attr("cuda_version") = GADKIT_CUDA_VERSION;
  module.attr("cuda_architectures") = GADKIT_CUDA_ARCHITECTURES;
#if GADKIT_CUDA
  module.def("cuda_problem", &gadkit::cuda_problem);
  module.def("select_cuda_device", &gadkit::select_cuda_device);
#endif
}
