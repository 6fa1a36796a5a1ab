#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hone/abilities.h"
#include "hone/embedding.h"
#include "hone/error.h"
#include "hone/events.h"
#include "hone/options.h"
#include "hone/request.h"
#include "hone/status.h"

namespace hone {

// One request's stream of events. Destroying it cancels the request. It must not outlive its engine.
class Reply {
 public:
  struct Impl;
  explicit Reply(std::unique_ptr<Impl> impl);
  Reply(Reply&&) noexcept;
  Reply& operator=(Reply&&) noexcept;
  ~Reply();

  // Waits for the next event; nothing after event::Finished. Throws if the request failed.
  std::optional<Event> next();
  // The same, but also gives nothing when the time runs out.
  std::optional<Event> next(std::chrono::milliseconds timeout);
  // Stops the work within a step. Safe from any thread.
  void cancel();
  [[nodiscard]] int prompt_tokens() const;
  // These two are as far as `next` has read.
  [[nodiscard]] const ReplyStats& stats() const;
  [[nodiscard]] std::span<const Token> tokens() const;

 private:
  std::unique_ptr<Impl> impl_;
};

struct ModelInfo {
  std::string name;
  std::string family;
  int context = 0;  // most tokens in one sequence, as this engine serves it
  int vocabulary = 0;
  bool on_gpu = false;  // at least in part
  Abilities abilities;
  int dimensions = 0;  // of an embedding
  size_t gpu_weight_bytes = 0;
};

// What a model that writes text brings to every request.
struct TextInfo {
  std::string chat_template;  // in Jinja; empty if it has none
  std::string bos_token;
  std::string eos_token;
  Sampling sampling;
};

struct TokenizeOptions {
  bool add_start = true;
  bool parse_control = true;
};

// One loaded model. Any number of threads may use it at once; their requests share steps and state.
class Engine {
 public:
  // `model` is a GGUF file or a safetensors folder. Returns once the model can answer.
  explicit Engine(const std::filesystem::path& model, const EngineOptions& options = {});
  struct Impl;
  explicit Engine(std::unique_ptr<Impl> impl);
  Engine(Engine&&) noexcept;
  Engine& operator=(Engine&&) noexcept;
  ~Engine();

  // Queues a request. Throws InvalidRequest, ContextOverflow, QueueFull or ModelChanged at once.
  Reply generate(const Request& request);

  // These wait for their result, and throw as `generate` does. A result does not depend on the other inputs.
  [[nodiscard]] Embeddings embed(const EmbeddingRequest& request);
  [[nodiscard]] Relevance rerank(const RerankRequest& request);

  // The length of the prompt that `generate` would read.
  [[nodiscard]] int count_tokens(const Request& request) const;
  // The same prompt as text. An image stands as its marker.
  [[nodiscard]] std::string render(const Request& request) const;

  // As a plain prompt is read: the spelling of a control token gives that token, and a model that wants a start
  // token gets one.
  [[nodiscard]] std::vector<Token> tokenize(std::string_view text, TokenizeOptions options = {}) const;
  [[nodiscard]] std::string detokenize(std::span<const Token> tokens) const;
  [[nodiscard]] const ModelInfo& info() const;

  [[nodiscard]] TextInfo text_info() const;
  [[nodiscard]] Status status() const;
  // Quick, unless a file of the model has been touched: that is then read again, to see if it has changed.
  [[nodiscard]] Health health() const;
  // The cache as a tree; of a larger one, the `most` stretches that were used last. Waits for the current step.
  [[nodiscard]] std::vector<Prefix> prefixes(size_t most) const;
  // Forgets all state, in memory and on disk, that no running request needs.
  void clear_cache();
  // Cancels the requests that have this `cache_tag`, and forgets what any such request added to the cache, in memory
  // and on disk. A prefix that others have gone on from becomes theirs.
  void forget(std::string_view cache_tag);

 private:
  std::unique_ptr<Impl> impl_;
};

}  // namespace hone
