// What steps really do on the emulator, by its own tally, against what Hone counts for them.

#include "backend/gpu/counts.h"

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <numeric>

#include "backend/gpu/kernels/packing.h"
#include "backend/random_graph.h"
#include "device/errors.h"
#include "gpu/cards.h"
#include "gpu/emulator/tally.h"
#include "graph/lone_sequence.h"
#include "graph/reference_runner.h"

namespace hone::gpu {
namespace {

constexpr int kExperts = 16;
constexpr int kSlots = 6;
constexpr int kPrompt = 130;
const Options kSmallSteps{.tuning = Tuning::off, .threads = 2, .step_tokens = kPrompt, .step_outputs = 16};

// What the emulator does while `work` runs.
emulator::Tally tally_of(const std::function<void()>& work) {
  static const auto* const tally =
      reinterpret_cast<const emulator::Tally* (*)()>(dlsym(dlopen(HONE_EMULATOR, RTLD_NOW), "emulator_tally"))();
  const emulator::Tally before = *tally;
  work();
  return {tally->launches - before.launches,           tally->drains - before.drains,
          tally->barriers - before.barriers,           tally->constant_bytes - before.constant_bytes,
          tally->written_bytes - before.written_bytes, tally->copied_bytes - before.copied_bytes};
}

std::vector<Token> tokens(int count) {
  std::vector<Token> all(count);
  for (int i = 0; i < count; ++i) all[i] = i % RandomGraph::kVocabulary;
  return all;
}

StepCounts counts_of(const Device& card, const Graph& graph, const Options& options, int tokens) {
  return count_step(graph, card.properties(), options, {tokens}, {1, {1, 1, 1, 1}, 1, {1, 1, 1}});
}

// Every layer's router reads the embedding, so that rounding cannot change a choice.
Graph mixture(int layers) {
  RandomGraph g;
  const Value in = g.embed(64);
  Value x = in;
  for (int layer = 0; layer < layers; ++layer) {
    const op::Moe experts{g.matrix(Type::q4_0, 32, 64, kExperts), g.matrix(Type::q4_0, 32, 64, kExperts),
                          g.matrix(Type::q8_0, 64, 32, kExperts), 3, true};
    x = g.add(x, g.graph.add(experts, {g.norm(x, 64), g.matmul(in, kExperts, Type::f32)}));
  }
  g.graph.add(op::KeepOutputs{}, {x});
  return std::move(g.graph);
}

// The CPU's arithmetic is so slow that a prompt uploads all that it can.
Options cached(const Graph& graph) {
  Options options = kSmallSteps;
  options.cached = {{}, kExperts, kSlots, kExperts - kSlots, {1e9, 1e6, 1e6}, 1e9};
  for (Value value = 0; value < graph.size(); ++value) {
    if (graph[value].is<op::Moe>()) options.cached.layers.push_back(value);
  }
  return options;
}

std::vector<float> answers(Runner& runner) {
  LoneSequence sequence(runner);
  std::vector<float> all;
  for (const int count : {kPrompt, 1, 5, 1, 20}) {
    const std::span<float> row = sequence.feed(tokens(count), 1)[0];
    all.insert(all.end(), row.begin(), row.end());
  }
  return all;
}

double distance_from_reference(const std::shared_ptr<Device>& card, const Graph& graph) {
  ReferenceRunner reference(graph, kPrompt, 1);
  RelativeError error;
  error.add(answers(*load_runner(card, graph, cached(graph))), answers(reference));
  return error.value();
}

class StepsOfAFew : public testing::TestWithParam<const char*> {};

TEST_P(StepsOfAFew, ReadEachWeightOnce) {
  const auto card = open_card(GetParam()).device;
  RandomGraph g;
  const Value x = g.embed(1024);
  const op::Moe experts{g.matrix(Type::q4_0, 512, 1024, 2), g.matrix(Type::q4_0, 512, 1024, 2),
                        g.matrix(Type::q4_0, 128, 512, 2), 2, true};
  const Value routed = g.graph.add(experts, {x, g.matmul(x, 2, Type::q4_0)});
  g.graph.add(op::KeepOutputs{}, {g.add(routed, g.matmul(g.matmul(x, 1024, Type::q4_0), 128, Type::q8_0))});
  const auto runner = load_runner(card, g.graph, kSmallSteps);
  LoneSequence sequence(*runner);
  sequence.feed(tokens(16), 1);  // scratch memory counts as constant until a kernel has written it

  const emulator::Tally done = tally_of([&] { sequence.feed(tokens(16), 1); });
  const StepCounts counts = counts_of(*card, g.graph, kSmallSteps, 16);
  EXPECT_NEAR(counts.weight_bytes / counts.least_weight_bytes, 1, 0.02);
  EXPECT_NEAR(static_cast<double>(done.constant_bytes) / counts.weight_bytes, 1, 0.05);
  EXPECT_NEAR(static_cast<double>(done.written_bytes) / counts.written_bytes, 1, 0.1);
  EXPECT_EQ(done.launches, counts.launches);
}

INSTANTIATE_TEST_SUITE_P(Counts, StepsOfAFew, testing::Values("Emulated", "MetalDouble"),
                         [](const auto& info) { return info.index == 0 ? "UnderCuda" : "UnderMetal"; });

TEST(Counts, ChainsSaveLaunchesWhereNoneOverlap) {
  const EmulatorSetting ada("ARCHITECTURE", "89");
  const auto card = open_card("Emulated").device;
  const Graph graph = mixture(3);
  const auto runner = load_runner(card, graph, kSmallSteps);
  LoneSequence sequence(*runner);
  const StepCounts counts = counts_of(*card, graph, kSmallSteps, 1);
  EXPECT_EQ(tally_of([&] { sequence.feed(tokens(1), 1); }).launches, counts.launches);
  EXPECT_LT(counts.launches, 0.6 * counts.kernels);
}

TEST(Counts, MetalsPromptAttentionHasNoBarrierForAPage) {
  const auto card = open_card("MetalDouble").device;
  RandomGraph g;
  const Value x = g.embed(64);
  g.graph.add(op::KeepOutputs{}, {g.graph.add(op::Attention{1, 1, 64, 0.02F}, {x, x, x})});
  Options options = kSmallSteps;
  options.cache_bits = 16;
  const auto runner = load_runner(card, g.graph, options);
  LoneSequence sequence(*runner);
  const auto barriers = [&] { return tally_of([&] { sequence.feed(tokens(kPrompt), 1); }).barriers; };
  const uint64_t shallow = barriers();
  EXPECT_EQ(barriers(), shallow);
}

TEST(CachedExperts, ATokenDrainsTheQueueOnce) {
  const auto card = open_card("Emulated").device;
  const Graph graph = mixture(3);
  const auto runner = load_runner(card, graph, cached(graph));
  LoneSequence sequence(*runner);
  const StepCounts counts = counts_of(*card, graph, cached(graph), 1);
  EXPECT_EQ(counts.host_waits, 1);
  EXPECT_EQ(counts.handovers, 3);
  for (int step = 0; step < 3; ++step) {  // launched, recorded and replayed
    const emulator::Tally done = tally_of([&] { sequence.feed(tokens(1), 1); });
    EXPECT_EQ(done.drains, 1);
    EXPECT_EQ(done.launches, counts.launches);
  }
}

TEST(CachedExperts, APromptUploadsEachThatIsAbsentOnce) {
  const auto card = open_card("Emulated").device;
  const Graph graph = mixture(3);
  const Options options = cached(graph);
  const size_t each = layout_of(std::get<op::Moe>(graph[options.cached.layers[0]].op)).bytes;
  auto runner = load_runner(card, graph, options);
  LoneSequence sequence(*runner);
  const emulator::Tally done = tally_of([&] { sequence.feed(tokens(kPrompt), 1); });

  const size_t absent = 3 * (kExperts - kSlots) * each;
  EXPECT_EQ(counts_of(*card, graph, options, kPrompt).uploaded_bytes, absent);
  EXPECT_EQ(runner->expert_traffic().on_device, runner->expert_traffic().chosen);
  // After the step, each layer may swap one.
  for (const uint64_t bytes : {done.copied_bytes, runner->expert_traffic().uploaded}) {
    EXPECT_GE(bytes, absent);
    EXPECT_LE(bytes, absent + 3 * each);
  }
}

TEST(CachedExperts, ThoseInUseMoveToTheDevice) {
  const Graph graph = mixture(3);
  const auto runner = load_runner(open_card("Emulated").device, graph, cached(graph));
  LoneSequence sequence(*runner);
  const auto missed = [&] {
    const ExpertTraffic before = runner->expert_traffic();
    const std::span<float> row = sequence.feed(tokens(1), 1)[0];
    const ExpertTraffic after = runner->expert_traffic();
    return std::pair(after.chosen - before.chosen - (after.on_device - before.on_device),
                     std::vector(row.begin(), row.end()));
  };
  const auto [cold, first] = missed();
  EXPECT_GT(cold, 2);
  for (int step = 0; step < 300 && missed().first > 0;) ++step;
  const auto [warm, last] = missed();
  EXPECT_EQ(warm, 0);
  RelativeError error;
  error.add(last, first);
  EXPECT_LT(error.value(), 0.01);
}

TEST(CachedExperts, AreRightWithoutPinnedMemory) {
  const EmulatorSetting unpinned("UNPINNED", "1");
  EXPECT_LT(distance_from_reference(open_card("Emulated").device, mixture(2)), 0.03);
}

TEST(CachedExperts, AreRightInChains) {
  const EmulatorSetting ada("ARCHITECTURE", "89");
  EXPECT_LT(distance_from_reference(open_card("Emulated").device, mixture(2)), 0.03);
}

TEST(CachedExperts, AreRightWithoutHandovers) {
  const EmulatorFault fault("handovers");
  const auto cards =
      cuda::open_devices({.drivers = {HONE_EMULATOR}, .compilers = {HONE_EMULATOR}, .allowed = {.handovers = false}});
  EXPECT_LT(distance_from_reference(cards.at(0), mixture(2)), 0.03);
}

}  // namespace
}  // namespace hone::gpu
