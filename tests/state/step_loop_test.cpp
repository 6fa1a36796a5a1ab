#include <cmath>
#include <fstream>

#include "base/numbers.h"
#include "hone/error.h"
#include "state/folder.h"
#include "state/harness.h"

namespace hone::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr size_t kSlot = FakeRunner::kSlotBytes;
constexpr size_t kPage = FakeRunner::kPageBytes;

class Loop : public WithHome {
 protected:
  explicit Loop(bool hybrid = true) : runner_(hybrid), oracle_(hybrid) {}
  void TearDown() override {
    if (loop_) loop_->audit();
  }

  StepLoop& loop() {
    if (!loop_) loop_.emplace(runner_, options_, model_, nullptr, [this] { return system(); });
    return *loop_;
  }
  SystemMemory system() { return {16 * kGiB, kGiB - shortage_.exchange(0)}; }
  void stop() { loop_.reset(); }

  Answer finish(const Ask& ask, Updates& updates) {
    const Answer answer = read(updates);
    expect_as_alone(oracle_, ask, answer);
    return answer;
  }
  Answer answer(const Ask& ask) {
    Updates updates = loop().submit(ask.job());
    return finish(ask, updates);
  }
  int recomputed(const Ask& ask) { return static_cast<int>(ask.prompt.size()) - answer(ask).cached; }

  // They arrive at one moment, behind a request of one token.
  std::vector<Answer> together(const std::vector<Ask>& asks) {
    std::vector<Updates> streams;
    {
      const Hold hold(loop());
      for (const Ask& ask : asks) streams.push_back(loop().submit(ask.job()));
    }
    std::vector<Answer> answers;
    for (size_t i = 0; i < asks.size(); ++i) answers.push_back(finish(asks[i], streams[i]));
    return answers;
  }

  FakeRunner runner_;
  FakeRunner oracle_;
  EngineOptions options_{.context = 1 << 16, .memory = 64 << 20, .disk_cache = 0};
  Digest model_;
  std::atomic<size_t> shortage_ = 0;  // reported once: how much the system lacks of the gibibyte that it should keep
  std::optional<StepLoop> loop_;
};

class PlainLoop : public Loop {
 protected:
  PlainLoop() : Loop(false) {}
};

class DiskLoop : public Loop {
 protected:
  DiskLoop() { options_.disk_cache = 64 << 20; }

  static std::vector<fs::path> files() {
    std::vector<fs::path> found;
    for (const auto& entry : fs::recursive_directory_iterator(state::state_folder())) {
      if (entry.is_regular_file()) found.push_back(entry);
    }
    return found;
  }

  const Ask ask_ = chat({text(300, 1), text(200, 2)});
};

const Tokens kSystem = text(500, 100);

TEST_F(Loop, ALonePromptIsOneStepAndItsRepeatNone) {
  const Ask ask{.prompt = text(512, 1), .max_tokens = 1};
  EXPECT_EQ(answer(ask).cached, 0);
  EXPECT_EQ(runner_.steps, 1);
  EXPECT_EQ(answer(ask).cached, 512);
  EXPECT_EQ(runner_.steps, 1);
  EXPECT_EQ(answer({.prompt = ask.prompt, .seed = 2}).cached, 512);
}

TEST_F(Loop, APromptExtendedWithoutItsReplyResumesAtItsEnd) {
  options_.disk_cache = 64 << 20;
  Ask ask{.prompt = text(1001, 0)};
  answer(ask);
  for (int round = 1; round <= 4; ++round) {
    ask.prompt = ask.prompt + text(512, round);
    EXPECT_EQ(recomputed(ask), 512);
  }
  EXPECT_LE(loop().status().memory.snapshots, 4 * kSlot);
  EXPECT_EQ(loop().status().disk.written, 0);
}

TEST_F(Loop, ATurnReadsOnlyWhatIsNew) {
  std::vector<Tokens> messages{kSystem, text(50, 1)};
  Answer reply = answer(chat(messages, 40));
  for (int turn = 2; turn < 12; ++turn) {
    messages.insert(messages.end(), {reply.tokens, text(70, turn)});
    const Ask ask = chat(messages, 40);
    reply = answer(ask);
    EXPECT_EQ(reply.cached, ask.message_starts.end()[-2] - 2);  // the last token sampled, and the end of its message
  }
  EXPECT_EQ(loop().status().memory.snapshots, 4 * kSlot);  // the system text, two turns, the reply
  EXPECT_TRUE(loop().status().misses.empty());
}

