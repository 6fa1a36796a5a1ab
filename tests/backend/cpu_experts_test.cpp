// The CPU's kernel for experts that are packed for a GPU. Its first-use check holds it to the reference operator.

#include "backend/gpu/cpu_experts.h"

#include "backend/gpu/kernels/packing.h"

#include <gtest/gtest.h>

#include "backend/random_graph.h"
#include "backend/tiers.h"

namespace hone::gpu {
namespace {

class CpuExpertsOn : public testing::TestWithParam<Tier> {};

TEST_P(CpuExpertsOn, PassTheirCheckInEveryQuantisedType) {
  RandomGraph g;
  std::vector<Type> types;
  for (const TypeInfo& info : all_types()) {
    if (info.quantised() && units_of_scale(info) == 1) types.push_back(info.type);
  }
  ASSERT_GE(types.size(), 21);
  const auto matrix = [&](size_t index) { return g.matrix(types[index % types.size()], 32, 256); };
  std::vector<op::Moe> layers;
  for (size_t i = 0; i < types.size(); i += 3) layers.push_back({matrix(i), matrix(i + 1), matrix(i + 2), 1});
  std::vector<const op::Moe*> pointers;
  for (const op::Moe& layer : layers) pointers.push_back(&layer);
  EXPECT_NO_THROW(CpuExperts(pointers, shared_pool(2), {&GetParam(), 1}));
}

INSTANTIATE_TEST_SUITE_P(, CpuExpertsOn, testing::ValuesIn(tiers_under_test()), tier_label);

}  // namespace
}  // namespace hone::gpu
