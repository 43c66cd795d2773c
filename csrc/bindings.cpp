// The Python module: finds a kernel by back end and name, and hands it its arguments.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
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

struct View {
  uintptr_t address;
  Type type;
  int64_t length, stride, second_stride;
};

// Read once, so that a kernel needs no interpreter. A number is an int or a float, and a tensor a tuple of the fields
// of View. Several tensors are a list, and an absent one is left out.
struct Call::Arguments {
  struct Value {
    std::string_view name;
    int64_t integer = 0;
    double real = 0;
    int first_view = 0, count = 0;
  };
  std::vector<Value> values;
  std::vector<View> views;
  const py::function& allocator;

  Arguments(const py::dict& given, const py::function& allocator) : allocator(allocator) {
    values.reserve(given.size()), views.reserve(given.size());
    for (const auto [name, object] : given) {
      Value value{name.cast<std::string_view>()};
      value.first_view = int(views.size());
      if (PyTuple_Check(object.ptr()))
        add_view(object);
      else if (PyList_Check(object.ptr()))
        for (const py::handle each : object) add_view(each);
      else if (PyFloat_Check(object.ptr()))
        value.real = object.cast<double>();
      else
        value.real = double(value.integer = object.cast<int64_t>());
      value.count = int(views.size()) - value.first_view;
      values.push_back(value);
    }
  }

  void add_view(py::handle fields) {
    const auto [address, type, length, stride, second] = fields.cast<std::tuple<uintptr_t, int, int64_t, int64_t, int64_t>>();
    views.push_back({address, Type(type), length, stride, second});
  }

  const Value* find(const char* name) const {
    for (const Value& value : values)
      if (value.name == name) return &value;
    return nullptr;
  }
  const Value& get(const char* name) const {
    if (const Value* value = find(name)) return *value;
    throw std::invalid_argument(std::string("kernel argument missing: ") + name);
  }
  const View& view(const char* name, int index = 0) const {
    if (index >= get(name).count) throw std::invalid_argument(std::string("kernel argument is no tensor: ") + name);
    return views[get(name).first_view + index];
  }
};

void fail(const char* message) { throw std::runtime_error(message); }

void* Call::address(const char* name, int index, Type expected) const {
  if (count(name) == 0) return nullptr;
  const View& view = arguments_.view(name, index);
  if (view.type != expected) throw std::invalid_argument(std::string("wrong dtype for ") + name);
  return reinterpret_cast<void*>(view.address);
}
int64_t Call::stride(const char* name, int index) const { return arguments_.view(name, index).stride; }
int64_t Call::second_stride(const char* name) const { return arguments_.view(name).second_stride; }
int64_t Call::length(const char* name) const { return count(name) ? arguments_.view(name).length : 0; }
int Call::count(const char* name) const { return arguments_.find(name) ? arguments_.get(name).count : 0; }
Type Call::type(const char* name) const { return arguments_.view(name).type; }
int64_t Call::integer(const char* name) const { return arguments_.get(name).integer; }
double Call::real(const char* name) const { return arguments_.get(name).real; }

void* Call::allocate(int64_t bytes) const {
  py::gil_scoped_acquire gil;
  return reinterpret_cast<void*>(arguments_.allocator(bytes).cast<uintptr_t>());
}

namespace {

void launch(const std::string& backend, const std::string& kernel, const py::dict& values, int threads, uintptr_t stream,
            const py::function& allocator) {
#define GADKIT_ENTRY(backend, kernel) {{#backend, #kernel}, backend::kernel},
  static const std::map<std::pair<std::string, std::string>, void (*)(const Call&)> kernels{
      GADKIT_KERNELS(GADKIT_ENTRY)};
  const auto found = kernels.find({backend, kernel});
  if (found == kernels.end()) throw std::invalid_argument("no kernel " + kernel + " in back end " + backend);
  Call::Arguments arguments(values, allocator);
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
  module.attr("why_no_cuda") = GADKIT_WHY_NO_CUDA;
#if GADKIT_CUDA
  module.def("cuda_problem", &gadkit::cuda_problem);
  module.def("select_cuda_device", &gadkit::select_cuda_device);
#endif
}
