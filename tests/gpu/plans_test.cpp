// Where the benchmark model goes on well-known machines. Memory is as their drivers report it with an idle desktop.
// Bandwidths are the makers' figures; multiply-adds are round assumptions, and no test turns on them.
#include <gmock/gmock.h>

#include "base/numbers.h"
#include "doctor/steps/benchmark_model.h"
#include "graph/budget.h"
#include "models/model.h"
#include "place/broken_device.h"
#include "place/cut.h"
#include "place/layout.h"

namespace hone::place {
namespace {

using gpu::Api;

constexpr int kOwnContext = 262144;

struct Machine {
  Api api;
  double free_gib;       // of the GPU
  double available_gib;  // of the system
  double gb_per_s;
  bool unified = false;
  double dedicated_gib = 0;
};

size_t bytes_of(double gib) { return static_cast<size_t>(gib * kGiB); }

// The placement that an engine starts with, and the one that it would end with.
struct Placements {
  explicit Placements(const Machine& machine) {
    static const Graph graph = build_model(doctor::benchmark_model({.layers = 40})).graph;
    const Card card{"gpu",
                    std::make_shared<BrokenDevice>(gpu::Properties{.api = machine.api,
                                                                   .unified = machine.unified,
                                                                   .dedicated = bytes_of(machine.dedicated_gib),
                                                                   .units = 40,
                                                                   .lanes = 32,
                                                                   .most_threads = 1024,
                                                                   .shared_bytes = (machine.api == Api::cuda     ? 99
                                                                                    : machine.api == Api::vulkan ? 64
                                                                                                                 : 32)
                                                                                   << 10,
                                                                   .tile = machine.api == Api::metal ? 8 : 16})};
    Layout layout{{card}, find_cuts(graph)};
    const size_t available = bytes_of(machine.available_gib);
    hardware = {.gpus = {figures_of(card, {machine.gb_per_s * 1e9, 2e13, 2e13, 25e9}, bytes_of(machine.free_gib))},
                .host_bytes = spare_memory({available, available}),
                .cpu = Limits{90e9, 2e12, 5e11}};
    layout.hardware = hardware;
    demand = demand_of(graph, layout, {}, kOwnContext);
    full = plan(demand, hardware).value();
    first = plan_for_now(demand, hardware, full, kFirstContext);
  }

  Hardware hardware;
  Demand demand;
  Placement full;
  Placement first;
};

// Of a placement on one GPU.
size_t host_expert_bytes(const Placement& placement) {
  EXPECT_EQ(placement.stages.size(), 1);
  EXPECT_EQ(placement.stages[0].gpu, 0);
  return placement.stages[0].host_expert_bytes;
}

TEST(Plans, A12GbCardFillsWhatIsLeftWithACacheOfEveryLayersExperts) {
  const Placements on({Api::cuda, 11, 26, 360});
  EXPECT_EQ(on.first.context, kFirstContext);
  EXPECT_EQ(on.full.context, kOwnContext);
  const Stage& stage = on.first.stages.at(0);
  EXPECT_GT(host_expert_bytes(on.first), bytes_of(18));
  EXPECT_GT(stage.cache_slots, on.full.stages.at(0).cache_slots + 20);
  EXPECT_GT(stage.cache_slots + stage.upload_slots, 240);
  const size_t held = stage.weight_bytes + stage.cache_bytes + stage.state_bytes + on.demand.scratch_bytes;
  EXPECT_LE(held, on.hardware.gpus[0].bytes);
  EXPECT_GT(held + stage.host_expert_bytes / 256, on.hardware.gpus[0].bytes);
  EXPECT_THAT(describe(on.first, on.demand, on.hardware), testing::HasSubstr("of which gpu"));
}

TEST(Plans, WithLessMainMemoryItKeepsSomeLayersWhole) {
  const Placements on({Api::cuda, 11, 16, 360});
  const Stage& stage = on.first.stages.at(0);
  EXPECT_LE(host_expert_bytes(on.first), on.hardware.host_bytes);
  EXPECT_FALSE(on.first.expert_slots);
  EXPECT_GT(stage.weight_bytes, 4 * kGiB);
  EXPECT_GT(stage.cache_slots, 0);
}

TEST(Plans, An8GbCardWith8GbOfMainMemoryHasExpertsOnBothAndOnTheDisk) {
  const Placements on({Api::cuda, 7.3, 8, 272});
  const Stage& stage = on.first.stages.at(0);
  size_t dense_bytes = 0;
  for (const Segment& segment : on.demand.segments) dense_bytes += segment.dense_bytes;
  EXPECT_EQ(on.first.context, kFirstContext);
  EXPECT_GT(stage.weight_bytes, dense_bytes + 2 * kGiB);
  EXPECT_LE(stage.weight_bytes + stage.state_bytes + on.demand.scratch_bytes, on.hardware.gpus[0].bytes);

  const size_t slot_bytes = host_expert_bytes(on.first) / 256;
  const size_t on_host = on.first.expert_slots.value() * slot_bytes + on.demand.cpu_scratch_bytes;
  EXPECT_LE(on_host, on.hardware.host_bytes);
  EXPECT_GT(on_host + slot_bytes, on.hardware.host_bytes);
  EXPECT_THAT(describe(on.first, on.demand, on.hardware), testing::HasSubstr("of each layer's 256"));
}

TEST(Plans, A24GbCardHasEveryExpertUntilTheContextNeedsTheRoom) {
  const Placements on({Api::cuda, 23, 26, 1008});
  EXPECT_EQ(host_expert_bytes(on.first), 0);
  EXPECT_EQ(on.first.context, kFirstContext);
  EXPECT_GT(host_expert_bytes(on.full), 0);
  EXPECT_EQ(on.full.context, kOwnContext);
}

void expect_all_on_gpu(const Placements& on) {
  EXPECT_EQ(host_expert_bytes(on.first), 0);
  EXPECT_EQ(on.first.context, kOwnContext);
  EXPECT_FALSE(on.first.expert_slots);
}

TEST(Plans, AStrixHaloUsesWhatItsFirmwareSetsAsideThoughTheSystemIsFull) {
  const Placements idle({Api::vulkan, 111, 28, 256, true, 96});
  expect_all_on_gpu(idle);
  EXPECT_GT(idle.hardware.gpus[0].bytes, 110 * kGiB);
  expect_all_on_gpu(Placements({Api::vulkan, 100, 4, 256, true, 96}));
}

TEST(Plans, ADgxSparkHasItAll) { expect_all_on_gpu(Placements({Api::cuda, 116, 116, 273, true})); }

TEST(Plans, A48GbMacHasItAllAndCountsItsMemoryOnce) {
  expect_all_on_gpu(Placements({Api::metal, 36, 40, 273, true}));
  EXPECT_TRUE(Placements({Api::metal, 18, 18, 273, true}).full.expert_slots);
}

}  // namespace
}  // namespace hone::place