TEST_F(Loop, AChangedReplyOrLastMessageCostsAtMostThatReply) {
  const Ask first = chat({kSystem, text(300, 1)}, 100);
  Tokens retokenised = answer(first).tokens;
  retokenised[80] = 0;
  const int header = first.message_starts.back();
  EXPECT_EQ(answer(chat({kSystem, text(300, 1), retokenised, text(30, 2)})).cached, header);
  EXPECT_EQ(answer(chat({kSystem, text(300, 1), retokenised, text(30, 3)})).cached, header);
  EXPECT_EQ(recomputed(first), 3);
}

TEST_F(Loop, AHeaderThatHistoryWritesDifferentlyKeepsTheTurn) {
  Ask thinking = chat({kSystem, text(300, 1)});
  thinking.prompt = thinking.prompt + Tokens{1, 1, 1, 1};
  const Tokens reply = answer(thinking).tokens;
  EXPECT_EQ(answer(chat({kSystem, text(300, 1), reply, text(9, 2)})).cached, thinking.message_starts.back());
}

TEST_F(Loop, QuestionsShareTheirSystemText) {
  const Ask first = chat({kSystem, text(20, 1)});
  answer(first);
  answer(chat({text(200, 7), text(20, 8)}));
  for (const Answer& answer : together({chat({kSystem, text(20, 2)}), chat({kSystem, text(20, 3)})})) {
    EXPECT_EQ(answer.cached, first.preamble);
  }
}

TEST_F(Loop, ASystemTextThatDiffersLateResumesNearbyAndThenExactly) {
  const Tokens common = text(5000, 1);
  answer(chat({common + Tokens{4} + text(900, 2), text(20, 3)}));
  EXPECT_EQ(answer(chat({common + Tokens{5} + text(900, 4), text(20, 3)})).cached, 4096);
  EXPECT_EQ(answer(chat({common + Tokens{6} + text(900, 5), text(20, 3)})).cached, 5003);
  const CacheMiss miss = loop().status().misses.front();
  EXPECT_EQ(miss.diverged_at, 5003);
  EXPECT_EQ(miss.message, 0);
}

TEST_F(Loop, GoingFarBackCostsAboutTheWayBack) {
  std::vector<Tokens> messages{kSystem};
  for (int turn = 0; turn < 40; ++turn) {
    messages.push_back(text(500, turn));
    messages.push_back(answer(chat(messages)).tokens);
  }
  EXPECT_LE(loop().status().memory.snapshots, 8 * kSlot);
  messages.resize(messages.size() - 2 * 6);
  messages.push_back(text(1, 99));
  EXPECT_LT(recomputed(chat(messages)), 6 * 520 + state::kSnapshotSpacing);
}

TEST_F(Loop, AgentsThatArriveTogetherComputeTheirPrefixOnce) {
  for (const bool known_preamble : {true, false}) {
    std::vector<Ask> asks;
    for (int agent = 0; agent < 8; ++agent) {
      asks.push_back(chat({text(3000, known_preamble ? 1 : 2), text(100, agent + 10)}, 1));
      if (!known_preamble) asks.back() = {.prompt = asks.back().prompt, .max_tokens = 1};
    }
    runner_.tokens = 0;
    together(asks);
    EXPECT_LE(runner_.tokens, 3005 + 8 * 107);
  }
  EXPECT_LE(loop().status().memory.pages, 2 * (3000 / kPageTokens + 8 * 5) * kPage);
}

TEST_F(Loop, IdenticalRequestsAtOnceGiveOneAnswer) {
  together(std::vector(8, Ask{.prompt = text(700, 1), .max_tokens = 96}));
  EXPECT_EQ(runner_.tokens, 1 + 700 + 8 * 95);
}

TEST_F(PlainLoop, HitsAreExactToTheToken) {
  const Tokens prompt = text(300, 1);
  answer({prompt});
  EXPECT_EQ(answer({prompt}).cached, 299);
  for (const int common : {1, 63, 64, 65, 290}) {
    EXPECT_EQ(answer({Tokens(prompt.begin(), prompt.begin() + common) + Tokens{0, 0}}).cached, common);
  }
}

