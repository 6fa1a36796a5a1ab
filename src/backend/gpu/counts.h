#pragma once

#include <array>

#include "backend/gpu/kernels/kernel.h"
#include "backend/gpu/load.h"

namespace hone::gpu {

// What a device does in a second.
struct Rates {
  double bytes = 0;
  std::array<double, kUnits> macs{};  // [Unit]
  double bus_bytes = 0;
  Limits cpu;  // needed only if that has a part in the step
};

// What a step does, counted from its plan. Bytes are those that the kernels ask for, whether a cache has them or not.
// The router is taken to have no favourites.
struct StepCounts {
  int kernels = 0;
  int launches = 0;
  int host_waits = 0;  // until the device has nothing left to do
  int handovers = 0;   // to the CPU, while the device goes on

  double weight_bytes = 0;
  double least_weight_bytes = 0;  // if each that the step needs were read once
  double state_bytes = 0;         // of the KV cache, and of recurrent state in both directions
  // Of the rows that pass between kernels. A launch counts once for each that it reads.
  double read_bytes = 0;
  double written_bytes = 0;
  double bus_bytes = 0;
  double uploaded_bytes = 0;  // of those, experts

  std::array<double, kUnits> macs{};  // [Unit]
  Cost cpu;

  double seconds = 0;  // an estimate, from all that

  StepCounts& operator+=(const StepCounts& other);
};

// Needs no device, and loads no weights. Each sequence has logits for its last token.
StepCounts count_step(const Graph& graph, const Properties& device, Options options, const StepSize& step,
                      const Rates& rates);

}  // namespace hone::gpu
