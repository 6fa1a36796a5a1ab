// The step loop over a card that is lost, or that has too little room.
#include "device/errors.h"
#include "state/card_runner.h"
#include "state/folder.h"

namespace hone::test {
namespace {

constexpr size_t kManyPages = 1 << 20;

class Reload : public WithHome, public testing::WithParamInterface<FakeRunner::Model> {
 protected:
  Reload() {
    runner_.limits_.state_room = kManyPages;
    runner_.after_step = [this](int) {
      if (--steps_to_loss_ == 0) throw gpu::Lost("the card is gone");
    };
  }

  StepLoop& loop() { return loop_ ? *loop_ : loop_.emplace(runner_, options_, Digest{}); }

  Answer answer(const Ask& ask) {
    Updates updates = loop().submit(ask.job());
    return read(updates);
  }

  // Two requests, which arrive together.
  void expect_both_as_alone(const std::array<Ask, 2>& asks) {
    std::optional<Hold> hold(std::in_place, loop());
    std::array updates{loop().submit(asks[0].job()), loop().submit(asks[1].job())};
    hold.reset();
    for (size_t i = 0; i < asks.size(); ++i) expect_as_alone(oracle_, asks[i], read(updates[i]));
    loop().audit();
  }

  // For about 256 tokens.
  static size_t little_room() {
    return (GetParam().window > 0 ? 10 : 5) * FakeRunner::kPageBytes +
           (GetParam().hybrid ? 2 * FakeRunner::kSlotBytes : 0);
  }

  void start_small() {
    runner_.limits_.state_room = little_room();
    runner_.limits_.most_state_room = kManyPages;
    runner_.on_reload = [this](int tokens) {
      EXPECT_GT(tokens, 0);
      runner_.limits_.state_room = std::exchange(runner_.limits_.most_state_room, 0);
    };
  }

  CardRunner runner_{GetParam(), 100, 4};
  FakeRunner oracle_{GetParam()};
  std::atomic<int> steps_to_loss_ = 0;
  EngineOptions options_{.context = 2000};
  std::optional<StepLoop> loop_;
};

TEST_P(Reload, RequestsOutliveALossAtAnyStep) {
  for (int step = 1; step < 14; ++step) {
    steps_to_loss_ = step;
    expect_both_as_alone({Ask{.prompt = text(330, step), .max_tokens = 80}, chat({text(70, step), text(9, 0)}, 80)});
    EXPECT_EQ(runner_.reloads, step);
  }
  EXPECT_EQ(loop().status().totals.failed, 0);
  EXPECT_EQ(loop().status().totals.completion_tokens, 13 * (2 * 80 + 1));
}

TEST_P(Reload, IfItFailsSoDoRequestsUntilItWorks) {
  std::atomic<bool> fails = true;
  runner_.on_reload = [&](int) {
    if (fails) throw Error("nothing can run it");
  };
  const Ask ask{.prompt = text(200, 1)};
  steps_to_loss_ = 2;
  for (int request = 0; request < 2; ++request) {
    EXPECT_THROW(answer(ask), Error);
    EXPECT_EQ(loop().health().cause, "nothing can run it");
  }
  fails = false;
  expect_as_alone(oracle_, ask, answer(ask));
  EXPECT_EQ(loop().health().state, Health::State::ok);
}

TEST_P(Reload, WhatNoLongerFitsEndsOrIsRefused) {
  runner_.on_reload = [this](int) { runner_.limits_.state_room = little_room(); };
  steps_to_loss_ = 5;
  const Answer cut = answer({.prompt = text(100, 1), .max_tokens = 1800});
  EXPECT_EQ(cut.ended, update::Ended::length);
  EXPECT_GT(cut.tokens.size(), 100);
  EXPECT_LT(cut.tokens.size(), 1800);
  EXPECT_THROW(answer({.prompt = text(1900, 2)}), ContextOverflow);
  EXPECT_EQ(loop().health().state, Health::State::ok);
}

TEST_P(Reload, AReplyThatOutgrowsItsRoomGetsMoreAndKeepsItsState) {
  start_small();
  options_.speculate = false;
  EXPECT_EQ(loop().context(), 2000);
  answer({.prompt = text(100, 1)});
  EXPECT_EQ(runner_.reloads, 0);

  runner_.tokens = 0;
  const Ask ask{.prompt = text(200, 2), .max_tokens = 1500};
  expect_as_alone(oracle_, ask, answer(ask));
  EXPECT_EQ(runner_.reloads, 1);
  EXPECT_LE(runner_.tokens, 1700);
}

TEST_P(Reload, SoDoSequencesThatFitOnlyOneAtATime) {
  start_small();
  options_.disk_cache = 0;
  expect_both_as_alone({Ask{.prompt = text(240, 1)}, Ask{.prompt = text(240, 2)}});
  EXPECT_EQ(runner_.reloads, 1);
}

TEST_P(Reload, ForgettingReachesWhatTheLostCardStored) {
  const Digest tag = digest("chat");
  Updates updates = loop().submit(Ask{.prompt = text(600, 1)}.job(), tag);
  read(updates);
  loop_.reset();
  ASSERT_GT(state::state_folder_bytes(), 0);

  runner_.on_reload = [this](int) { runner_.layout_.arithmetic = "elsewhere"; };
  steps_to_loss_ = 1;
  answer({.prompt = text(10, 2)});
  loop().forget(tag);
  EXPECT_EQ(state::state_folder_bytes(), 0);
}

INSTANTIATE_TEST_SUITE_P(, Reload,
                         testing::Values(FakeRunner::Model(false), FakeRunner::Model(true),
                                         FakeRunner::Model(false, 70)));

}  // namespace
}  // namespace hone::test