TEST_F(PlainLoop, AgentsThatArriveTogetherComputeTheirPrefixOnce) {
  together({{text(3000, 1) + text(100, 2)}, {text(3000, 1) + text(100, 3)}});
  EXPECT_LE(runner_.tokens, 1 + 3000 + 2 * 107);
}

TEST_F(Loop, AShortRequestDoesNotWaitBehindALongPrompt) {
  Gate gate(runner_, 1);
  const auto hold_first = runner_.after_step;
  Gate later(runner_, 3);
  runner_.after_step = [hold_first, hold_third = runner_.after_step](int step) { hold_first(step), hold_third(step); };
  Updates slow = loop().submit(Ask{text(30000, 1)}.job());
  gate.await_step();
  Updates quick = loop().submit(Ask{.prompt = text(100, 2), .max_tokens = 1}.job());
  gate.open();
  later.await_step();
  EXPECT_EQ(read(quick).ended, update::Ended::length);
  later.open();
  read(slow);
}

TEST_F(Loop, CancellingStopsWithinAStepAndKeepsTheWork) {
  const Ask ask{text(10000, 1)};
  Gate gate(runner_, 2);
  Updates running = loop().submit(ask.job());
  gate.await_step();
  Updates queued = loop().submit(Ask{text(10000, 2)}.job());
  running.cancel();
  queued.cancel();
  gate.open();
  EXPECT_EQ(read(running).ended, update::Ended::cancelled);
  EXPECT_EQ(read(queued).ended, update::Ended::cancelled);
  EXPECT_EQ(runner_.steps, 2);
  const int computed = runner_.tokens;
  EXPECT_EQ(answer(ask).cached, computed);
}

TEST_F(Loop, AReaderThatSleepsHoldsUpNoOne) {
  const Ask unread{.prompt = text(10, 1), .max_tokens = 2000};
  Updates updates = loop().submit(unread.job());
  answer({.prompt = text(10, 2), .max_tokens = 2100});
  finish(unread, updates);
}

TEST_F(Loop, AFullQueueRefuses) {
  options_.max_queue = 2;
  Gate gate(runner_, 1);
  const Ask ask{text(10, 1)};
  std::vector<Updates> streams;
  streams.push_back(loop().submit(ask.job()));
  gate.await_step();
  for (int i = 0; i < 2; ++i) streams.push_back(loop().submit(ask.job()));
  EXPECT_THROW(loop().submit(ask.job()), QueueFull);
  gate.open();
  for (Updates& updates : streams) finish(ask, updates);
  EXPECT_EQ(loop().status().totals.refused, 1);
}

TEST_F(Loop, TheContextLimitsPromptAndReply) {
  options_.context = 100;
  EXPECT_THROW(loop().submit(Ask{text(100, 1)}.job()), ContextOverflow);
  Updates generous = loop().submit(Ask{.prompt = text(90, 1), .max_tokens = 1000000}.job());
  EXPECT_EQ(read(generous).tokens.size(), 10);
}

TEST_F(Loop, AStopTokenEndsTheReply) {
  const Ask ask{text(10, 1)};
  Job job = ask.job();
  job.stop_tokens = {answer(ask).tokens[0]};
  Updates updates = loop().submit(std::move(job));
  const Answer stopped = read(updates);
  EXPECT_EQ(stopped.ended, update::Ended::stop_token);
  EXPECT_EQ(stopped.tokens.size(), 1);
  EXPECT_FALSE(updates.next());
}

TEST_F(Loop, AFailedStepFailsItsRequestsAndNoOthers) {
  runner_.after_step = [failed = false](int step) mutable {
    if (step == 3 && !std::exchange(failed, true)) throw Error("the device is gone");
  };
  const Ask ask = chat({kSystem, text(3000, 1)});
  Updates updates = loop().submit(ask.job());
  EXPECT_THROW(read(updates), Error);
  EXPECT_EQ(answer(ask).cached, ask.preamble);
  EXPECT_EQ(loop().status().totals.failed, 1);
}

TEST_F(Loop, AConstraintThatAllowsNothingFailsOnlyItsRequest) {
  struct Nothing : Constraint {
    void restrict(std::span<float> logits) override { std::ranges::fill(logits, -INFINITY); }
    void accept(Token) override {}
  };
  const Ask ask{.prompt = text(10, 1), .max_tokens = 500};
  Updates good = loop().submit(ask.job());
  Job job = ask.job();
  job.constraint = std::make_unique<Nothing>();
  Updates bad = loop().submit(std::move(job));
  EXPECT_THROW(read(bad), Error);
  finish(ask, good);
}

