#include "server/memory_plan.h"

#include <algorithm>
#include <bit>

#include "graph/budget.h"
#include "hone/error.h"
#include "library/fit.h"

namespace hone {
namespace {

bool writes_text(const ModelFacts& facts) { return facts.abilities.task == Abilities::Task::generation; }

// So it may if the one that it names is missing: loading will say so.
bool may_use_gpu(const EngineOptions& options) try { return !gpus_here(options.device).empty(); } catch (const Error&) {
  return true;
}

// To four binary digits, so that it holds still while other programs' memory comes and goes.
int rounded_down(int tokens) {
  const int step = std::max(static_cast<int>(std::bit_floor(static_cast<unsigned>(tokens))) / 8, 1);
  return tokens / step * step;
}

}  // namespace

MemoryPlan::MemoryPlan(const HostOptions& host, std::vector<Loaded> loaded)
    : budget_(host.engine.memory),
      max_models_(host.max_models),
      loaded_(std::move(loaded)),
      embedding_(budget_ != 0 ? default_model(Abilities::Task::embedding) : std::nullopt) {}

size_t MemoryPlan::useful_bytes(const ModelFacts& facts, const EngineOptions& own) {
  return facts.memory_for(std::min(kUsefulContext, wanted_context(facts, own)), own.cache);
}

size_t MemoryPlan::free_bytes() const {
  if (budget_ == 0) return left_of(system_.available, system_reserve(system_));
  size_t free = budget_;
  for (const Loaded& model : loaded_) free = left_of(free, model.bytes);
  return free;
}

bool MemoryPlan::is_crowded(size_t bytes) const {
  return !std::ranges::all_of(loaded_, &Loaded::fixed) && (std::ssize(loaded_) >= max_models_ || free_bytes() < bytes);
}

MemoryPlan MemoryPlan::cleared_for(const std::filesystem::path& path, const ModelFacts& facts,
                                   const EngineOptions& own) const {
  MemoryPlan plan = *this;
  const auto unload = [&](std::vector<Loaded>::iterator model) {
    plan.system_.available = std::min(plan.system_.total, plan.system_.available + model->bytes);
    plan.loaded_.erase(model);
  };
  if (const auto same = std::ranges::find(plan.loaded_, path, &Loaded::path); same != plan.loaded_.end()) unload(same);
  while (plan.is_crowded(useful_bytes(facts, own))) unload(plan.loaded_.begin());
  return plan;
}

// What a chat model leaves of the budget, so that the default embedding model need not push it out.
size_t MemoryPlan::room_for_embedding(const ModelFacts& chat, CacheType cache) const {
  if (!embedding_ || std::ranges::count(loaded_, embedding_->path, &Loaded::path) > 0) return 0;
  const size_t bytes = facts_if_any(embedding_->path).memory_for(0, cache);
  return bytes + useful_bytes(chat, {.cache = cache}) <= free_bytes() ? bytes : 0;
}

// Under one budget, a model takes what several of its longest conversations would, and leaves the rest to others.
size_t MemoryPlan::budget_for(const ModelFacts& facts, const EngineOptions& own) const {
  constexpr size_t kConversations = 4;
  if (budget_ == 0) return own.memory;
  if (own.memory != budget_ && own.memory != 0) return std::min(own.memory, free_bytes());
  if (!writes_text(facts)) return std::min(free_bytes(), facts.memory_for(0, own.cache));
  return std::min(free_bytes() - room_for_embedding(facts, own.cache),
                  facts.memory_for(kConversations * std::max(facts.context, own.context), own.cache) +
                      4 * kConversations * (facts.recurrent_bytes + facts.window_bytes(own.cache)));
}

size_t MemoryPlan::room_for(const ModelFacts& facts, const EngineOptions& own) const {
  return budget_ != 0 || own.memory != 0 ? budget_for(facts, own) : spare_memory(system_);
}

std::optional<int> MemoryPlan::context_for(const ModelFacts& facts, const EngineOptions& own) const {
  ModelFacts asked = facts;
  asked.context = wanted_context(facts, own);
  if (!writes_text(facts)) return asked.context;
  const size_t room = room_for(facts, own);
  const int fitting = asked.context_in(room, own.cache);
  // An MTP layer takes up to half of what the weights leave.
  const size_t beside_predictor = room - left_of(room, facts.weight_bytes + facts.scratch_bytes) / 2;
  const bool drafts =
      own.speculate && facts.has_predictor && asked.context_in(beside_predictor, own.cache) < asked.context;
  const bool streams = facts.expert_bytes > 0 && fitting < std::min(asked.context, kContextBeforeStreaming);
  const bool quantized = own.quantize != Quantization::none && fitting < asked.context;
  if (fitting == 0 || streams || drafts || quantized || may_use_gpu(own)) return std::nullopt;
  return fitting < asked.context && budget_ == 0 && own.memory == 0 ? rounded_down(fitting) : fitting;
}

}  // namespace hone
