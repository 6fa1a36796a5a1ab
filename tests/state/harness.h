#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <latch>
#include <mutex>
#include <random>
#include <thread>

#include "engine/sampling/sampler.h"
#include "engine/step_loop.h"
#include "graph/lone_sequence.h"

namespace hone::test {

using Tokens = std::vector<Token>;

// Its logits are a hash of every position's page entry, of its window and of all the recurrent state, so any wrong
// reuse shows. Most of the time one token follows from the last, so replies repeat themselves, and can be drafted.
class FakeRunner : public Runner {
 public:
  static constexpr int kVocabulary = 48;
  static constexpr size_t kPageBytes = kPageTokens * sizeof(uint64_t);
  static constexpr size_t kRecurrentWords = 488;
  static constexpr size_t kSlotBytes = 4096;  // with room for logits

  struct Model {
    Model(bool hybrid, int window = 0) : hybrid(hybrid), window(window) {}  // NOLINT(google-explicit-constructor)
    bool hybrid;
    int window;
  };

  explicit FakeRunner(Model model, int step_tokens = 1024, int step_drafts = 0) {
    layout_ = {kPageBytes, model.hybrid ? kRecurrentWords * sizeof(uint64_t) : 0, "fake",
               model.window > 0 ? kPageBytes : 0, model.window};
    limits_ = {.vocabulary = kVocabulary, .step_tokens = step_tokens, .step_outputs = 16, .step_drafts = step_drafts};
  }

  void rest() override { resting = true; }
  void put_state_on_a_gpu() { limits_.host_state_fraction = 0; }

  std::span<const std::span<float>> run(std::span<const Chunk> chunks) override {
    resting = false;
    rows_.clear();
    drafts_.clear();
    int count = 0;
    int drafted = 0;
    for (const Chunk& chunk : chunks) {
      run(chunk);
      count += static_cast<int>(chunk.tokens.size());
      drafted += chunk.drafted;
    }
    EXPECT_LE(drafted, limits_.step_drafts);
    EXPECT_LE(count, limits_.step_tokens);
    EXPECT_LE(std::ssize(rows_), limits_.step_outputs);
    tokens += count;
    if (after_step) after_step(steps + 1);
    ++steps;
    outputs_.assign(rows_.begin(), rows_.end());
    return outputs_;
  }

  void accept(std::span<const int> counts) override {
    ASSERT_EQ(counts.size(), drafts_.size());
    for (size_t i = 0; i < counts.size(); ++i) {
      if (layout_.recurrent_bytes == 0) continue;
      for (int token = 0; token < counts[i]; ++token) *drafts_[i].at(token).first = drafts_[i][token].second;
    }
  }

  using Runner::layout_;
  std::function<void(int)> after_step;  // given its number, from 1
  std::atomic<int> steps = 0;
  std::atomic<int> tokens = 0;
  std::atomic<bool> resting = false;

 private:
  static uint64_t mix(uint64_t a, uint64_t b) {
    a = (a ^ b ^ 0x5bd1e995) * 0x9e3779b97f4a7c15;
    return a ^ (a >> 29);
  }

  void run(const Chunk& chunk) {
    const auto entry = [&](int position) -> uint64_t& {
      return reinterpret_cast<uint64_t*>(chunk.pages[position / kPageTokens])[position % kPageTokens];
    };
    const auto in_window = [&](int position) -> uint64_t& {
      return reinterpret_cast<uint64_t*>(chunk.windows[position / kPageTokens])[position % kPageTokens];
    };
    const std::span state(reinterpret_cast<uint64_t*>(chunk.recurrent), layout_.recurrent_bytes / sizeof(uint64_t));
    uint64_t hash = 0;
    int position = 0;
    for (; position < chunk.position; ++position) hash = mix(hash, entry(position));
    auto& writes = drafts_.emplace_back();
    int left = static_cast<int>(chunk.tokens.size());
    for (const Token token : chunk.tokens) {
      uint64_t value = mix(hash, token);
      if (layout_.window > 0) {
        for (int seen = window_start(position, layout_.window); seen < position; ++seen) value += in_window(seen);
        in_window(position) = mix(value, 2);
      }
      if (!state.empty()) {
        uint64_t& word = state[position % state.size()];
        if (left <= chunk.drafted) writes.emplace_back(&word, word);
        value = word = mix(word, value);
      }
      hash = mix(hash, entry(position++) = value);
      if (left-- <= chunk.outputs) output(hash, state, token);
    }
    for (auto& [word, value] : writes) std::swap(*word, value);
  }

  void output(uint64_t hash, std::span<const uint64_t> state, Token last) {
    for (const uint64_t word : state) hash = mix(hash, word);
    std::vector<float>& logits = rows_.emplace_back(kVocabulary);
    for (float& logit : logits) logit = static_cast<float>((hash = mix(hash, 1)) >> 40) * 0x1p-22F;
    logits[4 + (last + 9) % 11] += 7;
  }

  std::vector<std::vector<std::pair<uint64_t*, uint64_t>>> drafts_;  // [chunk][drafted token]: its write to the state
  std::vector<std::vector<float>> rows_;
  std::vector<std::span<float>> outputs_;
};

// Holds a runner at the end of one step, so that a test can act at a known moment.
class Gate {
 public:
  Gate(FakeRunner& runner, int step) {
    runner.after_step = [this, step](int number) {
      if (number != step) return;
      set(kReached);
      await(kOpen);
    };
  }
  void await_step() { await(kReached); }
  void open() { set(kOpen); }

 private:
  enum State { kClosed, kReached, kOpen };

