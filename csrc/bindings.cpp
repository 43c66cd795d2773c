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
    bool is_number = false, read = false;
  };
  std::vector<Value> values;
  std::vector<View> views;
  std::vector<std::tuple<int64_t, int64_t, int64_t>> grids;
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
        value.is_number = true, value.real = object.cast<double>();
      else
        value.is_number = true, value.real = double(value.integer = object.cast<int64_t>());
      value.count = int(views.size()) - value.first_view;
      values.push_back(value);
    }
  }

  void add_view(py::handle fields) {
    const auto [address, type, length, stride, second] = fields.cast<std::tuple<uintptr_t, int, int64_t, int64_t, int64_t>>();
    views.push_back({address, Type(type), length, stride, second});
  }

  [[noreturn]] static void refuse(std::string_view name, const char* reason) {
    throw std::invalid_argument("kernel argument " + std::string(name) + reason);
  }

  const Value* find(std::string_view name) {
    for (Value& value : values)
      if (value.name == name) return value.read = true, &value;
    return nullptr;
  }
  const Value& get(const char* name) {
    const Value* value = find(name);
    if (!value) refuse(name, " is missing");
    return *value;
  }
  const Value& number(const char* name) {
    const Value& value = get(name);
    if (!value.is_number) refuse(name, " is no number");
    return value;
  }
  const View& view(const char* name, int index = 0) {
    const Value& value = get(name);
    if (index >= value.count) refuse(name, " is no tensor");
    return views[value.first_view + index];
  }
};

void fail(const char* message) { throw std::runtime_error(message); }

void* Call::address(const char* name, int index, Type expected) const {
  const View& view = arguments_.view(name, index);
  if (view.type != expected) Arguments::refuse(name, " has the wrong dtype");
  return reinterpret_cast<void*>(view.address);
}
int64_t Call::stride(const char* name, int index) const { return arguments_.view(name, index).stride; }
int64_t Call::second_stride(const char* name) const { return arguments_.view(name).second_stride; }
int64_t Call::length(const char* name) const { return count(name) ? arguments_.view(name).length : 0; }
int Call::count(const char* name) const {
  const Arguments::Value* value = arguments_.find(name);
  return value ? value->count : 0;
}
Type Call::type(const char* name) const { return arguments_.view(name).type; }
int64_t Call::integer(const char* name) const { return arguments_.number(name).integer; }
double Call::real(const char* name) const { return arguments_.number(name).real; }

void Call::require_all_read() const {
  for (const Arguments::Value& value : arguments_.values)
    if (!value.read) Arguments::refuse(value.name, " is unknown");
}

void Call::report_grid(int64_t threads, int64_t tasks, int64_t longest_chain) const {
  arguments_.grids.emplace_back(threads, tasks, longest_chain);
}

void* Call::allocate(int64_t bytes) const {
  py::gil_scoped_acquire gil;
  return reinterpret_cast<void*>(arguments_.allocator(bytes).cast<uintptr_t>());
}

namespace {

// Returns the grids that the host back end reported.
auto launch(const std::string& backend, const std::string& kernel, const py::dict& values, int threads,
            uintptr_t stream, const py::function& allocator) {
#define GADKIT_ENTRY(backend, kernel) {{#backend, #kernel}, backend::kernel},
  static const std::map<std::pair<std::string, std::string>, void (*)(const Call&)> kernels{
      GADKIT_KERNELS(GADKIT_ENTRY)};
  const auto found = kernels.find({backend, kernel});
  if (found == kernels.end()) throw std::invalid_argument("no kernel " + kernel + " in back end " + backend);
  Call::Arguments arguments(values, allocator);
  py::gil_scoped_release released;
  found->second(Call(arguments, threads, reinterpret_cast<void*>(stream)));
  return std::move(arguments.grids);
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
