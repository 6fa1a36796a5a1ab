#pragma once

#include <memory>
#include <string>

#include "device/gpu.h"
#include "doctor/operators/cases.h"

namespace hone::doctor {

// How far a device's rows lay from the reference's.
struct Deviation {
  double error = 0;  // of the worst row, relative to its size; infinite if it was not a number
  double tolerance = 0;
  std::string where;   // that row: "position 70 of sequence 0, in a step of 66 + 1 + 2 tokens"
  std::string source;  // if a GPU failed: the plans, and the entry of each kernel

  [[nodiscard]] bool passed() const { return error <= tolerance; }
};

// Runs a case on a GPU or, given none, on the CPU's best tier. Throws if its kernels do not compile, fail their
// first-use check or fault.
Deviation run_case(const OperatorCase& test, const std::shared_ptr<gpu::Device>& device, int threads = 2);

}  // namespace hone::doctor
