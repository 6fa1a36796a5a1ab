// Compiles only if device/cuda/api.h agrees with NVIDIA's headers. test_nvidia.py does so.
#pragma once

#include <cuda.h>
#include <nvrtc.h>

#include <cstddef>
#include <type_traits>

#include "device/cuda/api.h"

namespace hone::gpu::cuda {

// Passed in the same way, as is whatever they point to, unless that is opaque.
template <class Ours, class Theirs>
constexpr bool alike() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    return alike<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  } else if constexpr (requires { sizeof(Theirs); }) {
    return sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs>;
  } else {
    return !requires { sizeof(Ours); };
  }
}

template <class... Ours, class Returned, class... Theirs>
constexpr bool alike_functions(Result (*)(Ours...), Returned (*)(Theirs...)) {
  return alike<Result, Returned>() && (alike<Ours, Theirs>() && ...);
}

// A name that the header redefines is that of an older version of the function.
#define HONE_SPELLING(name) #name
#define HONE_CHECK(name, ...)                                                             \
  static_assert(alike_functions(static_cast<Result (*)(__VA_ARGS__)>(nullptr), &::name)); \
  static_assert(sizeof #name == sizeof HONE_SPELLING(name));
HONE_DRIVER_FUNCTIONS(HONE_CHECK)
HONE_NVRTC_FUNCTIONS(HONE_CHECK)

constexpr bool same(int ours, int theirs) { return ours == theirs; }

static_assert(same(kSuccess, CUDA_SUCCESS) && same(kSuccess, NVRTC_SUCCESS));
static_assert(same(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY));
static_assert(same(kNoDevice, CUDA_ERROR_NO_DEVICE));
static_assert(same(kNotReady, CUDA_ERROR_NOT_READY));
static_assert(std::ranges::all_of(
    std::initializer_list<Result>{
        CUDA_ERROR_ECC_UNCORRECTABLE, CUDA_ERROR_NVLINK_UNCORRECTABLE, CUDA_ERROR_CONTAINED, CUDA_ERROR_ILLEGAL_ADDRESS,
        CUDA_ERROR_LAUNCH_TIMEOUT, CUDA_ERROR_CONTEXT_IS_DESTROYED, CUDA_ERROR_ASSERT, CUDA_ERROR_HARDWARE_STACK_ERROR,
        CUDA_ERROR_ILLEGAL_INSTRUCTION, CUDA_ERROR_MISALIGNED_ADDRESS, CUDA_ERROR_INVALID_ADDRESS_SPACE,
        CUDA_ERROR_INVALID_PC, CUDA_ERROR_LAUNCH_FAILED, CUDA_ERROR_TENSOR_MEMORY_LEAK,
        CUDA_ERROR_MPS_CLIENT_TERMINATED, CUDA_ERROR_EXTERNAL_DEVICE, CUDA_ERROR_UNKNOWN},
    is_sticky));
static_assert(!is_sticky(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES) && !is_sticky(CUDA_ERROR_INVALID_IMAGE));
static_assert(same(kMostThreads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK));
static_assert(same(kMultiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
static_assert(same(kKernelTimeout, CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT));
static_assert(same(kIntegrated, CU_DEVICE_ATTRIBUTE_INTEGRATED));
static_assert(same(kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR));
static_assert(same(kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
static_assert(same(kMostSharedBytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN));
static_assert(same(kHasVirtualMemory, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED));
static_assert(same(kDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
static_assert(same(kNonBlocking, CU_STREAM_NON_BLOCKING));
static_assert(same(kCaptureThisThread, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
static_assert(same(kWaitUntilAtLeast, CU_STREAM_WAIT_VALUE_GEQ));
static_assert(same(kMapToDevice, CU_MEMHOSTREGISTER_DEVICEMAP));
static_assert(same(kMapToDevice, CU_MEMHOSTALLOC_DEVICEMAP));
static_assert(same(Location{}.type, CU_MEM_LOCATION_TYPE_DEVICE));
static_assert(same(Allocation{}.type, CU_MEM_ALLOCATION_TYPE_PINNED));
static_assert(same(Access{}.flags, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
static_assert(same(OverlapAttribute{}.id, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION));

static_assert(offsetof(Location, id) == offsetof(CUmemLocation, id));
static_assert(offsetof(Allocation, location) == offsetof(CUmemAllocationProp, location));
static_assert(offsetof(Access, flags) == offsetof(CUmemAccessDesc, flags));
static_assert(sizeof(OverlapAttribute) == sizeof(CUlaunchAttribute));
static_assert(offsetof(OverlapAttribute, value) == offsetof(CUlaunchAttribute, value));
static_assert(offsetof(LaunchConfig, threads) == offsetof(CUlaunchConfig, blockDimX));
static_assert(offsetof(LaunchConfig, shared_bytes) == offsetof(CUlaunchConfig, sharedMemBytes));
static_assert(offsetof(LaunchConfig, stream) == offsetof(CUlaunchConfig, hStream));
static_assert(offsetof(LaunchConfig, attributes) == offsetof(CUlaunchConfig, attrs));
static_assert(offsetof(LaunchConfig, attribute_count) == offsetof(CUlaunchConfig, numAttrs));

}  // namespace hone::gpu::cuda
