// hone_one_answer MODEL SEEDS
//
// The property test, on a real model. Answers from the step loop, on two threads with the stored tuning results and
// on one with the default kernels, must equal those of a lone sequence on one thread with the default kernels.
#include <iostream>

#include "models/model.h"
#include "place/runner.h"
#include "state/agents.h"

namespace hone::test {
namespace {

constexpr int kContext = 600;

std::filesystem::path model_path;
unsigned seeds = 0;

TEST(RealRunner, AnswersDependOnTheRequestAlone) {
  const Model model = build_model(open_model_files(model_path));
  const auto load = [&](int threads, Tuning tuning) {
    return load_runner(model.graph, {.threads = threads, .context = kContext, .tuning = tuning, .device = "cpu"});
  };
  const auto oracle = load(1, Tuning::off);
  const std::array runners{load(2, Tuning::stored), load(1, Tuning::off)};
  Status seen;
  for (unsigned seed = 0; seed < seeds && !HasFailure(); ++seed) {
    expect_one_answer(*runners[seed % 5 == 4 ? 1 : 0], *oracle, seed, kContext, 6, seen);
  }
  EXPECT_GT(seen.totals.cache_hits, 0);
  EXPECT_GT(seen.disk.read, 0);
  std::cout << seen.totals.requests << " requests, " << seen.totals.cache_hits << " hits, " << seen.totals.preemptions
            << " pre-emptions, " << seen.disk.read << " bytes from disk\n";
}

}  // namespace
}  // namespace hone::test

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (argc != 3) {
    std::cerr << "usage: hone_one_answer MODEL SEEDS\n";
    return 2;
  }
  hone::test::model_path = argv[1];
  hone::test::seeds = std::stoi(argv[2]);
  return RUN_ALL_TESTS();
}
