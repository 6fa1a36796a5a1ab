#pragma once

#include <span>

#include "backend/gpu/program.h"

namespace hone::gpu {

// The first-use check. It runs a Probe's steps launch by launch, on the model's own weights, and compares each kernel's
// first results with the reference operators' for the same inputs. Then it runs the steps whole, chained, overlapped
// and replayed, which must give the same bits. Throws KernelFault if anything is wrong.
void check(Program& program, std::span<const CompiledKernel* const> kernels);

// A program whose kernels have all passed, now or earlier.
std::unique_ptr<Program> load_program(std::shared_ptr<Device> device, const Graph& graph, Options options);

}  // namespace hone::gpu
