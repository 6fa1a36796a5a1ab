#include <gtest/gtest.h>

#include <numeric>

#include "backend/made_up_model.h"
#include "backend/model_on_disk.h"
#include "base/numbers.h"
#include "graph/budget.h"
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

// The CPU rounds its matmuls' inputs to bytes, as in Runner.IsCloseToTheReference.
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

size_t without_experts(const Segment& segment) {
  return segment.dense_bytes + conversation_bytes(segment.page_bytes, segment.snapshot_bytes, kContext);
}

// A device with room for the weights that `on_device` picks, with and without a budget that holds half of the rest of
// the experts. Returns the streamed placement.
Placement expect_streaming_to_change_no_bit(size_t stages, const std::function<size_t(const Demand&)>& on_device) {
  const ModelOnDisk model;
  EngineOptions options{.threads = 2, .context = kContext, .tuning = Tuning::off, .device = "vulkan:0=16MiB"};
  const Demand demand = load(model.graph, options, kContext).layout->demand;
  options.device = "vulkan:0=" + std::to_string(demand.scratch_bytes + on_device(demand));
  // No room for a second copy of any expert, or the device would cache them, and round in another way.
  options.memory = (demand.scratch_bytes + demand.cpu_scratch_bytes) * stages + 64 * kKiB;
  for (const Segment& segment : demand.segments) options.memory += without_experts(segment) + segment.expert_bytes;
  const auto [resident, layout] = load(model.graph, options, kContext);
  EXPECT_FALSE(layout->placement.expert_slots);
  EXPECT_EQ(layout->placement.stages.size(), stages);
  options.memory = 0;
  for (const Stage& stage : layout->placement.stages) {
    options.memory += stage.weight_bytes + stage.host_expert_bytes / 2 + stage.state_bytes + demand.scratch_bytes +
                      demand.cpu_scratch_bytes;
  }

  const auto [streamed, tight] = load(model.graph, options, kContext);
  EXPECT_NEAR(tight->placement.expert_slots.value(), 20, 1);
  EXPECT_EQ(streamed->expert_traffic().read, 0);
  EXPECT_EQ(logits_of(*streamed), logits_of(*resident));
  const ExpertTraffic traffic = streamed->expert_traffic();
  EXPECT_GT(traffic.missed, 0);
  EXPECT_LT(traffic.missed, traffic.used);
  EXPECT_GE(traffic.read, traffic.missed);

  const RunnerLimits& limits = streamed->limits();
  EXPECT_LT(limits.weight_bytes, resident->limits().weight_bytes);
  EXPECT_EQ(limits.fewest_prompt_tokens, limits.step_tokens);
  EXPECT_EQ(limits.host_state_fraction > 0, tight->placement.stages.size() > 1 || tight->hardware.gpus[0].unified);
  EXPECT_LE(limits.weight_bytes + limits.scratch_bytes +
                conversation_bytes(streamed->state_layout(), limits.vocabulary, kContext, options),
            options.memory);
  return tight->placement;
}

TEST(SplitAndStreamed, ExpertsLieOnTheDeviceInMemoryAndOnTheDisk) {
  const Placement placement = expect_streaming_to_change_no_bit(1, [](const Demand& demand) {
    size_t bytes = demand.segments.back().expert_bytes;  // of one layer
    for (const Segment& segment : demand.segments) bytes += without_experts(segment);
    return bytes;
  });
  ASSERT_EQ(placement.stages.size(), 1);
  EXPECT_GT(placement.stages[0].weight_bytes, placement.stages[0].host_expert_bytes);
}

TEST(SplitAndStreamed, TheCpusLayersAndTheDevicesUseOneCache) {
  const Placement placement = expect_streaming_to_change_no_bit(
      2, [](const Demand& demand) { return without_experts(demand.segments.back()); });
  ASSERT_EQ(placement.stages.size(), 2);
  for (const Stage& stage : placement.stages) EXPECT_GT(stage.host_expert_bytes, 0);
}

}  // namespace
}  // namespace hone::place
