#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "graph/runner.h"

namespace hone {

// A small network that proposes a sequence's next tokens, one in each run: an MTP layer, or a draft model.
class Proposer {
 public:
  static constexpr int kMostDrafts = 8;

  // What it keeps of one sequence.
  struct Context {
    virtual ~Context() = default;
    // Gives up the runner's memory. The next draft starts afresh.
    virtual void release() = 0;
  };
  struct Input {
    Context* context = nullptr;
    std::span<const Token> tokens;  // the sequence, without its draft
  };
  struct Proposal {
    Token token = 0;
    float margin = 0;  // of its logit over the next best
  };

  using Loader = std::function<std::unique_ptr<Runner>()>;

  explicit Proposer(std::unique_ptr<Runner> runner) { take(std::move(runner)); }
  virtual ~Proposer() = default;

  [[nodiscard]] virtual std::unique_ptr<Context> make_context() const = 0;
  // In a row.
  [[nodiscard]] virtual int most_drafts() const = 0;
  // The most memory that it takes, for this many sequences.
  [[nodiscard]] virtual size_t scratch_bytes(int sequences) const = 0;
  [[nodiscard]] size_t weight_bytes() const { return limits_.weight_bytes; }

  // Ends the context's draft. `token` was drawn from the logits that `hidden` gave, if the runner has that.
  // Safe from several threads, for different contexts.
  virtual void note(Context& context, std::span<const float> hidden, Token token) const = 0;
  // The tokens that it has to read before a draft can start, or nothing if none can.
  [[nodiscard]] virtual std::optional<int> backlog(const Input& input) const = 0;
  // The next draft token for each input.
  virtual std::span<const Proposal> propose(std::span<const Input> inputs) = 0;
  void rest() {
    if (runner_) runner_->rest();
  }

  // One that shares a GPU with the model must be loaded again whenever that is, by this function.
  void reload_with(Loader loader) { loader_ = std::move(loader); }
  [[nodiscard]] bool reloads() const { return static_cast<bool>(loader_); }
  // Its contexts must have been released. Until `load` succeeds, it may not propose.
  void unload() { runner_.reset(); }
  void load() { take(loader_()); }
  [[nodiscard]] bool loaded() const { return runner_ != nullptr; }

 protected:
  // Runs `chunks_`, each of which has one output, and picks among the first tokens of the vocabulary.
  std::span<const Proposal> run(int vocabulary);

  std::unique_ptr<Runner> runner_;
  RunnerLimits limits_;  // these two outlast it
  StateLayout layout_;
  std::vector<Chunk> chunks_;

 private:
  void take(std::unique_ptr<Runner> runner);

  Loader loader_;
  std::vector<Proposal> proposals_;
};

}  // namespace hone
