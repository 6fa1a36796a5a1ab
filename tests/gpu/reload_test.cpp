// A model on an emulated card is loaded again: after a loss, and with more room.
#include <gmock/gmock.h>

#include <numeric>

#include "backend/made_up_model.h"
#include "device/errors.h"
#include "device/metal/device.h"
#include "gpu/cards.h"
#include "graph/lone_sequence.h"
#include "place/reloadable.h"

namespace hone::place {
namespace {

std::vector<std::shared_ptr<gpu::Device>> open_emulated(gpu::Api api, const gpu::Features& allowed) {
  if (api == gpu::Api::metal) {
    return gpu::metal::open_devices({.runtime = HONE_EMULATOR, .framework = HONE_EMULATOR, .allowed = allowed});
  }
  return gpu::cuda::open_devices({.drivers = {HONE_EMULATOR}, .compilers = {HONE_EMULATOR}, .allowed = allowed});
}

Loaded load_on(const std::string& device, int context) {
  static const MadeUpModel model;
  return load_reloadable(model.graph, {.threads = 2, .tuning = Tuning::off, .device = device}, context, open_emulated);
}

std::vector<float> answer(Runner& runner) {
  std::vector<Token> tokens(5);
  std::iota(tokens.begin(), tokens.end(), 1);
  LoneSequence sequence(runner);
  const std::span<float> logits = sequence.feed(tokens, 1).back();
  return {logits.begin(), logits.end()};
}

double distance(const std::vector<float>& a, const std::vector<float>& b) {
  RelativeError error;
  error.add(a, b);
  return error.value();
}

class Reloads : public testing::TestWithParam<std::string> {};

TEST_P(Reloads, ALostCardIsOpenedAgainAndLeftTheThirdTime) {
  const auto runner = load_on(GetParam(), 512).runner;
  const std::vector<float> expected = answer(*runner);
  for (int loss = 1; loss <= kLossesToLeave; ++loss) {
    const gpu::EmulatorFault fault("lost-once");
    EXPECT_THROW(answer(*runner), gpu::Lost);
    runner->reload(0);
    EXPECT_EQ(runner->limits().state_room.has_value(), loss < kLossesToLeave);  // the CPU has none
    EXPECT_LT(distance(answer(*runner), expected), 0.06);
  }
}

INSTANTIATE_TEST_SUITE_P(Full, Reloads, testing::Values("cuda:0", "metal:0"));

TEST(FullReloads, ExpertsGiveWayOnlyOnceTheContextNeedsTheirRoom) {
  constexpr int kContext = 4 * kFirstContext;
  const auto bytes_on = [](const std::string& device) {
    const Layout layout = *load_on(device, kContext).layout;
    const Stage& stage = layout.placement.stages.at(0);
    return layout.demand.scratch_bytes + stage.weight_bytes + stage.state_bytes;
  };
  const size_t all = bytes_on("cuda:0=" + std::to_string(bytes_on("cuda:0")));          // a cap makes steps smaller
  auto [runner, layout] = load_on("cuda:0=" + std::to_string(all - 20'000), kContext);  // half of the experts
  EXPECT_EQ(layout->placement.stages.at(0).host_expert_bytes, 0);
  layout.reset();
  const RunnerLimits before = runner->limits();
  const StateLayout state = runner->state_layout();
  const std::vector<float> expected = answer(*runner);
  EXPECT_GT(before.most_state_room, before.state_room);

  runner->reload(kContext);
  EXPECT_GE(runner->limits().state_room, before.most_state_room);
  EXPECT_EQ(runner->limits().most_state_room, 0);
  EXPECT_EQ(runner->state_layout().arithmetic, state.arithmetic);  // so stored state is still found
  EXPECT_LT(distance(answer(*runner), expected), 0.06);
}

}  // namespace
}  // namespace hone::place
