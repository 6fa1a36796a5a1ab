#pragma once

#include <string>
#include <vector>

#include "base/system.h"

namespace hone {

enum class Architecture { x86_64, arm64 };

// An instruction set that kernels can be compiled for.
struct Tier {
  std::string name;
  int lanes = 0;          // 32-bit elements in a vector
  int registers = 0;      // vectors
  bool byte_dot = false;  // an int8 dot product in one instruction: VNNI, or Arm's sdot
  std::vector<std::string> flags;
  Architecture architecture = Architecture::x86_64;
  bool byte_matrix = false;  // an int8 matmul of 2x8 by 8x2 in one instruction: Arm's i8mm
  bool bf16_dot = false;     // a dot product of pairs of bf16 in one instruction
};

// Those that this CPU and system can run, best first. The last runs on any CPU of its architecture.
const std::vector<Tier>& usable_tiers();

// Those that an Arm CPU with these features can run.
std::vector<Tier> arm_tiers(ArmFeatures features);

}  // namespace hone