TEST_F(Loop, TheBudgetLimitsTheContext) {
  options_.memory = 2 * kSlot + 11 * kPage;
  EXPECT_EQ(loop().context(), 10 * kPageTokens);
  answer({.prompt = text(300, 1), .max_tokens = 340});
  options_.memory = kSlot;
  EXPECT_THROW(StepLoop(runner_, options_, model_), Error);
}

TEST_F(Loop, UnderPressureRequestsQueueOrGiveWayAndAllSucceed) {
  options_.memory = 4 * kSlot + 64 * kPage;
  std::vector<Ask> asks;
  for (int i = 0; i < 4; ++i) asks.push_back({.prompt = text(100, i), .max_tokens = 2500});
  for (int i = 4; i < 8; ++i) asks.push_back({text(loop().context() * 6 / 10, i)});
  together(asks);
  EXPECT_GT(loop().status().totals.preemptions, 0);
}

TEST_F(Loop, WithNoDiskIdleStateStays) {
  options_.idle = 0s;
  const Ask ask{text(300, 1)};
  answer(ask);
  EXPECT_TRUE(eventually([&] { return runner_.resting.load(); }));
  EXPECT_EQ(recomputed(ask), 0);
  EXPECT_FALSE(fs::exists(state::state_folder()));
}

TEST_F(PlainLoop, WhenTheSystemRunsShortTheOldestStateGoes) {
  const Ask older{text(6400, 1)};
  const Ask newer{text(6400, 2)};
  answer(older);
  answer(newer);
  const size_t before = loop().status().memory.pages;
  shortage_ = 50 * kPage;
  ASSERT_TRUE(eventually([&] { return loop().status().memory.pages < before; }));
  EXPECT_EQ(loop().status().memory.pages, before - 50 * kPage);
  EXPECT_EQ(recomputed(newer), 1);
  EXPECT_EQ(answer(older).cached, 51 * kPageTokens);
}

TEST_F(PlainLoop, WhenTheSystemRunsShortStateOnAGpuStays) {
  runner_.put_state_on_a_gpu();
  const Ask ask{text(6400, 1)};
  answer(ask);
  shortage_ = kGiB;
  ASSERT_TRUE(eventually([&] { return shortage_ == 0; }));
  EXPECT_EQ(recomputed(ask), 1);
}

TEST_F(DiskLoop, WhenTheSystemRunsShortStateMovesToDisk) {
  answer(ask_);
  shortage_ = kGiB;
  ASSERT_TRUE(eventually([&] { return loop().status().memory.pages + loop().status().memory.snapshots == 0; }));
  EXPECT_EQ(recomputed(ask_), 3);
  EXPECT_GT(loop().status().disk.read, 0);
}

TEST_F(DiskLoop, IdleStateMovesToDiskAndIsWrittenOnce) {
  options_.idle = 0s;
  const auto at_rest = [&] { return loop().status().memory.pages + loop().status().memory.snapshots == 0; };
  answer(ask_);
  ASSERT_TRUE(eventually(at_rest));
  const uint64_t written = loop().status().disk.written;
  EXPECT_EQ(recomputed(ask_), 3);
  ASSERT_TRUE(eventually(at_rest));
  EXPECT_EQ(loop().status().disk.written, written);
}

TEST_F(DiskLoop, ManyAgentsHoldAboutOneSnapshotEach) {
  std::vector<std::vector<Tokens>> chats(8, {kSystem});
  for (int round = 0; round < 3; ++round) {
    std::vector<Ask> asks;
    for (size_t i = 0; i < chats.size(); ++i) {
      chats[i].push_back(text(256, 100 * round + i));
      asks.push_back(chat(chats[i], 64));
      chats[i].push_back(text(64, 1000 + i));  // not as it was sampled
    }
    const std::vector<Answer> answers = together(asks);
    for (size_t i = 0; i < chats.size() && round > 0; ++i)
      EXPECT_EQ(answers[i].cached, asks[i].message_starts.end()[-3]);
    // Once the disk has caught up: each reply's end, the four latest others, and the one-token request's.
    ASSERT_TRUE(eventually([&] { return loop().status().memory.snapshots <= (8 + 4 + 1) * kSlot; }));
  }
}

