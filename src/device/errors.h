#pragma once

#include <string>
#include <string_view>

#include "hone/error.h"

namespace hone {

// Something is wrong with a kernel. The message is one line; the rest is for `hone doctor` to report.
class KernelError : public Error {
 public:
  explicit KernelError(const std::string& message, std::string_view source = {}, std::string_view log = {})
      : Error(message), source(source), log(log) {}

  std::string source;  // as the compiler got it: text, or SPIR-V for a Vulkan driver; empty if it is not known
  std::string log;     // all that the compiler wrote
};

// A compiler has refused a kernel, crashed on it, not finished it or, on the CPU, made wrong code of it.
struct CompileError : KernelError {
  using KernelError::KernelError;
};

// This copy of Hone lacks one of its compilers.
struct MissingCompiler : Error {
  using Error::Error;
};

namespace gpu {

// A kernel did not compile or load, a launch or a recording was refused, or a result was wrong. The device may do
// better with fewer Features.
struct KernelFault : KernelError {
  using KernelError::KernelError;
};

// The device is the cause, and no kernel is to blame.
struct DeviceError : Error {
  using Error::Error;
};

// The device has failed or hung, and all that it held is gone. It may work again if it is closed and opened anew.
struct Lost : DeviceError {
  using DeviceError::DeviceError;
};

struct OutOfMemory : DeviceError {
  using DeviceError::DeviceError;
};

// An API has no driver here at all, as is usual without such a GPU.
struct Absent : Error {
  using Error::Error;
};

}  // namespace gpu
}  // namespace hone
