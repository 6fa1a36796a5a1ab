#include "device/cpu/tier.h"

namespace hone {
namespace {

std::vector<Tier> detect() {
#ifdef __aarch64__
  return arm_tiers(arm_features());
#else
  std::vector<Tier> tiers;
  // These also ask whether the system saves the registers.
  const bool avx2 = __builtin_cpu_supports("x86-64-v3") != 0;
  const bool avx512 = __builtin_cpu_supports("x86-64-v4") != 0;
  if (avx512 && __builtin_cpu_supports("avx512vnni") != 0) {
    Tier tier{"avx512-vnni", 16, 32, true, {"-march=x86-64-v4", "-mavx512vnni", "-mprefer-vector-width=512"}};
    tiers.push_back(tier);
    tier.name = "avx512-bf16";
    tier.flags.emplace_back("-mavx512bf16");
    tier.bf16_dot = true;
    if (__builtin_cpu_supports("avx512bf16") != 0) tiers.insert(tiers.begin(), tier);
  }
  if (avx2 && __builtin_cpu_supports("avxvnni") != 0) {
    tiers.push_back({"avx-vnni", 8, 16, true, {"-march=x86-64-v3", "-mavxvnni"}});
  }
  if (avx512) tiers.push_back({"avx512", 16, 32, false, {"-march=x86-64-v4", "-mprefer-vector-width=512"}});
  if (avx2) tiers.push_back({"avx2", 8, 16, false, {"-march=x86-64-v3"}});
  tiers.push_back({"portable", 4, 16, false, {}});
  return tiers;
#endif
}

}  // namespace

std::vector<Tier> arm_tiers(ArmFeatures features) {
  constexpr Architecture kArm = Architecture::arm64;
  std::vector<Tier> tiers;
  if (features.dot_product && features.int8_matrix) {
    tiers.push_back({"neon-i8mm", 4, 32, true, {"-march=armv8.2-a+dotprod+i8mm"}, kArm, true});
  }
  if (features.dot_product) tiers.push_back({"neon-dot", 4, 32, true, {"-march=armv8.2-a+dotprod"}, kArm});
  tiers.push_back({"neon", 4, 32, false, {"-march=armv8-a"}, kArm});
  return tiers;
}

const std::vector<Tier>& usable_tiers() {
  static const std::vector<Tier> tiers = detect();
  return tiers;
}

}  // namespace hone
