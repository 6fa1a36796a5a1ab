// The part of NVIDIA's driver and NVRTC interfaces that Hone calls, so that a build needs no CUDA.
// tests/gpu/api_check.h holds all of it to their headers.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace hone::gpu::cuda {

using Result = int;
using Pointer = uint64_t;
using Physical = uint64_t;
using ContextHandle = struct OpaqueContext*;
using ModuleHandle = struct OpaqueModule*;
using Function = struct OpaqueFunction*;
using Stream = struct OpaqueStream*;
using GraphHandle = struct OpaqueGraph*;
using Executable = struct OpaqueExecutable*;
using Program = struct OpaqueProgram*;

enum : Result { kSuccess = 0, kOutOfMemory = 2, kNoDevice = 100, kNotReady = 600 };

// After one of these, every call in the context fails. Most last until the process ends.
constexpr bool is_sticky(Result result) {
  constexpr Result kSticky[] = {
      214, 220, 226,                 // of the hardware: ECC, NVLink, contained
      700, 714, 715, 716, 717, 718,  // of a kernel: its addresses, stack and instructions
      702, 710, 719, 721,            // timed out, asserted, failed, leaked tensor memory
      709, 810, 911,                 // the context was destroyed, or ended from outside
  };
  constexpr Result kUnknown = 999;  // as when the card is gone, or the machine has slept
  return result >= kUnknown || std::ranges::count(kSticky, result) != 0;
}

enum DeviceAttribute : int {
  kMostThreads = 1,
  kMultiprocessors = 16,
  kKernelTimeout = 17,
  kIntegrated = 18,
  kCapabilityMajor = 75,
  kCapabilityMinor = 76,
  kMostSharedBytes = 97,
  kHasVirtualMemory = 102,
};

constexpr int kDynamicSharedBytes = 8;  // of a function
constexpr int kNonBlocking = 1;         // of a stream
constexpr int kCaptureThisThread = 1;
constexpr int kWaitUntilAtLeast = 0;
constexpr int kMapToDevice = 2;  // of host memory

struct Uuid {
  unsigned char bytes[16];
};

struct Location {
  int type = 1;  // a device
  int id = 0;
};

struct Allocation {
  int type = 1;  // pinned
  int handle_types = 0;
  Location location;
  void* windows_attributes = nullptr;
  unsigned char flags[8] = {};
};

struct Access {
  Location location;
  int flags = 3;  // read and write
};

// Lets a launch start before the one ahead of it has ended.
struct OverlapAttribute {
  int id = 6;
  alignas(8) int value[16] = {1};
};

struct LaunchConfig {
  unsigned blocks[3];
  unsigned threads[3];
  unsigned shared_bytes;
  Stream stream;
  OverlapAttribute* attributes;
  unsigned attribute_count;
};

// X(name, parameters...). Each returns a Result.
#define HONE_DRIVER_FUNCTIONS(X)                                      \
  X(cuInit, unsigned)                                                 \
  X(cuDriverGetVersion, int*)                                         \
  X(cuGetErrorString, Result, const char**)                           \
  X(cuDeviceGetCount, int*)                                           \
  X(cuDeviceGet, int*, int)                                           \
  X(cuDeviceGetName, char*, int, int)                                 \
  X(cuDeviceGetUuid_v2, Uuid*, int)                                   \
  X(cuDeviceGetAttribute, int*, DeviceAttribute, int)                 \
  X(cuDeviceTotalMem_v2, size_t*, int)                                \
  X(cuDevicePrimaryCtxRetain, ContextHandle*, int)                    \
  X(cuDevicePrimaryCtxRelease_v2, int)                                \
  X(cuCtxSetCurrent, ContextHandle)                                   \
  X(cuModuleLoadData, ModuleHandle*, const void*)                     \
  X(cuModuleGetFunction, Function*, ModuleHandle, const char*)        \
  X(cuModuleUnload, ModuleHandle)                                     \
  X(cuFuncSetAttribute, Function, int, int)                           \
  X(cuMemGetInfo_v2, size_t*, size_t*)                                \
  X(cuMemAlloc_v2, Pointer*, size_t)                                  \
  X(cuMemFree_v2, Pointer)                                            \
  X(cuMemHostAlloc, void**, size_t, unsigned)                         \
  X(cuMemHostGetDevicePointer_v2, Pointer*, void*, unsigned)          \
  X(cuMemHostRegister_v2, void*, size_t, unsigned)                    \
  X(cuMemHostUnregister, void*)                                       \
  X(cuMemFreeHost, void*)                                             \
  X(cuMemGetAllocationGranularity, size_t*, const Allocation*, int)   \
  X(cuMemAddressReserve, Pointer*, size_t, size_t, Pointer, uint64_t) \
  X(cuMemAddressFree, Pointer, size_t)                                \
  X(cuMemCreate, Physical*, size_t, const Allocation*, uint64_t)      \
  X(cuMemRelease, Physical)                                           \
  X(cuMemMap, Pointer, size_t, size_t, Physical, uint64_t)            \
  X(cuMemUnmap, Pointer, size_t)                                      \
  X(cuMemSetAccess, Pointer, size_t, const Access*, size_t)           \
  X(cuMemcpyAsync, Pointer, Pointer, size_t, Stream)                  \
  X(cuMemsetD32Async, Pointer, unsigned, size_t, Stream)              \
  X(cuStreamCreate, Stream*, unsigned)                                \
  X(cuStreamDestroy_v2, Stream)                                       \
  X(cuStreamQuery, Stream)                                            \
  X(cuStreamWaitValue32_v2, Stream, Pointer, uint32_t, unsigned)      \
  X(cuStreamWriteValue32_v2, Stream, Pointer, uint32_t, unsigned)     \
  X(cuLaunchKernelEx, const LaunchConfig*, Function, void**, void**)  \
  X(cuStreamBeginCapture_v2, Stream, int)                             \
  X(cuStreamEndCapture, Stream, GraphHandle*)                         \
  X(cuGraphInstantiateWithFlags, Executable*, GraphHandle, uint64_t)  \
  X(cuGraphDestroy, GraphHandle)                                      \
  X(cuGraphLaunch, Executable, Stream)                                \
  X(cuGraphExecDestroy, Executable)

#define HONE_NVRTC_FUNCTIONS(X)                                                                          \
  X(nvrtcVersion, int*, int*)                                                                            \
  X(nvrtcGetNumSupportedArchs, int*)                                                                     \
  X(nvrtcGetSupportedArchs, int*)                                                                        \
  X(nvrtcCreateProgram, Program*, const char*, const char*, int, const char* const*, const char* const*) \
  X(nvrtcDestroyProgram, Program*)                                                                       \
  X(nvrtcCompileProgram, Program, int, const char* const*)                                               \
  X(nvrtcGetProgramLogSize, Program, size_t*)                                                            \
  X(nvrtcGetProgramLog, Program, char*)                                                                  \
  X(nvrtcGetCUBINSize, Program, size_t*)                                                                 \
  X(nvrtcGetCUBIN, Program, char*)                                                                       \
  X(nvrtcGetPTXSize, Program, size_t*)                                                                   \
  X(nvrtcGetPTX, Program, char*)

// Declares a member that points to a function of the member `library`.
#define HONE_CUDA_MEMBER(name, ...) Result (*name)(__VA_ARGS__) = library.function<Result(__VA_ARGS__)>(#name);

}  // namespace hone::gpu::cuda
