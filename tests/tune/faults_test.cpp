// What goes wrong around compiling and storing kernels.

#include <gmock/gmock.h>

#include "backend/cpu/kernel_cache.h"
#include "backend/cpu/kernels/conv1d.h"
#include "backend/cpu/kernels/delta_rule.h"
#include "scratch_folder.h"
#include "tune/idle.h"
#include "tune/tuner.h"

namespace hone::cpu {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Faults : public testing::Test {
 protected:
  bool loads(const Compiler& compiler, const fs::path& folder) {
    const Variant variant = KernelCache(compiler, folder).load({{{&kernel_, {}}}}, pool_)[0];
    return variant.entry != nullptr && kernel_.check(variant);
  }

  // A compiler that runs `script`, then the real one.
  Compiler wrapped(const std::string& script) {
    replace_file(scratch_ / "clang",
                 "#!/bin/sh\n" + script + "\nexec '" + (tools_folder() / "clang").string() + "' \"$@\"\n");
    fs::permissions(scratch_ / "clang", fs::perms::owner_all);
    fs::create_symlink(tools_folder() / "ld.lld", scratch_ / "ld.lld");
    return Compiler(usable_tiers()[0], scratch_.path());
  }

  const Conv1dKernel kernel_{op::Conv1d{.taps = 2, .weight = std::vector<float>(32)}};
  ThreadPool pool_{1};
  ScratchFolder scratch_;
  const fs::path cache_ = scratch_ / "cache";
};

TEST_F(Faults, AStoredKernelIsNotCompiledAgainUnlessDamaged) {
  const Compiler counting = wrapped("printf x >> \"$0.runs\"");
  const auto compiles = [&] { return fs::file_size(scratch_ / "clang.runs"); };
  ASSERT_TRUE(loads(counting, cache_) && loads(counting, cache_));
  EXPECT_EQ(compiles(), 1);

  const fs::path entry = fs::directory_iterator(cache_)->path();
  std::string flipped = read_file(entry);
  flipped[flipped.size() / 2] ^= 1;
  for (const std::string& damaged : {flipped, flipped.substr(0, 100), std::string()}) {
    replace_file(entry, damaged);
    EXPECT_TRUE(loads(counting, cache_) && loads(counting, cache_));
  }
  EXPECT_EQ(compiles(), 4);
}

TEST_F(Faults, ACacheThatCannotBeWrittenIsDoneWithout) {
  replace_file(cache_, "a file, where a folder should be");
  EXPECT_TRUE(loads(Compiler(usable_tiers()[0]), cache_));
}

TEST_F(Faults, AMissingCompilerIsNamed) {
  EXPECT_THAT([&] { Compiler(usable_tiers()[0], scratch_.path()); },
              ThrowsMessage<Error>(HasSubstr("clang is missing")));
}

TEST_F(Faults, ACompilerKilledOnceIsRunAgain) {
  EXPECT_TRUE(loads(wrapped("mkdir \"$0.once\" 2>/dev/null && kill -9 $$"), cache_));
}

TEST_F(Faults, ACompilerThatIsAlwaysKilledIsReported) {
  EXPECT_THAT([&] { loads(wrapped("kill -9 $$"), cache_); }, ThrowsMessage<Error>(HasSubstr("killed by signal 9")));
  EXPECT_FALSE(fs::exists(cache_));
}

TEST_F(Faults, TuningResultsBelongToOneThreadCountAndMustBeCandidates) {
  const Compiler compiler(usable_tiers()[0]);
  const DeltaKernel kernel(compiler.tier(), {1, 1, 16, 64});
  const TuningResults results(tuning_identity(compiler, 2), cache_);
  TuningResult result{.best = default_configuration(kernel), .accepted = default_configuration(kernel), .moves = 5};
  results.write(kernel, result);
  EXPECT_EQ(results.read(kernel).moves, 5);
  EXPECT_EQ(TuningResults(tuning_identity(compiler, 4), cache_).read(kernel).moves, 0);

  result.best[Workload::one][Knob::vectors] = 3;
  results.write(kernel, result);
  EXPECT_EQ(results.read(kernel).best, default_configuration(kernel));
}

TEST_F(Faults, OneTunerAtATime) {
  const FileLock other = FileLock::wait(cache_folder() / "tuning.lock");
  EXPECT_THAT([] { Tuner([] { return nullptr; }); }, ThrowsMessage<Error>(HasSubstr("another Hone is tuning")));
}

TEST_F(Faults, IdleTuningYieldsToARequestAndCarriesOnUntilComplete) {
  // The first run would never end, the second runs out of time, and the third completes.
  const std::string script = R"sh(printf x >> "$0"; case $(cat "$0") in x) exec sleep 600;; xx) exit 3;; esac)sh";
  const fs::path runs = scratch_ / "runs";
  replace_file(runs, "");
  std::atomic<uint64_t> requests = 0;
  const IdleTuning tuning({"/bin/sh", "-c", script, runs},
                          {std::chrono::milliseconds(10), [&] { return requests.load(); }, [] { return true; }});
  const auto await_runs = [&](size_t count) {
    for (int wait = 0; wait < 3000 && fs::file_size(runs) < count; ++wait)
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    EXPECT_EQ(fs::file_size(runs), count);
  };
  await_runs(1);
  ++requests;
  await_runs(3);
}

}  // namespace
}  // namespace hone::cpu
