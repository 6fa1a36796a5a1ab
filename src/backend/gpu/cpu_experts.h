#pragma once

#include <span>
#include <vector>

#include "backend/cpu/kernel_cache.h"
#include "backend/gpu/kernels/records.h"
#include "graph/graph.h"

namespace hone::gpu {

// Computes, on the CPU, experts that are packed for a GPU.
class CpuExperts {
 public:
  struct Step {
    std::span<const ChoiceRecord> choices;  // [token][slot]; it takes those that are marked for it
    const std::byte* x = nullptr;           // rows of bytes
    float* out = nullptr;                   // rows of floats
  };

  // Compiles and checks kernels for these layers. The weights and `x` must be followed by abi::kPlaneSlack bytes.
  CpuExperts(std::span<const op::Moe* const> layers, ThreadPool& pool, std::span<const Tier> tiers = usable_tiers());

  void compute(int layer, const std::byte* weights, const Step& step);

  // What a call needs beside its operands.
  struct Scratch {
    std::vector<abi::PlaneExpert> experts;
    std::vector<abi::PlaneEntry> entries;
    std::vector<int> next;  // [expert]: of its entries
    std::vector<char> hidden;
  };

 private:
  ThreadPool& pool_;
  std::vector<const op::Moe*> layers_;
  std::vector<cpu::Variant> variants_;
  Scratch scratch_;
};

}  // namespace hone::gpu
