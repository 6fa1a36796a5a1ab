#include <gtest/gtest.h>

#include <numeric>

#include "backend/made_up_model.h"
#include "graph/lone_sequence.h"
#include "place/load.h"

namespace hone::place {
namespace {

constexpr int kContext = 512;

// The first device, opened twice.
std::vector<std::shared_ptr<gpu::Device>> open_two(gpu::Api api, const gpu::Features& allowed) {
  return {open_api(api, allowed).at(0), open_api(api, allowed).at(0)};
}

Loaded load_on(const std::string& device) {
  static const MadeUpModel model;
  const EngineOptions options{.threads = 2, .context = kContext, .tuning = Tuning::off, .device = device};
  return load(model.graph, options, kContext, open_two);
}

// Of a prompt, and of a few tokens after it.
std::vector<float> logits_of(Runner& runner) {
  std::vector<Token> tokens(75);
  std::iota(tokens.begin(), tokens.end(), 1);
  LoneSequence sequence(runner);
  std::vector<float> logits;
  std::span<const Token> rest = tokens;
  for (const int count : {70, 3, 1, 1}) {
    for (const auto row : sequence.feed(rest.first(count), std::min(count, 2)))
      logits.insert(logits.end(), row.begin(), row.end());
    rest = rest.subspan(count);
  }
  return logits;
}

double distance_from_one_device(Runner& runner) {
  static const std::vector<float> expected = logits_of(*load_on("vulkan:0").runner);
  RelativeError error;
  error.add(logits_of(runner), expected);
  return error.value();
}

// What the whole model takes once its steps are as small as they get.
size_t least_bytes() {
  static const size_t bytes = [] {
    const Demand roomy = load_on("vulkan:0").layout->demand;
    const Layout layout = *load_on("vulkan:0=" + std::to_string(roomy.scratch_bytes)).layout;
    const Stage& stage = layout.placement.stages.at(0);
    return layout.demand.scratch_bytes + stage.weight_bytes + stage.state_bytes;
  }();
  return bytes;
}

TEST(Split, TwoDevicesAgreeWithOne) {
  const auto [runner, layout] = load_on("vulkan:0,vulkan:1");
  ASSERT_EQ(layout->placement.stages.size(), 2);
  EXPECT_LT(distance_from_one_device(*runner), 0.01);
}

// The CPU rounds its products' inputs to bytes, as in Runner.IsCloseToTheReference.
TEST(Split, ACappedDeviceLeavesExpertsToTheCpu) {
  const size_t cap = least_bytes() - 1;
  const auto [runner, layout] = load_on("vulkan:0=" + std::to_string(cap));
  ASSERT_EQ(layout->placement.stages.size(), 1);
  const Stage& stage = layout->placement.stages[0];
  EXPECT_GT(stage.host_expert_bytes, 0);
  EXPECT_GE(*runner->limits().state_room, stage.state_bytes);
  EXPECT_LT(*runner->limits().state_room + stage.weight_bytes, cap);
  EXPECT_LT(distance_from_one_device(*runner), 0.04);
}

TEST(Split, ASmallerOneLeavesItLayersToo) {
  const auto [runner, layout] = load_on("vulkan:0=" + std::to_string(least_bytes() - 90'000));
  ASSERT_EQ(layout->placement.stages.size(), 2);
  EXPECT_EQ(layout->placement.stages[0].gpu, std::nullopt);
  EXPECT_LT(distance_from_one_device(*runner), 0.04);
}

}  // namespace
}  // namespace hone::place