  void set(State state) {
    const std::lock_guard lock(mutex_);
    state_ = state;
    changed_.notify_all();
  }
  void await(State state) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return state_ >= state; });
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  State state_ = kClosed;
};

// A Job that can be copied.
struct Ask {
  Tokens prompt;
  std::vector<int> message_starts;
  int preamble = 0;
  int max_tokens = 8;
  uint64_t seed = 1;

  [[nodiscard]] Job job() const {
    return {prompt, message_starts, preamble, {.temperature = 1, .seed = seed}, max_tokens, {}, 2};
  }
};

// Stops a loop's thread for as long as it lives, so that what is submitted meanwhile arrives at one moment. It is
// itself a request, of one token.
class Hold {
 public:
  explicit Hold(StepLoop& loop) : updates_(loop.submit(job())) { latches_->reached.wait(); }
  ~Hold() { latches_->released.count_down(); }

 private:
  struct Latches {
    std::latch reached{1};
    std::latch released{1};
  };
  struct Waiting : Constraint {
    explicit Waiting(std::shared_ptr<Latches> latches) : latches(std::move(latches)) {}
    void restrict(std::span<float>) override {
      latches->reached.count_down();
      latches->released.wait();
    }
    void accept(Token) override {}
    std::shared_ptr<Latches> latches;
  };

  Job job() {
    Job job = Ask{.prompt = {3}, .max_tokens = 1}.job();
    job.constraint = std::make_unique<Waiting>(latches_);
    return job;
  }

  std::shared_ptr<Latches> latches_ = std::make_shared<Latches>();
  Updates updates_;
};

struct Answer {
  int cached = -1;
  Tokens tokens;
  std::vector<float> logprobs;  // each token's, then its alternatives'
  std::optional<update::Ended> ended;

  void add(const update::Sampled& sampled) {
    tokens.push_back(sampled.token);
    logprobs.push_back(sampled.logprob);
    for (const auto& [token, logprob] : sampled.top) logprobs.push_back(logprob);
  }
};

// Cancels once it has `cancel_after` tokens.
inline Answer read(Updates& updates, int cancel_after = -1) {
  Answer answer;
  while (!answer.ended) {
    if (std::ssize(answer.tokens) == cancel_after) updates.cancel();
    const auto update = updates.next(std::chrono::minutes(2));
    if (!update) throw std::runtime_error("the step loop is stuck");
    if (const auto* admitted = std::get_if<update::Admitted>(&*update)) answer.cached = admitted->cached_tokens;
    if (const auto* sampled = std::get_if<update::Sampled>(&*update)) answer.add(*sampled);
    if (const auto* ended = std::get_if<update::Ended>(&*update)) answer.ended = *ended;
  }
  return answer;
}

// Checks an answer, bit for bit, against the same request run alone with no cache and no step loop.
inline void expect_as_alone(Runner& runner, const Ask& ask, const Answer& answer) {
  if (answer.ended != update::Ended::cancelled) {
    EXPECT_EQ(std::ssize(answer.tokens), ask.max_tokens);
  }
  if (answer.tokens.empty()) return;
  LoneSequence sequence(runner);
  Sampler sampler(ask.job());
  Sampler::Scratch scratch;
  std::span<const Token> rest = ask.prompt;
  const size_t step = runner.limits().step_tokens;
  for (; rest.size() > step; rest = rest.subspan(step)) sequence.feed(rest.first(step), 0);
  Answer alone;
  while (alone.tokens.size() < answer.tokens.size()) {
    const auto position = static_cast<int>(ask.prompt.size() + alone.tokens.size());
    alone.add(sampler.sample(sequence.feed(rest, 1)[0], position, scratch));
    rest = std::span(alone.tokens).last(1);
  }
  EXPECT_EQ(answer.tokens, alone.tokens);
  EXPECT_EQ(answer.logprobs, alone.logprobs);
}

// Tokens 0 to 3 are markup.
inline Tokens text(int count, unsigned seed) {
  std::mt19937 random(seed);
  Tokens tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(4 + random() % (FakeRunner::kVocabulary - 4));
  return tokens;
}

inline Tokens operator+(Tokens a, const Tokens& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

// The first message is the system's. Every message, and the reply, has a header of three tokens.
inline Ask chat(const std::vector<Tokens>& messages, int max_tokens = 8) {
  Ask ask{.max_tokens = max_tokens};
  const auto add = [&](const Tokens& message) {
    ask.message_starts.push_back(static_cast<int>(ask.prompt.size()));
    ask.prompt = ask.prompt + Tokens{0, 1, 2} + message;
  };
  for (const Tokens& message : messages) add(message + Tokens{3});
  add({});
  ask.preamble = ask.message_starts[1];
  return ask;
}

template <class Condition>
bool eventually(Condition condition) {
  for (int i = 0; i < 3000 && !condition(); ++i) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  return condition();
}

// Gives each test an empty home of its own.
class WithHome : public testing::Test {
 protected:
  WithHome() {
    if (const char* home = std::getenv("HONE_HOME")) previous_ = home;
    setenv("HONE_HOME", home_.c_str(), 1);
  }
  ~WithHome() override {
    previous_ ? setenv("HONE_HOME", previous_->c_str(), 1) : unsetenv("HONE_HOME");
    std::filesystem::remove_all(home_);
  }

  std::filesystem::path home_ =
      std::filesystem::temp_directory_path() / ("hone stäte " + std::to_string(std::random_device()()));

 private:
  std::optional<std::string> previous_;
};

}  // namespace hone::test
