#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "hone/request.h"

namespace hone {

struct EmbeddingRequest {
  using Input = std::variant<std::string, std::vector<Token>>;  // tokens are read as they are, with none added

  std::vector<Input> inputs;
  bool truncate = false;            // cut an input to the context, sooner than refuse it
  std::optional<int> dimensions;    // keep only the first so many elements
  bool normalize = true;            // to a length of 1, after that
  std::function<bool()> cancelled;  // if set, it is asked between steps, and true ends the work with an Error
};

struct Embeddings {
  std::vector<std::vector<float>> vectors;  // one for each input
  int tokens = 0;                           // in all
};

struct RerankRequest {
  std::string query;
  std::vector<std::string> documents;
  bool truncate = false;  // these two as above
  std::function<bool()> cancelled;
};

struct Relevance {
  std::vector<float> scores;  // one for each document; higher is better
  int tokens = 0;
};

}  // namespace hone
