#pragma once

#include <chrono>

#include "place/layout.h"
#include "tune/tuner.h"

namespace hone::place {

// A stage with one layer of each kind, as far as this many copies of it fit the card's free memory. Its kernels are
// those of the whole. It leaves the CPU none of the layers that it would compute whole.
GpuStage sample_stage(const GpuStage& stage, int copies);

// Chooses a GPU's GpuStepSettings, by paired tests of whole steps on a sample of the model's layers. Every decision is
// stored, for the graph `whole`. A test that has begun may outlast the deadline. Returns whether nothing is left to
// try.
bool tune_gpu_steps(const GpuStage& stage, const Graph& whole, std::chrono::steady_clock::time_point deadline,
                    const Tuner::Progress& progress);

[[nodiscard]] GpuStepSettings best_gpu_step(const Card& card, const Graph& whole);

}  // namespace hone::place
