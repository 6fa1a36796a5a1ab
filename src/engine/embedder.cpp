#include "engine/embedder.h"

#include <cmath>

#include "base/fail.h"
#include "base/memory.h"
#include "engine/validate.h"
#include "graph/budget.h"

namespace hone {
namespace {

constexpr int kEncoderStepTokens = 2048;  // or the context, if that is more
constexpr int kCpuStepTokens = 512;       // their rows then stay in the caches. A longer text has a step to itself

// Qwen's rerankers were trained on this question.
constexpr std::string_view kQuestion =
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct "
    "provided. "
    "Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n<|im_start|>user\n<Instruct>: Given a web search "
    "query, retrieve relevant passages that answer the query\n<Query>: {}\n<Document>: {}";
constexpr std::string_view kAnswerStart = "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n";

std::vector<Token> end_to_end(std::initializer_list<std::span<const Token>> parts) {
  std::vector<Token> tokens;
  for (const auto part : parts) tokens.insert(tokens.end(), part.begin(), part.end());
  return tokens;
}

// Leaves room for `fixed` more tokens.
void fit(std::vector<Token>& tokens, size_t fixed, int context, bool truncate) {
  const size_t length = tokens.size() + fixed;
  if (std::cmp_less_equal(length, context)) return;
  if (!truncate || std::cmp_greater_equal(fixed, context)) throw ContextOverflow(static_cast<int>(length), context);
  tokens.resize(context - fixed);
}

std::vector<float> pooled(std::span<const std::span<float>> rows, Pooler::Rows which) {
  if (which == Pooler::Rows::first) rows = rows.first(1);
  std::vector<float> mean(rows[0].size());
  for (const std::span<float> row : rows) std::ranges::transform(mean, row, mean.begin(), std::plus());
  for (float& element : mean) element /= static_cast<float>(rows.size());
  return mean;
}

}  // namespace

Embedder::Embedder(Model model, std::shared_ptr<const Tokenizer> tokenizer, const EngineOptions& options,
                   std::function<void()> verify)
    : pooler_(*model.pooler),
      context_(model.context),
      vocabulary_(model.graph.tokens()),
      most_waiting_(std::max(1, options.max_queue)),
      tokenizer_(std::move(tokenizer)),
      verify_(std::move(verify)),
      trunk_(std::move(model.graph), options, std::max(context_, kEncoderStepTokens)) {
  if (std::optional<Graph> head = pooler_.head) {
    head->add(op::KeepOutputs{}, {head->size() - 1});
    head_.emplace(
        *head,
        EngineOptions{.threads = options.threads, .cache = CacheType::f32, .tuning = options.tuning, .device = "cpu"},
        place::Encoder::kMostSequences);
  }
  const size_t weights = trunk_.limits().weight_bytes + (head_ ? head_->limits().weight_bytes : 0);
  const size_t bytes = weights + trunk_.limits().scratch_bytes;
  if (options.memory > 0 && bytes > options.memory)
    fail("the model needs {} but --memory allows {}; allow more, or give a shorter --ctx", format_bytes(bytes),
         format_bytes(options.memory));
  status_.memory = {.budget = bytes, .weights = weights, .scratch = bytes - weights};
}

Embeddings Embedder::embed(const EmbeddingRequest& request) {
  validate_embedding(request, dimensions());
  Embeddings result = run(
      request.inputs.size(), [&](size_t i) { return frame(request.inputs[i], request.truncate); }, request.cancelled);
  for (std::vector<float>& vector : result.vectors) {
    vector.resize(request.dimensions.value_or(dimensions()));
    const double length = request.normalize ? std::max(std::sqrt(reference::dot(vector, vector)), 1e-12) : 1;
    for (float& element : vector) element = static_cast<float>(element / length);
  }
  return result;
}

Relevance Embedder::rerank(const RerankRequest& request) {
  validate_rerank(request);
  std::vector<Token> query = tokenizer_->encode_as_text(request.query);
  if (pooler_.asks || !request.truncate) fit(query, 0, context_, false);
  query.resize(std::min<size_t>(query.size(), context_));
  const auto make = [&](size_t i) {
    return pooler_.asks ? frame_question(request, request.documents[i])
                        : frame(query, request.documents[i], request.truncate);
  };
  const Embeddings logits = run(request.documents.size(), make, request.cancelled);
  Relevance result{.tokens = logits.tokens};
  for (const std::vector<float>& logit : logits.vectors) result.scores.push_back(logit[0]);
  return result;
}

Embedder::Text Embedder::frame(const EmbeddingRequest::Input& input, bool truncate) const {
  static const Framing kNone;
  const auto* text = std::get_if<std::string>(&input);
  const Framing& framing = text != nullptr ? tokenizer_->framing() : kNone;
  std::vector<Token> tokens = text != nullptr ? tokenizer_->encode_as_text(*text) : std::get<std::vector<Token>>(input);
  fit(tokens, framing.before.size() + framing.after.size(), context_, truncate);
  return {end_to_end({framing.before, tokens, framing.after})};
}

// The longer of the two is cut first.
Embedder::Text Embedder::frame(std::vector<Token> query, const std::string& document, bool truncate) const {
  const auto& [before, between, after, segments] = tokenizer_->framing();
  const size_t marks = before.size() + between.size() + after.size();
  std::vector<Token> tokens = tokenizer_->encode_as_text(document);
  const size_t room = left_of(context_, marks);
  if (truncate) query.resize(std::min(query.size(), std::max(room / 2, left_of(room, tokens.size()))));
  fit(tokens, marks + query.size(), context_, truncate);
  const auto second = static_cast<int>(before.size() + query.size() + between.size());
  return {end_to_end({before, query, between, tokens, after}), segments ? second : INT_MAX};
}

Embedder::Text Embedder::frame_question(const RerankRequest& request, const std::string& document) const {
  const std::string question = fmt::format(kQuestion, tokenizer_->escape(request.query), tokenizer_->escape(document));
  std::vector<Token> tokens = tokenizer_->encode(question, {}, /*escaped=*/true);
  const std::vector<Token> answer = tokenizer_->encode(kAnswerStart);
  fit(tokens, answer.size(), context_, request.truncate);
  return {end_to_end({tokens, answer})};
}

Embeddings Embedder::run(size_t count, const std::function<Text(size_t)>& make,
                         const std::function<bool()>& cancelled) {
  std::vector<Text> texts;
  Embeddings result;
  for (size_t i = 0; i < count; ++i) {
    validate_tokens(texts.emplace_back(make(i)).tokens, vocabulary_, "input");
    result.tokens += static_cast<int>(texts.back().tokens.size());
  }

  std::unique_lock lock(mutex_);
  if (std::cmp_greater(next_ticket_ - serving_, most_waiting_)) {
    ++status_.totals.refused;
    throw QueueFull(fmt::format("{} requests are waiting already; try again shortly", most_waiting_));
  }
  ++status_.totals.requests;
  for (std::span<const Text> rest = texts; !rest.empty();) {
    turned_.wait(lock, [this, ticket = next_ticket_++] { return serving_ == ticket; });
    lock.unlock();
    const size_t most = trunk_.on_gpu() ? trunk_.limits().step_tokens : kCpuStepTokens;
    size_t taken = 1;
    size_t tokens = rest[0].tokens.size();
    while (taken < std::min<size_t>(rest.size(), place::Encoder::kMostSequences) &&
           tokens + rest[taken].tokens.size() <= most)
      tokens += rest[taken++].tokens.size();
    std::exception_ptr error;
    try {
      if (cancelled && cancelled()) throw Error("the request was cancelled");
      run_step(rest.first(taken), result.vectors);
    } catch (const std::exception&) {
      error = std::current_exception();
    }
    lock.lock();
    ++serving_;
    turned_.notify_all();
    if (error) std::rethrow_exception(error);
    ++status_.totals.steps;
    status_.totals.prompt_tokens += tokens;
    rest = rest.subspan(taken);
  }
  return result;
}

void Embedder::run_step(std::span<const Text> texts, std::vector<std::vector<float>>& results) {
  std::vector<std::vector<Coordinates>> coordinates(texts.size());
  std::vector<Chunk> chunks;
  for (size_t i = 0; i < texts.size(); ++i) {
    const auto count = static_cast<int>(texts[i].tokens.size());
    for (int position = 0; position < count; ++position)
      coordinates[i].push_back({position, position >= texts[i].second ? 1 : 0});
    chunks.push_back({.tokens = texts[i].tokens,
                      .outputs = pooler_.rows == Pooler::Rows::last ? 1 : count,
                      .coordinates = coordinates[i]});
  }
  std::span<const std::span<float>> rows = trunk_.run(chunks);
  std::vector<float> all;
  for (const Chunk& chunk : chunks) {
    std::ranges::copy(results.emplace_back(pooled(rows.first(chunk.outputs), pooler_.rows)), std::back_inserter(all));
    rows = rows.subspan(chunk.outputs);
  }
  const auto own = std::span(results).last(texts.size());
  if (head_) {
    const std::vector<Token> unread(texts.size());
    const Chunk chunk{.tokens = unread, .outputs = static_cast<int>(texts.size()), .rows = all.data()};
    for (size_t i = 0; const std::span<float> row : head_->run({&chunk, 1})) own[i++].assign(row.begin(), row.end());
  }
  verify_();
  for (const std::vector<float>& row : own) {
    if (!std::isfinite(reference::dot(row, row)))
      fail("the model gave a result that is not a number; download it again");
  }
}

Status Embedder::status() const {
  const std::lock_guard lock(mutex_);
  Status status = status_;
  status.queued = static_cast<int>(next_ticket_ - serving_);
  return status;
}

}  // namespace hone
