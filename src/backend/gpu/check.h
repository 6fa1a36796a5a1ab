#pragma once

#include <span>

#include "backend/gpu/program.h"

namespace hone::gpu {

// Runs a Probe's steps launch by launch, on the model's own weights, and compares what each compiled's first stage
// leads to with what the reference operators make of the same inputs. Then runs them whole, overlapped and replayed,
// for the same bits. Throws KernelFault if anything is wrong.
void check(Program& program, std::span<const CompiledKernel* const> kernels);

// A program whose kernels have all passed, now or earlier.
std::unique_ptr<Program> load_program(std::shared_ptr<Device> device, const Graph& graph, Options options);

}  // namespace hone::gpu
