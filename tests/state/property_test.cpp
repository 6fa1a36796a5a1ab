#include "state/agents.h"
#include "state/card_runner.h"

namespace hone::test {
namespace {

class Property : public WithHome, public testing::WithParamInterface<FakeRunner::Model> {};

// Twelve seeds in a row meet every pair of a memory budget and a disk limit.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr unsigned kSeeds = 12;
#else
constexpr unsigned kSeeds = 60;
#endif

// --gtest_random_seed with --gtest_shuffle tries other seeds.
unsigned first_seed() { return GTEST_FLAG_GET(shuffle) ? 1000 * testing::UnitTest::GetInstance()->random_seed() : 0; }

TEST_P(Property, AnswersDependOnTheRequestAlone) {
  Status seen;
  for (unsigned seed = first_seed(); seed < first_seed() + kSeeds && !HasFailure(); ++seed) {
    FakeRunner runner(GetParam(), std::array{1024, 37, 200, 64, 512}[seed % 5], seed % 11 * 2);
    FakeRunner oracle(GetParam());
    expect_one_answer(runner, oracle, seed, seed % 7 == 6 ? 8000 : 900, 12, seen);
  }
  EXPECT_GT(seen.totals.cache_hits, seen.totals.requests / 4);
  EXPECT_GT(seen.totals.preemptions, 0);
  EXPECT_GT(seen.disk.read, 0);
  EXPECT_GT(seen.totals.accepted_tokens, 0);
  EXPECT_LT(seen.totals.accepted_tokens, seen.totals.drafted_tokens);
  RecordProperty("requests", seen.totals.requests);
  RecordProperty("preemptions", seen.totals.preemptions);
}

TEST_P(Property, StateOnACardGivesTheSameAnswers) {
  Status seen;
  for (unsigned seed = first_seed(); seed < first_seed() + std::min(kSeeds, 20U) && !HasFailure(); ++seed) {
    CardRunner runner(GetParam(), 200, 8);
    FakeRunner oracle(GetParam());
    expect_one_answer(runner, oracle, seed, 900, 12, seen);
    EXPECT_EQ(runner.used, 0);
  }
  EXPECT_GT(seen.disk.read, 0);
}

TEST_P(Property, ACardThatRunsOutFailsOnlyWhatCannotFit) {
  CardRunner runner(GetParam());
  FakeRunner oracle(GetParam());
  StepLoop loop(runner, {.context = 900, .memory = 1 << 20, .disk_cache = 0}, {});
  Agents agents(first_seed(), 900);
  int failed = 0;
  for (int i = 0; i < 300; ++i) {
    const bool roomy = i % 2 == 0;  // for one request, if the cache gives way
    const size_t slots = GetParam().hybrid ? FakeRunner::kSlotBytes * (roomy ? 2 : agents.below(3)) : 0;
    const size_t window = runner.layout_.window_bytes() + runner.layout_.window_page_bytes;
    runner.capacity = slots + window + FakeRunner::kPageBytes * (roomy ? 17 : agents.below(12));
    const Ask ask = agents.next();
    Updates updates = loop.submit(ask.job());
    try {
      const Answer answer = read(updates);
      expect_as_alone(oracle, ask, answer);
      agents.hear(answer);
    } catch (const Error& error) {
      EXPECT_FALSE(roomy) << error.what();
      ++failed;
    }
    loop.audit();
  }
  EXPECT_GT(failed, 0);
  loop.clear_cache();
  EXPECT_EQ(runner.used, 0);
}

// Sixty-four clients on two loops that share a small disk folder.
TEST_P(Property, ASoakLosesNoRequest) {
  constexpr size_t kBudget = 12 * FakeRunner::kSlotBytes + 60 * FakeRunner::kPageBytes;
  const EngineOptions options{.context = 900, .memory = kBudget, .idle = {}, .disk_cache = 4 * kBudget};
  FakeRunner runners[] = {FakeRunner(GetParam(), 128), FakeRunner(GetParam(), 512, 8)};
  StepLoop loops[] = {{runners[0], options, {}}, {runners[1], options, {}}};
  const auto client = [&](unsigned seed, StepLoop& loop) {
    Agents agents(seed, options.context);
    FakeRunner oracle(GetParam());
    for (int i = 0; i < 25; ++i) {
      const Ask ask = agents.next();
      Updates updates = loop.submit(ask.job());
      const Answer answer = agents.below(8) == 0 ? Answer{.ended = update::Ended::cancelled} : read(updates);
      expect_as_alone(oracle, ask, answer);
      agents.hear(answer);
      const MemoryUse memory = loop.status().memory;
      EXPECT_LE(memory.pages + memory.recurrent + memory.snapshots, kBudget);
    }
  };
  {
    std::vector<std::jthread> clients;
    for (unsigned i = 0; i < 64; ++i) clients.emplace_back(client, first_seed() + i, std::ref(loops[i % 2]));
  }
  for (StepLoop& loop : loops) {
    EXPECT_TRUE(eventually([&] { return loop.status().sessions.empty() && loop.status().queued == 0; }));
    loop.audit();
    EXPECT_EQ(loop.status().totals.failed, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(, Property,
                         testing::Values(FakeRunner::Model(false), FakeRunner::Model(true),
                                         FakeRunner::Model(false, 100)),
                         [](const auto& info) {
                           return info.param.window > 0 ? "Windowed" : info.param.hybrid ? "Hybrid" : "Plain";
                         });

}  // namespace
}  // namespace hone::test
