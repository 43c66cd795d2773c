// Device selection for the statically linked runtime, and a check that this build can run on a device.
#include <cuda_runtime.h>

#include "../call.h"

namespace gadkit {
namespace {
__global__ void nothing() {}
}  // namespace

void select_cuda_device(int device) {
  const cudaError_t status = cudaSetDevice(device);
  if (status != cudaSuccess) fail(cudaGetErrorString(status));
}

// Null if the driver is new enough and the build holds code for the device.
const char* cuda_problem(int device) {
  cudaFuncAttributes attributes;
  cudaError_t status = cudaSetDevice(device);
  if (status == cudaSuccess) status = cudaFuncGetAttributes(&attributes, nothing);
  cudaGetLastError();
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

}  // namespace gadkit
