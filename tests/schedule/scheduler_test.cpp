#include "schedule/scheduler.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

namespace hone {
namespace {

using std::chrono::microseconds;
using testing::ElementsAre;

Demand prompt(int tokens, int position = 0) { return {position, tokens, tokens, false}; }
Demand decoder() { return {100, 1, 1, true}; }

std::vector<int> plan(Scheduler& scheduler, const std::vector<Demand>& demands) {
  const auto counts = scheduler.plan(demands);
  return {counts.begin(), counts.end()};
}

TEST(Scheduler, FillsAStepWithSeveralPrompts) {
  Scheduler scheduler(1024);
  EXPECT_THAT(plan(scheduler, {prompt(512)}), ElementsAre(512));
  EXPECT_THAT(plan(scheduler, {prompt(5000)}), ElementsAre(1024));
  EXPECT_THAT(plan(scheduler, {prompt(300), prompt(300), prompt(300), prompt(300)}), ElementsAre(300, 300, 300, 124));
}

TEST(Scheduler, ServesShortPromptsFirstWithoutStarvingTheOldest) {
  Scheduler scheduler(1024);
  EXPECT_THAT(plan(scheduler, {prompt(30000), prompt(200)}), ElementsAre(824, 200));
  EXPECT_THAT(plan(scheduler, {prompt(30000), prompt(900), prompt(800)}), ElementsAre(256, 0, 768));
}

TEST(Scheduler, NeverCutsAChunkThatMustBeWhole) {
  const Demand image{0, 280, 2000, false, true};
  Scheduler scheduler(512);
  EXPECT_THAT(plan(scheduler, {image, image}), ElementsAre(280, 0));
  EXPECT_THAT(plan(scheduler, {decoder(), image}), ElementsAre(1, 280));
}

TEST(Scheduler, ShortensALonePromptsSlowSteps) {
  for (const auto& [step, next] : {std::pair{1'024'000, 1024}, {2'560'000, 800}, {30'000'000, 512}}) {
    Scheduler scheduler(1024);
    plan(scheduler, {prompt(5000)});
    scheduler.record(microseconds(step));
    EXPECT_THAT(plan(scheduler, {prompt(3976, 1024)}), ElementsAre(next));
  }
}

TEST(Scheduler, StopsAtACutAndSkipsWhatCannotRun) {
  Scheduler scheduler(1024);
  EXPECT_THAT(plan(scheduler, {{0, 40, 900, false}, {0, 0, 900, false}, {9, 0, 1, true}}), ElementsAre(40, 0, 0));
}

// A simulated machine: 60 ms to stream the weights for a prompt, tokens that get slower with depth, 5.5 ms to decode.
int64_t step_time(int prompt_tokens, int position) {
  return prompt_tokens == 0 ? 5500 : 60'000 + prompt_tokens * (940 + int64_t{position} * 2400 / 65536);
}

TEST(Scheduler, SharesTimeBetweenADecoderAndALongPrompt) {
  constexpr int kPrompt = 32768;
  int64_t alone = 0;
  for (int position = 0; position < kPrompt; position += 1024) alone += step_time(1024, position);

  Scheduler scheduler(1024);
  int64_t elapsed = 0;
  int64_t longest = 0;
  int decoded = 0;
  for (int position = 0; position < kPrompt;) {
    const std::vector<int> counts = plan(scheduler, {decoder(), prompt(kPrompt - position, position)});
    const int64_t time = step_time(counts[1], position);
    scheduler.record(microseconds(time));
    decoded += counts[0];
    position += counts[1];
    elapsed += time;
    longest = std::max(longest, time);
  }
  EXPECT_LT(longest, 800'000);
  EXPECT_GT(double(decoded * step_time(0, 0)) / double(elapsed), 0.28);
  EXPECT_GT(double(alone) / double(elapsed), 0.63);
}

TEST(Scheduler, OnlyABurstOfShortPromptsMayDeferDecoding) {
  for (const int length : {1000, 30000}) {
    Scheduler scheduler(1024);
    plan(scheduler, {prompt(length)});
    int prompt_steps = 0;
    for (; plan(scheduler, {decoder(), prompt(length)})[1] > 0; ++prompt_steps) scheduler.record(microseconds(700'000));
    EXPECT_EQ(prompt_steps, length == 1000 ? 5 : 1);
  }
}

TEST(Scheduler, DoesNotTakeAShallowPaceForADeepOne) {
  Scheduler scheduler(1024);
  plan(scheduler, {prompt(1024)});
  scheduler.record(microseconds(step_time(1024, 0)));
  EXPECT_LT(step_time(plan(scheduler, {decoder(), prompt(4000, 60000)})[1], 60000), 800'000);
}

}  // namespace
}  // namespace hone
