#include "place/encoder.h"

#include "backend/cpu/load.h"
#include "backend/gpu/load.h"
#include "base/log.h"
#include "graph/budget.h"
#include "graph/digest.h"
#include "place/card_set.h"
#include "place/layout.h"

namespace hone::place {
namespace {

size_t pages_for_step(int tokens) { return tokens / kPageTokens + Encoder::kMostSequences; }

}  // namespace

Encoder::Encoder(Graph graph, EngineOptions options, int step_tokens, Opener open)
    : graph_(std::move(graph)), options_(std::move(options)), step_tokens_(step_tokens), open_(std::move(open)) {
  load();
}

void Encoder::load() {
  pages_.clear();
  memories_.clear();
  runner_.reset();
  stage_.reset();
  runner_ = load_on_gpu();
  if (!runner_) runner_ = cpu::load_encoder(graph_, options_, step_tokens_);
  limits_ = runner_->limits();
  for (const StateKind kind : {StateKind::page, StateKind::window}) {
    const size_t bytes = runner_->state_layout().bytes(kind);
    if (bytes > 0) memories_[kind] = runner_->reserve_state(kind, pages_for_step(step_tokens_), 0);
    limits_.scratch_bytes += bytes * pages_for_step(step_tokens_);
  }
}

// Null if the CPU should run it.
std::unique_ptr<Runner> Encoder::load_on_gpu() {
  const DeviceChoice choice = parse_devices(options_.device);
  CardSet cards(choice, open_, digest(graph_), losses_ ? &*losses_ : nullptr);
  gpu::Options own = gpu_options(graph_, options_, step_tokens_);
  own.step_outputs = step_tokens_;
  const auto fits = [&](const Card& card) {
    const gpu::Needs needs = gpu::needs(graph_, card.properties(), own);
    const size_t bytes = std::reduce(needs.weights.begin(), needs.weights.end()) + needs.scratch +
                         (needs.layout.page_bytes + needs.layout.window_page_bytes) * pages_for_step(step_tokens_);
    return bytes <= std::min(card.cap, spare_device_memory(card.device->free_bytes(), false));
  };
  while (true) {
    try {
      for (const Card& card : without_twins(cards.all())) {
        if ((choice.automatic && card.properties().software) || !on_card(card, [&] { return fits(card); })) continue;
        std::unique_ptr<Runner> runner = on_card(card, [&] { return gpu::load_runner(card.device, graph_, own); });
        cards.confirm(card);
        stage_ = GpuStage{card, graph_, own};
        if (!losses_) losses_.emplace();
        for (const Card& each : cards.all()) losses_->try_emplace(each.key(), 0);
        return runner;
      }
      if (!cards.all().empty()) logger().info("the CPU runs an encoder, since no GPU has room for it");
      return nullptr;
    } catch (const CardFault& fault) {
      cards.handle(fault);
    }
  }
}

std::span<const std::span<float>> Encoder::run(std::span<const Chunk> chunks) try {
  if (!runner_) load();
  size_t needed = 0;
  for (const Chunk& chunk : chunks) needed += ceil_div<size_t>(chunk.tokens.size(), kPageTokens);
  std::vector<Chunk> paged(chunks.begin(), chunks.end());
  for (const auto& [kind, memory] : memories_) {
    std::vector<std::byte*>& pages = pages_[kind];
    for (size_t next = pages.size(); next < needed; ++next) {
      memory->claim(next);
      pages.push_back(memory->block(next));
    }
    for (std::span free(pages); Chunk& chunk : paged) {
      const auto count = ceil_div<size_t>(chunk.tokens.size(), kPageTokens);
      (kind == StateKind::window ? chunk.windows : chunk.pages) = std::exchange(free, free.subspan(count)).first(count);
    }
  }
  return runner_->run(paged);
} catch (const gpu::Lost& error) {
  logger().warn("{}; the encoder is loaded again", error.what());
  ++losses_->at(stage_->card.key());
  load();
  return run(chunks);
}

}  // namespace hone::place
