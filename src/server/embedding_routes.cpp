// Embeddings and reranking, in the forms of OpenAI, Jina, TEI, llama-server and Ollama.
#include <fmt/ranges.h>

#include <numeric>

#include "base/base64.h"
#include "server/plain_prompts.h"
#include "server/protocols.h"
#include "server/request_log.h"
#include "server/server.h"

namespace hone {
namespace {

struct Embedded : Embeddings {
  std::string model;
};

void log_texts(const RouteCall& call, size_t texts, int tokens) {
  call.record->texts = static_cast<int>(texts);
  call.record->text_tokens = tokens;
}

Embedded embed(const RouteCall& call, const Field& input, EmbeddingRequest request) {
  if (input) request.inputs = read_plain_prompts(call, input, Abilities::Task::embedding);
  request.dimensions = call.body["dimensions"].integer(1);
  request.cancelled = call.request.abandoned;
  const Lease lease = lease_for(call, Abilities::Task::embedding);
  Embedded result{lease.engine->embed(request), lease.name};
  log_texts(call, result.vectors.size(), result.tokens);
  return result;
}

// Vectors are written as text, since a Json of them would take many times their size, and twice the digits.
std::string numbers(std::span<const float> vector) { return fmt::format("[{}]", fmt::join(vector, ",")); }

template <class Write>
std::string list_of(const Embeddings& embeddings, const Write& write) {
  std::string list = "[";
  for (size_t i = 0; i < embeddings.vectors.size(); ++i)
    list.append(i > 0 ? "," : "").append(write(i, embeddings.vectors[i]));
  return list += ']';
}

// With one more member, whose value is text already.
HttpResponse with_member(const Json& object, std::string_view name, std::string_view value) {
  std::string body = to_text(object);
  body.pop_back();
  return {.body = fmt::format("{},\"{}\":{}}}", body, name, value)};
}

Json token_usage(int tokens) { return {{"prompt_tokens", tokens}, {"total_tokens", tokens}}; }

Embedded embed_as_llama_server(const RouteCall& call) {
  const Field input = call.body["input"] | call.body["content"];
  if (input.json().empty()) input.refuse("must hold at least one text");
  const Field norm = call.body["embd_normalize"];
  if (norm && norm.json() != -1 && norm.json() != 2) norm.refuse("must be 2, or -1 for none");
  return embed(call, input, {.normalize = !norm || norm.json() == 2});
}

HttpResponse openai_embeddings(const RouteCall& call) {
  const Field format = call.body["encoding_format"];
  if (format && format != "float" && format != "base64") format.refuse("must be float or base64");
  const Embedded result = embed_as_llama_server(call);
  const std::string data = list_of(result, [&](size_t index, std::span<const float> vector) {
    const std::string_view bytes(reinterpret_cast<const char*>(vector.data()), vector.size_bytes());
    return fmt::format(R"({{"object":"embedding","index":{},"embedding":{}}})", index,
                       format == "base64" ? '"' + to_base64(bytes) + '"' : numbers(vector));
  });
  return with_member({{"object", "list"}, {"model", result.model}, {"usage", token_usage(result.tokens)}}, "data",
                     data);
}

HttpResponse llama_embeddings(const RouteCall& call) {
  return {.body = list_of(embed_as_llama_server(call), [](size_t index, std::span<const float> vector) {
            return fmt::format(R"({{"index":{},"embedding":[{}]}})", index, numbers(vector));
          })};
}

// With no input, these two only load the model.
Embedded embed_as_ollama(const RouteCall& call, const Field& input, const EmbeddingRequest& request) {
  const std::optional<double> stay = read_keep_alive(call.body);
  const Json none;
  Embedded result = embed(call, input == "" ? Field(none) : input, request);
  if (stay) keep_for(call.host, result.model, *stay);
  return result;
}

HttpResponse ollama_embed(const RouteCall& call) {
  const auto start = std::chrono::steady_clock::now();
  const Embedded result =
      embed_as_ollama(call, call.body["input"], {.truncate = call.body["truncate"].flag().value_or(true)});
  const std::chrono::nanoseconds time = std::chrono::steady_clock::now() - start;
  return with_member({{"model", result.model}, {"total_duration", time.count()}, {"prompt_eval_count", result.tokens}},
                     "embeddings",
                     list_of(result, [](size_t, std::span<const float> vector) { return numbers(vector); }));
}

HttpResponse ollama_embeddings(const RouteCall& call) {
  const Field prompt = call.body["prompt"];
  if (prompt && !prompt.is_text()) prompt.refuse("must be a string");
  const Embedded result = embed_as_ollama(call, prompt, {.normalize = false});
  return {.body = fmt::format(R"({{"embedding":{}}})", result.vectors.empty() ? "[]" : numbers(result.vectors[0]))};
}

// TEI's form has `texts` in place of `documents`, and gets a bare list.
HttpResponse rerank(const RouteCall& call) {
  const Field& body = call.body;
  const bool tei = !body["documents"] && body["texts"];
  const Field documents = body["documents"] | body["texts"];
  RerankRequest request{body["query"].text(), {}, body["truncate"].flag().value_or(false), call.request.abandoned};
  for (const Field& document : documents.items())
    request.documents.push_back((document.is_object() ? document["text"] : document).text());
  if (request.documents.empty()) documents.refuse("must hold at least one text");
  const size_t most = body["top_n"].integer(1).value_or(INT_MAX);
  const bool echo = (body["return_documents"] | body["return_text"]).flag() == true;

  const Lease lease = lease_for(call, Abilities::Task::reranking);
  const Relevance relevance = lease.engine->rerank(request);
  log_texts(call, request.documents.size(), relevance.tokens);
  std::vector<size_t> order(relevance.scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t index) { return relevance.scores[index]; });
  Json results = Json::array();
  for (const size_t index : std::span(order).first(std::min(most, order.size()))) {
    Json& result =
        results.emplace_back(Json{{"index", index}, {tei ? "score" : "relevance_score", relevance.scores[index]}});
    if (echo) (tei ? result : result["document"])["text"] = request.documents[index];
  }
  if (tei) return json_response(results);
  return json_response({{"object", "list"},
                        {"model", lease.name},
                        {"usage", token_usage(relevance.tokens)},
                        {"results", std::move(results)}});
}

}  // namespace

void add_embedding_routes(Server& server) {
  server.add({"POST", "/v1/embeddings", openai_embeddings});
  for (const char* path : {"/embedding", "/embeddings"}) server.add({"POST", path, llama_embeddings});
  for (const char* path : {"/rerank", "/reranking", "/v1/rerank", "/v1/reranking"}) server.add({"POST", path, rerank});
  if (!server.options().ollama) return;
  server.add({"POST", "/api/embed", ollama_embed});
  server.add({"POST", "/api/embeddings", ollama_embeddings});
}

}  // namespace hone
