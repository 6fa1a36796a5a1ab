#include "engine/validate.h"

#include <fmt/format.h>

#include <limits>
#include <utility>

#include "base/numbers.h"
#include "format/json_nesting.h"
#include "hone/error.h"
#include "text/sampling_options.h"

namespace hone {
namespace {

constexpr size_t kMaxPromptBytes = 16 * kMiB;
constexpr size_t kMaxMessages = 65536;      // and calls. Each takes memory, though it be empty
constexpr size_t kMaxContainers = 1 << 18;  // of JSON. A template holds each in hundreds of bytes
constexpr size_t kMaxTexts = 8192;          // to embed or rerank
constexpr size_t kMaxStops = 64;
constexpr size_t kMaxStopBytes = 1024;
constexpr int kMaxLogprobs = 100;
constexpr int kMaxSamplers = 32;
constexpr float kMaxBias = 1e6;
constexpr int kNoLimit = std::numeric_limits<int>::max();

// NaN is in no range.
template <class T>
void check_range(const std::string& field, const std::optional<T>& value, double lowest, double highest) {
  if (!value || (*value >= lowest && *value <= highest)) return;
  const std::string range =
      highest == kNoLimit ? fmt::format("at least {}", lowest) : fmt::format("from {} to {}", lowest, highest);
  throw InvalidRequest(field, fmt::format("{} is {}; it must be {}", field, *value, range));
}

void check_token(const std::string& field, Token token, int vocabulary) {
  if (token >= 0 && token < vocabulary) return;
  throw InvalidRequest(field, fmt::format("{} has token {}; this model's are 0 to {}", field, token, vocabulary - 1));
}

void check_strings(const std::string& field, std::span<const std::string> strings) {
  if (strings.size() > kMaxStops)
    throw InvalidRequest(field, fmt::format("{} has {} strings; the limit is {}", field, strings.size(), kMaxStops));
  for (const std::string& text : strings) {
    if (text.size() > kMaxStopBytes)
      throw InvalidRequest(field,
                           fmt::format("a {} string has {} bytes; the limit is {}", field, text.size(), kMaxStopBytes));
  }
}

void check_count(std::span<const Message> messages) {
  size_t count = messages.size();
  for (const Message& message : messages) count += message.tool_calls.size();
  if (count == 0) throw InvalidRequest("messages", "messages is empty; send at least one");
  if (count <= kMaxMessages) return;
  throw InvalidRequest("messages",
                       fmt::format("prompt is too long: {} messages and calls > {} maximum", count, kMaxMessages));
}

void check_images(const Message& message) {
  if (message.images.empty()) return;
  if (message.role != Role::user && message.role != Role::tool)
    throw InvalidRequest("messages", "only a user's message or a tool's result may have an image");
  const auto sound = [&](const Image& image) { return image.file && image.position <= message.content.size(); };
  if (!std::ranges::all_of(message.images, sound) || !std::ranges::is_sorted(message.images, {}, &Image::position))
    throw InvalidRequest("messages", "a message's images must have files, and positions in its content, in order");
}

void check_texts(const std::string& field, size_t count, size_t bytes) {
  if (count <= kMaxTexts && bytes <= kMaxPromptBytes) return;
  throw InvalidRequest(field, fmt::format("{} has {} texts of {} bytes in all; the limits are {} and {}", field, count,
                                          bytes, kMaxTexts, kMaxPromptBytes));
}

size_t containers_in(std::string_view json) {
  JsonNesting nesting;
  size_t count = 0;
  int depth = 0;
  for (const char byte : json) {
    const int before = std::exchange(depth, nesting.read(byte));
    if (depth > before) ++count;
  }
  return count;
}

void check_containers(const Conversation& conversation) {
  size_t count = containers_in(conversation.template_arguments);
  for (const Tool& tool : conversation.tools) count += tool.deferred ? 0 : containers_in(tool.parameters);
  for (const Message& message : conversation.messages) {
    for (const ToolCall& call : message.tool_calls) count += containers_in(call.arguments);
  }
  if (count <= kMaxContainers) return;
  throw InvalidRequest(
      "messages", fmt::format("prompt is too long: its tools and calls hold {} objects and arrays > {} maximum", count,
                              kMaxContainers));
}

}  // namespace

size_t prompt_bytes(const Request& request) {
  if (const auto* text = std::get_if<std::string>(&request.prompt)) return text->size();
  if (const auto* infill = std::get_if<Infill>(&request.prompt)) {
    size_t bytes = infill->prefix.size() + infill->suffix.size();
    for (size_t i = 0; infill->files && i < infill->files->size(); ++i)
      bytes += sizeof(Infill::File) + (*infill->files)[i].name.size() + (*infill->files)[i].text.size();
    return bytes;
  }
  const auto* conversation = std::get_if<Conversation>(&request.prompt);
  if (conversation == nullptr) return 0;
  size_t bytes = conversation->template_arguments.size();
  for (const Tool& tool : conversation->tools) bytes += tool.description.size() + tool.parameters.size();
  for (const Message& message : conversation->messages) {
    bytes += message.content.size() + message.reasoning.size() + message.tool_call_id.size();
    for (const ToolCall& call : message.tool_calls) bytes += call.id.size() + call.name.size() + call.arguments.size();
  }
  return bytes;
}

void validate_prompt(const Request& request) {
  const auto* conversation = std::get_if<Conversation>(&request.prompt);
  if (conversation != nullptr) check_count(conversation->messages);
  if (const size_t bytes = prompt_bytes(request); bytes > kMaxPromptBytes) {
    throw InvalidRequest(conversation != nullptr ? "messages" : "prompt",
                         fmt::format("prompt is too long: {} bytes > {} maximum", bytes, kMaxPromptBytes));
  }
  if (conversation == nullptr) return;
  check_containers(*conversation);
  std::ranges::for_each(conversation->messages, check_images);
  check_range("reasoning_budget", conversation->reasoning_budget, 0, kNoLimit);
  check_strings("reasoning_budget_message", {&conversation->reasoning_budget_message, 1});
}

void validate_options(const Request& request, int vocabulary) {
  const Sampling& sampling = request.sampling;
  for_each_sampling_option(
      [&](const auto& option) { check_range(option.field, sampling.*option.member, option.least, option.most); });
  const auto check_bias = [](float bias) {
    if (!(bias <= kMaxBias))
      throw InvalidRequest("logit_bias", fmt::format("logit_bias has {}; the limit is {}", bias, kMaxBias));
  };
  for (const auto& [token, bias] : sampling.logit_bias) {
    check_token("logit_bias", token, vocabulary);
    check_bias(bias);
  }
  size_t biased_bytes = 0;
  for (const auto& [text, bias] : sampling.text_bias) {
    biased_bytes += text.size();
    check_bias(bias);
  }
  if (biased_bytes > kMiB) throw InvalidRequest("logit_bias", "logit_bias has more than the limit of 1 MiB of text");
  if (sampling.samplers) check_range("samplers", std::optional(sampling.samplers->size()), 0, kMaxSamplers);
  if (sampling.dry_sequence_breakers) check_strings("dry_sequence_breakers", *sampling.dry_sequence_breakers);
  check_range("max_tokens", request.max_tokens, 1, kNoLimit);
  check_range("logprobs", request.logprobs, 0, kMaxLogprobs);

  check_strings("stop", request.stop);
}

void validate_tokens(std::span<const Token> prompt, int vocabulary, const std::string& field) {
  if (prompt.empty()) throw InvalidRequest(field, fmt::format("the {} is empty; give at least one token", field));
  for (const Token token : prompt) check_token(field, token, vocabulary);
}

void validate_embedding(const EmbeddingRequest& request, int dimensions) {
  size_t bytes = 0;
  for (const auto& input : request.inputs) bytes += std::visit([](const auto& items) { return items.size(); }, input);
  check_texts("input", request.inputs.size(), bytes);
  check_range("dimensions", request.dimensions, 1, dimensions);
}

void validate_rerank(const RerankRequest& request) {
  size_t bytes = 0;
  for (const std::string& document : request.documents) bytes += request.query.size() + document.size();
  check_texts("documents", request.documents.size(), bytes + request.query.size());
}

}  // namespace hone