TEST_F(DiskLoop, WhatPressureEvictsComesBack) {
  options_.memory = 8 * kSlot + 100 * kPage;
  answer(ask_);
  for (int i = 0; i < 6; ++i) answer({text(3000, 50 + i)});
  EXPECT_EQ(recomputed(ask_), 3);
  EXPECT_GT(loop().status().disk.read, 0);
}

TEST_F(DiskLoop, StateSurvivesARestartAndIsPrivate) {
  answer(ask_);
  stop();
  EXPECT_EQ(recomputed(ask_), 3);
  EXPECT_EQ(fs::status(state::state_folder()).permissions(), fs::perms::owner_all);
}

TEST_F(DiskLoop, AnotherModelOrArithmeticFindsNothing) {
  answer(ask_);
  stop();
  model_.low = 1;
  EXPECT_EQ(answer(ask_).cached, 0);
  stop();
  runner_.layout_.arithmetic = "another";
  EXPECT_EQ(answer(ask_).cached, 0);
}

TEST_F(DiskLoop, AnyDamageToAnyFileCostsOnlyARecomputation) {
  answer(ask_);
  stop();
  const auto flip = [](size_t offset) {
    return [offset](const fs::path& path) {
      std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
      const int byte = file.seekg(std::streamoff(offset)).get();
      file.seekp(std::streamoff(offset)).put(static_cast<char>(byte ^ 1));
    };
  };
  const std::vector<std::function<void(const fs::path&)>> damages{
      flip(offsetof(state::EntryHeader, tokens)),
      flip(sizeof(state::EntryHeader) + 9),
      [](const fs::path& path) { fs::resize_file(path, fs::file_size(path) - 1); },
      [](const fs::path& path) { fs::resize_file(path, 0); },
      [](const fs::path& path) { fs::remove(path); },
      [](const fs::path& path) {
        const auto all = files();
        fs::copy_file(all[all[0] == path ? 1 : 0], path, fs::copy_options::overwrite_existing);
      }};
  const std::vector<fs::path> paths = files();
  ASSERT_GE(paths.size(), 10);
  for (const auto& damage : damages) {
    for (const fs::path& path : paths) {
      for (const bool while_running : {false, true}) {
        if (while_running) loop();
        if (fs::exists(path)) damage(path);
        answer(ask_);
        loop().audit();
        stop();
      }
    }
  }
  EXPECT_EQ(recomputed(ask_), 3);
}

TEST_F(DiskLoop, ADiskThatRefusesLosesNothingInMemory) {
  fs::create_directories(state::state_folder().parent_path());
  std::ofstream(state::state_folder()) << "a file where the folder should be";
  options_.idle = 0s;
  answer(ask_);
  EXPECT_TRUE(eventually([&] { return runner_.resting.load(); }));
  EXPECT_EQ(recomputed(ask_), 3);
  EXPECT_EQ(loop().status().disk.written, 0);
}

TEST_F(DiskLoop, TheLimitKeepsTheNewest) {
  options_.disk_cache = 64 << 10;
  for (int i = 0; i < 12; ++i) {
    answer({text(1000, i)});
    stop();
    EXPECT_LE(state::state_folder_bytes(), *options_.disk_cache);
  }
  EXPECT_EQ(recomputed({text(1000, 11)}), 0);
  EXPECT_EQ(recomputed({text(1000, 0)}), 1000);
}

TEST_F(DiskLoop, ClearingForgetsMemoryAndDisk) {
  answer(ask_);
  stop();
  answer({text(300, 9)});
  loop().clear_cache();
  EXPECT_TRUE(files().empty());
  EXPECT_EQ(loop().status().memory.pages + loop().status().memory.snapshots, 0);
  EXPECT_EQ(answer(ask_).cached, 0);
}

TEST_F(DiskLoop, ASnapshotReplacedByOneWithoutLogitsIsNotMisread) {
  const Ask whole{.prompt = Tokens(ask_.prompt.begin(), ask_.prompt.begin() + ask_.message_starts.back())};
  FakeRunner other_runner(true);
  std::optional<StepLoop> other(std::in_place, other_runner, options_, model_);
  answer(whole);
  stop();
  loop();
  Updates updates = other->submit(ask_.job());
  read(updates);
  other.reset();
  EXPECT_EQ(answer(whole).cached, 0);
}

}  // namespace
}  // namespace hone::test
