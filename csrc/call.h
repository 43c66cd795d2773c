// What a kernel receives: named pointers and numbers, a thread count or a stream, and scratch memory.
// Python owns all memory and checks all sizes. The members are defined in bindings.cpp, which keeps the standard
// library out of the files that are compiled for one instruction set.
#pragma once
#include <cstdint>

namespace gadkit {

struct BFloat16 {
  uint16_t bits;
};

enum class Type { kFloat32, kBFloat16, kInt32, kInt64, kUInt8, kUInt16 };
constexpr Type type_of(const float*) { return Type::kFloat32; }
constexpr Type type_of(const BFloat16*) { return Type::kBFloat16; }
constexpr Type type_of(const int32_t*) { return Type::kInt32; }
constexpr Type type_of(const int64_t*) { return Type::kInt64; }
constexpr Type type_of(const uint8_t*) { return Type::kUInt8; }
constexpr Type type_of(const uint16_t*) { return Type::kUInt16; }

[[noreturn]] void fail(const char* message);

class Call {
 public:
  struct Arguments;
  Call(Arguments& arguments, int threads, void* stream) : threads(threads), stream(stream), arguments_(arguments) {}

  // A list's tensors are chosen by `index`. An empty tensor may give null, and a missing one is an error.
  template <class T>
  T* pointer(const char* name, int index = 0) const {
    return static_cast<T*>(address(name, index, type_of(static_cast<T*>(nullptr))));
  }
  // Null if the tensor is absent.
  template <class T>
  T* optional(const char* name) const {
    return count(name) ? pointer<T>(name) : nullptr;
  }
  // Elements from one row of a tensor to the next.
  int64_t stride(const char* name, int index = 0) const;
  // The same along its second dimension.
  int64_t second_stride(const char* name) const;
  // The size of a tensor's first dimension; zero if it is absent.
  int64_t length(const char* name) const;
  // The number of tensors in a list.
  int count(const char* name) const;
  Type type(const char* name) const;
  int64_t integer(const char* name) const;
  double real(const char* name) const;
  // Allows an argument that is not needed this time.
  void ignore(const char* name) const { count(name); }
  // Fails on an argument that has not been asked for. `for_each` calls it, so a kernel reads them all before that.
  void require_all_read() const;

  // The host back end tells tests what a GPU would have been given: the threads, the tasks that they share, and the
  // most steps that one of them takes in turn.
  void report_grid(int64_t threads, int64_t tasks, int64_t longest_chain) const;

  // Uninitialised device memory, aligned to 64 bytes, that lasts until the kernel's work is done.
  template <class T>
  T* scratch(int64_t count) const {
    return count ? static_cast<T*>(allocate(count * int64_t(sizeof(T)))) : nullptr;
  }

  const int threads;
  void* const stream;

 private:
  void* address(const char* name, int index, Type expected) const;
  void* allocate(int64_t bytes) const;
  Arguments& arguments_;
};

// Calls `body` with a value of the element type of the named tensor.
template <class Body>
void with_element_type(const Call& call, const char* name, Body body) {
  if (call.type(name) == Type::kBFloat16) return body(BFloat16{});
  body(float{});
}

}  // namespace gadkit
