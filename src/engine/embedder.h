#pragma once

#include <climits>
#include <condition_variable>
#include <mutex>

#include "hone/embedding.h"
#include "hone/status.h"
#include "models/model.h"
#include "place/encoder.h"
#include "text/tokenizer.h"

namespace hone {

// Runs an embedding model or a reranker. Texts are packed into steps without padding, on their callers' threads.
// Requests take turns, a step at a time, so a query does not wait for a whole index. Safe from any thread.
class Embedder {
 public:
  // `verify` follows every step, and throws if its results must not be used.
  Embedder(Model model, std::shared_ptr<const Tokenizer> tokenizer, const EngineOptions& options,
           std::function<void()> verify);

  Embeddings embed(const EmbeddingRequest& request);
  Relevance rerank(const RerankRequest& request);

  [[nodiscard]] const Tokenizer& tokenizer() const { return *tokenizer_; }
  [[nodiscard]] int dimensions() const { return (head_ ? *head_ : trunk_).limits().vocabulary; }
  [[nodiscard]] bool on_gpu() const { return trunk_.on_gpu(); }
  [[nodiscard]] Status status() const;

 private:
  struct Text {
    std::vector<Token> tokens;
    int second = INT_MAX;  // where the second segment starts
  };

  [[nodiscard]] Text frame(const EmbeddingRequest::Input& input, bool truncate) const;
  [[nodiscard]] Text frame(std::vector<Token> query, const std::string& document, bool truncate) const;
  [[nodiscard]] Text frame_question(const RerankRequest& request, const std::string& document) const;
  // A pooled row for each, through the head. `make` frames a text.
  Embeddings run(size_t count, const std::function<Text(size_t)>& make, const std::function<bool()>& cancelled);
  void run_step(std::span<const Text> texts, std::vector<std::vector<float>>& results);

  const Pooler pooler_;
  const int context_;
  const int vocabulary_;
  const int most_waiting_;
  const std::shared_ptr<const Tokenizer> tokenizer_;
  const std::function<void()> verify_;
  place::Encoder trunk_;
  std::optional<place::Encoder> head_;

  mutable std::mutex mutex_;
  std::condition_variable turned_;
  uint64_t next_ticket_ = 0;
  uint64_t serving_ = 0;
  Status status_;
};

}  // namespace hone
