#pragma once

#include <gtest/gtest.h>

#include <algorithm>

#include "device/cpu/tier.h"

namespace hone {

// The usable tiers and, where AVX-512 has the same instructions at 256 bits, a twin of AVX-VNNI.
inline std::vector<Tier> tiers_under_test() {
  std::vector<Tier> tiers = usable_tiers();
  const auto has = [&](const char* name) { return std::ranges::count(tiers, name, &Tier::name) > 0; };
  if (has("avx512-vnni") && !has("avx-vnni")) {
    tiers.push_back({"avx-vnni-twin", 8, 16, true, {"-march=x86-64-v4", "-mavx512vnni"}});
  }
  return tiers;
}

// The best tier, and AVX2 if that is another: one with a byte dot product and one without.
inline std::vector<Tier> contrasting_tiers() {
  std::vector<Tier> tiers = usable_tiers();
  std::erase_if(tiers, [](const Tier& tier) { return tier.name != usable_tiers()[0].name && tier.name != "avx2"; });
  return tiers;
}

inline std::string tier_label(const testing::TestParamInfo<Tier>& info) {
  std::string label = info.param.name;
  std::ranges::replace(label, '-', '_');
  return label;
}

}  // namespace hone
