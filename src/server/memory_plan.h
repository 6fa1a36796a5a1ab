#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "base/memory.h"
#include "library/facts.h"
#include "server/settings.h"

namespace hone {

// How a host's models divide its memory at one moment, and what the next one would get.
class MemoryPlan {
 public:
  struct Loaded {
    std::filesystem::path path;
    size_t bytes = 0;  // that unloading it frees
    bool fixed = false;
  };

  // `loaded` is in the order in which they would be unloaded.
  MemoryPlan(const HostOptions& host, std::vector<Loaded> loaded);

  // The least with which a model is worth loading.
  static size_t useful_bytes(const ModelFacts& facts, const EngineOptions& own);

  // Whether another model must go before one that needs this much can come.
  [[nodiscard]] bool is_crowded(size_t bytes) const;

  // As it would be with room made for this model, and without an earlier load of it.
  [[nodiscard]] MemoryPlan cleared_for(const std::filesystem::path& path, const ModelFacts& facts,
                                       const EngineOptions& own) const;

  // The model's EngineOptions::memory.
  [[nodiscard]] size_t budget_for(const ModelFacts& facts, const EngineOptions& own) const;
  // That, or where it is 0, what the system can spare.
  [[nodiscard]] size_t room_for(const ModelFacts& facts, const EngineOptions& own) const;

  // The context that the model is loaded with, so that a list can tell it beforehand. Nothing where only loading can:
  // on a GPU, or where memory is short and the model is quantised as it loads, drafts, streams experts or may not fit.
  [[nodiscard]] std::optional<int> context_for(const ModelFacts& facts, const EngineOptions& own) const;

 private:
  [[nodiscard]] size_t free_bytes() const;
  [[nodiscard]] size_t room_for_embedding(const ModelFacts& chat, CacheType cache) const;

  size_t budget_;
  int max_models_;
  std::vector<Loaded> loaded_;
  SystemMemory system_ = system_memory();
  std::optional<LocalModel> embedding_;  // the default one, if there is a budget
};

// What the options ask for, or else the model's own.
inline int wanted_context(const ModelFacts& facts, const EngineOptions& own) {
  return own.context > 0 ? own.context : facts.context;
}

}  // namespace hone
