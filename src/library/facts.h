#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <string>

#include "format/model_files.h"
#include "hone/abilities.h"
#include "hone/options.h"
#include "library/catalogue.h"

namespace hone {

// The figures from which a model's memory and speed are estimated.
struct ModelFacts {
  std::string family;
  std::string quant;  // the type that holds most of the weights
  double parameters = 0;
  int layers = 0;
  int context = 0;                                    // positions that it was trained for
  size_t weight_bytes = 0;                            // in memory
  size_t scratch_bytes = 0;                           // as the CPU would plan it; of a model in the catalogue, roughly
  double read_bytes = 0;                              // of weights, to decode one token
  double multiplies = 0;                              // likewise
  size_t expert_bytes = 0;                            // the part of weight_bytes that is experts
  double expert_read_bytes = 0;                       // and of read_bytes
  size_t position_values = 0;                         // keys and values of one position, in the layers without a window
  size_t recurrent_bytes = 0;                         // of one sequence
  size_t window_values = 0;                           // keys and values of one sequence, in the layers with a window
  bool prefers_f16_cache = false;                     // the default cache has 16 bits
  std::map<CacheType, double> planned_bytes_a_value;  // empty for a model in the catalogue
  bool has_predictor = false;                         // an MTP layer
  Abilities abilities;
  int dimensions = 0;  // of an embedding

  [[nodiscard]] double bytes_a_value(CacheType cache) const;  // scales included
  [[nodiscard]] size_t window_bytes(CacheType cache) const;
  [[nodiscard]] size_t bytes_of_positions(size_t tokens, CacheType cache) const;
  // Bytes of memory with one sequence of this many tokens.
  [[nodiscard]] size_t memory_for(size_t tokens, CacheType cache) const;
  // The reverse, up to the model's own context.
  [[nodiscard]] int context_in(size_t memory, CacheType cache) const;
  // Of another quantisation, whose weights take this many times the bytes.
  [[nodiscard]] ModelFacts scaled(double factor) const;
};

// In Ollama's words, where it has them: completion, vision, insert, embedding and reranking.
std::vector<std::string> capabilities(const Abilities& abilities);

// With `tools` and `reasoning`, which the facts lack, since finding them takes a tokenizer. `chat_template` is as in
// EngineOptions.
Abilities chat_abilities(const std::filesystem::path& path, const std::string& chat_template);

// From a model's headers, which are read once while they stay the same. Throws if Hone cannot run the model.
ModelFacts facts_of(const std::filesystem::path& path);
ModelFacts facts_of(const ModelFiles& files);

// For a model that is loaded. All is empty if its file has gone since.
ModelFacts facts_if_any(const std::filesystem::path& path);
ModelFacts facts_of(const CatalogueModel& model, const CatalogueModel::Edition& edition);

}  // namespace hone
