#include "place/planner.h"

#include <gmock/gmock.h>

#include "base/numbers.h"

namespace hone::place {
namespace {

using testing::HasSubstr;

// Memory and bandwidth are the makers' published figures. Multiply-adds are round assumptions, and no test turns on
// them.
Gpu card(const char* name, double gib, double gb_per_s, bool unified = false) {
  return {name, {gb_per_s * 1e9, 5e13, 5e13}, static_cast<size_t>(gib * kGiB) - 512 * kMiB, unified};
}
const Gpu kRtx4060 = card("RTX 4060", 8, 272);
const Gpu kRtx3060 = card("RTX 3060", 12, 360);
const Gpu kRtx4080 = card("RTX 4080", 16, 717);
const Gpu kRtx4090 = card("RTX 4090", 24, 1008);

Hardware desktop(std::vector<Gpu> gpus, size_t gib = 30) {
  return {std::move(gpus), gib * kGiB, Limits{89.6e9, 2e12, 5e11}};  // two channels of DDR5-5600
}
// A Mac lets its GPU have about three quarters of the memory.
const Hardware kMac{{card("M4 Pro", 36, 273, true)}, 46 * kGiB, Limits{273e9, 2e12, 5e11}};
const Hardware kSpark{{card("DGX Spark", 120, 273, true)}, 120 * kGiB, Limits{273e9, 3e12, 1e12}};

// At 0.6 bytes a weight.
Cost cost_of(double weights) { return {0.6 * weights, weights, 0}; }
size_t bytes_of(double weights) { return static_cast<size_t>(0.6 * weights); }

// The shapes of Qwen3.6-35B-A3B, with `experts` in place of its 256.
Demand mixture(int experts = 256) {
  constexpr double kExpert = 3.0 * 2048 * 512;
  Demand demand{.scratch_bytes = 400 * kMiB, .context = 262144, .least_context = kLeastContext};
  for (int layer = 0; layer < 40; ++layer) {
    const bool attends = layer % 4 == 3;
    demand.segments.push_back({bytes_of(33e6), 0, attends ? 66 * kKiB : 0, attends ? 0 : 2144 * kKiB, cost_of(33e6)});
    demand.segments.push_back({bytes_of(7e6), bytes_of(experts * kExpert), 0, 0, cost_of(7e6), cost_of(8 * kExpert)});
  }
  demand.segments.push_back({bytes_of(7e8), 0, 0, 0, {0.6 * 7e8}});
  return demand;
}

Demand dense(double weights) {
  Demand demand{.scratch_bytes = 400 * kMiB, .context = 131072, .least_context = kLeastContext};
  demand.segments.assign(32, {bytes_of(weights / 32), 0, 130 * kKiB, 0, cost_of(weights / 32)});
  return demand;
}

// The plan, once it is seen to cover the model and to fit.
Placement sound_plan(const Demand& demand, const Hardware& hardware) {
  const Placement placement = plan(demand, hardware).value();
  size_t next = 0;
  size_t weights = 0;
  size_t on_host = 0;
  size_t on_all = 0;
  for (const Stage& stage : placement.stages) {
    EXPECT_EQ(std::exchange(next, stage.last), stage.first);
    const size_t held = stage.weight_bytes + stage.state_bytes + demand.scratch_bytes;
    EXPECT_LE(held, stage.gpu ? hardware.gpus[*stage.gpu].bytes : hardware.host_bytes);
    weights += stage.weight_bytes + stage.host_expert_bytes;
    const size_t cached = placement.expert_slots ? stage.host_expert_bytes * *placement.expert_slots / demand.experts
                                                 : stage.host_expert_bytes;
    on_all += cached + held;
    on_host += cached + (!stage.gpu || hardware.gpus[*stage.gpu].unified ? held : 0);
  }
  EXPECT_EQ(next, demand.segments.size());
  EXPECT_LE(on_host, hardware.host_bytes);
  EXPECT_LE(on_all, hardware.total_bytes > 0 ? hardware.total_bytes : SIZE_MAX);
  for (const Segment& segment : demand.segments) weights -= segment.dense_bytes + segment.expert_bytes;
  EXPECT_EQ(weights, 0);
  return placement;
}

TEST(Planner, ASmallCardKeepsDenseLayersTheWholeContextAndAsManyExpertsAsFit) {
  const Demand demand = mixture();
  double slower = 0;
  for (const Gpu& gpu : {kRtx4060, kRtx4080}) {
    const Placement placement = sound_plan(demand, desktop({gpu}));
    ASSERT_EQ(placement.stages.size(), 1);
    const Stage& stage = placement.stages[0];
    EXPECT_EQ(stage.gpu, 0);
    EXPECT_EQ(placement.context, demand.context);
    EXPECT_GT(stage.host_expert_bytes, 0);
    EXPECT_GT(stage.weight_bytes + stage.state_bytes + demand.scratch_bytes + demand.segments[1].expert_bytes,
              gpu.bytes);
    EXPECT_GT(placement.decode_per_s(), slower);
    slower = placement.decode_per_s();
    EXPECT_THAT(describe(placement, demand, desktop({gpu})), HasSubstr("layers) on the CPU, with room for 262144"));
  }
}

TEST(Planner, LargeCardsAndUnifiedMachinesHoldItAll) {
  for (const Hardware& hardware : {desktop({kRtx4090}), kMac, kSpark}) {
    const Placement placement = sound_plan(mixture(), hardware);
    ASSERT_EQ(placement.stages.size(), 1);
    EXPECT_EQ(placement.stages[0].gpu, 0);
    EXPECT_EQ(placement.stages[0].host_expert_bytes, 0);
    EXPECT_EQ(placement.context, 262144);
    EXPECT_LT(placement.decode_per_s(), hardware.gpus[0].limits.bytes / 1.9e9);  // what a token reads
  }
}

TEST(Planner, TheFasterOfTwoCardsIsFilledAndTheOtherTakesTheRest) {
  const Demand demand = mixture();
  const Placement placement = sound_plan(demand, desktop({kRtx4080, kRtx3060}));
  ASSERT_EQ(placement.stages.size(), 2);
  const auto& [slow, fast] = std::tie(placement.stages[0], placement.stages[1]);
  EXPECT_EQ(fast.gpu, 0);
  EXPECT_EQ(slow.host_expert_bytes + fast.host_expert_bytes, 0);
  EXPECT_GT(fast.weight_bytes + fast.state_bytes, kRtx4080.bytes - kGiB);
  EXPECT_GT(placement.decode_per_s(), sound_plan(demand, desktop({kRtx4080})).decode_per_s());
}

TEST(Planner, ASecondCardIsUsedOnlyIfItHelpsOrIsNamed) {
  Hardware hardware = desktop({kRtx3060, kRtx4090});
  EXPECT_EQ(sound_plan(mixture(), hardware).stages.size(), 1);
  hardware.automatic = false;
  for (Gpu& gpu : hardware.gpus) gpu.required = true;
  const Placement placement = sound_plan(mixture(64), hardware);
  ASSERT_EQ(placement.stages.size(), 2);
  const auto held = [](const Stage& stage) { return static_cast<double>(stage.weight_bytes + stage.state_bytes); };
  EXPECT_NEAR(held(placement.stages[1]) / held(placement.stages[0]), 2, 0.7);
}

TEST(Planner, UnifiedMemoryIsCountedOnce) {
  const Placement placement = sound_plan(mixture(512), kMac);
  EXPECT_GT(placement.stages[0].host_expert_bytes, 0);
  EXPECT_FALSE(plan(mixture(768), kMac));  // which the GPU's and the CPU's memory, added up, would hold
  EXPECT_EQ(sound_plan(mixture(768), kSpark).stages[0].host_expert_bytes, 0);
}

TEST(Planner, DenseLayersLeaveOnlyAsALastResort) {
  Demand demand = dense(8e9);
  const Hardware hardware = desktop({kRtx4060});
  Placement placement = sound_plan(demand, hardware);
  EXPECT_EQ(placement.stages.size(), 1);
  EXPECT_EQ(placement.context, kLeastContext);

  demand.least_context = demand.context;  // as --ctx asks
  placement = sound_plan(demand, hardware);
  ASSERT_EQ(placement.stages.size(), 2);
  EXPECT_EQ(placement.stages[0].gpu, std::nullopt);
  EXPECT_EQ(placement.context, demand.context);

  EXPECT_EQ(sound_plan(dense(32e9), hardware).stages.size(), 2);
  EXPECT_FALSE(plan(dense(120e9), hardware));
}

TEST(Planner, ASlowGpuGivesWayToTheCpuUnlessItIsNamed) {
  Hardware hardware = desktop({{"integrated", {40e9, 3e11, 3e11}, 28 * kGiB, true}});
  EXPECT_EQ(sound_plan(mixture(), hardware).stages.back().gpu, std::nullopt);
  hardware.automatic = false;
  const Placement placement = sound_plan(mixture(), hardware);
  EXPECT_EQ(placement.stages[0].gpu, 0);
  EXPECT_EQ(placement.stages[0].host_expert_bytes, 0);
}

Demand streamable() {
  Demand demand = mixture();
  demand.experts = 256;
  return demand;
}

TEST(Planner, ExpertsAreStreamedOnlyIfMainMemoryCannotHoldThem) {
  EXPECT_FALSE(sound_plan(streamable(), desktop({kRtx4060})).expert_slots);
  const Placement placement = sound_plan(streamable(), desktop({kRtx4060}, 6));
  ASSERT_EQ(placement.stages.size(), 1);
  EXPECT_EQ(placement.stages[0].gpu, 0);
  EXPECT_LT(placement.stages[0].host_expert_bytes, 18 * kGiB - kGiB);  // the card has some
  EXPECT_THAT(placement.expert_slots.value(), testing::AllOf(testing::Gt(80), testing::Lt(110)));
  EXPECT_LT(placement.decode_per_s(), sound_plan(streamable(), desktop({kRtx4060})).decode_per_s() / 2);

  Hardware nearly = desktop({kRtx4060}, 12);
  EXPECT_TRUE(sound_plan(streamable(), nearly).expert_slots);
  nearly.host_margin = 2 * kGiB;
  EXPECT_FALSE(plan(streamable(), nearly).value().expert_slots);
}

TEST(Planner, UnderOneTotalALargeCardLeavesTheCacheAQuarterOfItsExperts) {
  Hardware hardware = desktop({kRtx4090});
  hardware.automatic = false;
  hardware.total_bytes = 12 * kGiB;
  const Placement placement = sound_plan(streamable(), hardware);
  EXPECT_THAT(placement.expert_slots.value(), testing::AllOf(testing::Ge(64), testing::Lt(80)));
  EXPECT_GT(placement.stages[0].weight_bytes, 4 * kGiB);
  EXPECT_LT(placement.stages[0].state_bytes, kGiB);
  hardware.total_bytes = kGiB;
  EXPECT_FALSE(plan(streamable(), hardware));
}

TEST(Planner, WithoutTheCpuOnlyTheContextCanGiveWay) {
  EXPECT_FALSE(plan(mixture(), {{kRtx4080}, 30 * kGiB}));
  EXPECT_LT(sound_plan(mixture(), {{card("22 GB", 22, 900)}, 30 * kGiB}).context, 262144);
}

}  // namespace
}  // namespace hone::place
