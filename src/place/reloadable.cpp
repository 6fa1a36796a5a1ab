#include "place/reloadable.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "base/fail.h"
#include "device/errors.h"

namespace hone::place {
namespace {

// A driver that refuses a kernel which it has run before is treated as having lost its device.
template <class Step>
auto or_lost(const Step& step) try {
  return step();
} catch (const gpu::KernelFault& fault) {
  throw gpu::Lost(fault.what());
}

class Reloadable final : public Runner {
 public:
  Reloadable(Graph graph, EngineOptions options, int own_context, Opener open, std::optional<Companion> companion,
             Loaded& first)
      : graph_(std::move(graph)),
        options_(std::move(options)),
        own_context_(own_context),
        open_(std::move(open)),
        companion_(std::move(companion)) {
    for (const Card& card : first.layout->cards) losses_[card.key()] = 0;
    take(first);
  }

  std::unique_ptr<StateMemory> reserve_state(StateKind kind, size_t blocks, size_t extra_bytes) override {
    return runner_ ? runner_->reserve_state(kind, blocks, extra_bytes)
                   : Runner::reserve_state(kind, blocks, extra_bytes);
  }

  std::span<const std::span<float>> run(std::span<const Chunk> chunks) override {
    if (!runner_) fail("the model is not loaded");
    return or_lost([&] { return runner_->run(chunks); });
  }

  void accept(std::span<const int> counts) override {
    or_lost([&] { runner_->accept(counts); });
  }
  std::span<float> maxima(int output) override { return runner_->maxima(output); }
  [[nodiscard]] std::span<const float> hidden(int output) const override { return runner_->hidden(output); }
  [[nodiscard]] ExpertTraffic expert_traffic() const override {
    return runner_ ? earlier_ + runner_->expert_traffic() : earlier_;
  }

  // Losses with an idle period between them, as when a laptop sleeps, do not add up.
  void rest() override {
    if (runner_) runner_->rest();
    for (const Card& card : cards_) losses_[card.key()] = 0;
  }

  void reload(int tokens) override {
    // If no card reports the loss, it counts against them all.
    const bool all = tokens == 0 && std::ranges::none_of(cards_, is_lost);
    for (const Card& card : std::exchange(cards_, {})) losses_[card.key()] += all || is_lost(card) ? 1 : 0;
    earlier_ = expert_traffic();
    runner_.reset();
    load_companion_ = nullptr;
    // The room doubles even if the last load gave less than it planned, so that repeated reloads end.
    if (tokens > 0) room_ = std::max(2 * std::min(room_, INT_MAX / 2), tokens);
    try {
      Loaded loaded =
          load(graph_, options_, own_context_, open_, {room_, &losses_, companion_ ? &*companion_ : nullptr});
      take(loaded);
    } catch (...) {
      for (auto& [key, count] : losses_) count = 0;  // nothing else will do, so they get another chance
      throw;
    }
  }

  [[nodiscard]] std::unique_ptr<Runner> load_companion() const { return load_companion_ ? load_companion_() : nullptr; }

 private:
  static bool is_lost(const Card& card) try {
    (void)card.device->free_bytes();
    return false;
  } catch (const Error&) {
    return true;
  }

  void take(Loaded& loaded) {
    runner_ = std::move(loaded.runner);
    layout_ = runner_->state_layout();
    limits_ = runner_->limits();
    if (!loaded.layout) return;
    load_companion_ = loaded.layout->load_companion;
    for (const Stage& stage : loaded.layout->placement.stages) {
      if (stage.gpu) cards_.push_back(loaded.layout->cards[*stage.gpu]);
    }
  }

  Graph graph_;
  EngineOptions options_;
  int own_context_;
  Opener open_;
  std::optional<Companion> companion_;
  std::function<std::unique_ptr<Runner>()> load_companion_;
  int room_ = kFirstContext;  // tokens
  Losses losses_;
  std::vector<Card> cards_;         // in use
  std::unique_ptr<Runner> runner_;  // null after a failure
  ExpertTraffic earlier_;           // of the runners before it
};

}  // namespace

Loaded load_reloadable(const Graph& graph, const EngineOptions& options, int own_context, const Opener& open,
                       std::optional<Companion> companion) {
  Loaded loaded =
      load(graph, options, own_context, open, {.room = kFirstContext, .companion = companion ? &*companion : nullptr});
  if (!loaded.layout) return loaded;
  auto runner = std::make_unique<Reloadable>(graph, options, own_context, open, std::move(companion), loaded);
  loaded.layout->load_companion = std::bind_front(&Reloadable::load_companion, runner.get());
  loaded.runner = std::move(runner);
  return loaded;
}

}  // namespace hone::place
