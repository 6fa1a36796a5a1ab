#pragma once

#include <optional>
#include <span>

#include "plan/gpu/program.h"

namespace hone::gpu {

// Runs a few awkward steps launch by launch, on the model's own weights, and compares what each family's first stage
// leads to with what the reference operators make of the same inputs. Returns what is wrong, if anything is.
std::optional<KernelFault> check(Program& program, std::span<const Family* const> families);

// A program whose kernels have all passed, now or earlier. Throws KernelFault if one does not.
std::unique_ptr<Program> load_program(std::shared_ptr<Device> device, Graph graph, Options options);

}  // namespace hone::gpu
