#include "server/plain_prompts.h"

#include <algorithm>

#include "engine/validate.h"

namespace hone {
namespace {

std::string text_in_object(const Field& object) {
  if (const Field media = object["multimodal_data"]; media && !media.json().empty())
    media.refuse("is not supported; send images to /v1/chat/completions");
  if (!object["content"]) return object["prompt_string"].text();
  std::string text;
  for (const Field& part : object["content"].items()) text += part["text"].text();
  return text;
}

bool has_ids(const Field& list) {
  return list.is_list() && std::ranges::any_of(list.json(), [](const Json& item) { return item.is_number(); });
}

PlainPrompt read_plain_prompt(const RouteCall& call, const Field& field, Abilities::Task task) {
  if (field.is_object()) return text_in_object(field);
  if (field.is_text()) return field.text();
  if (!field.json().is_array()) field.refuse("must be a string, an array of token ids, or an array of those");
  std::vector<Token> tokens;
  Lease lease;
  Request texts;  // together, they have the limit of one prompt
  for (const Json& item : field.json()) {
    if (item.is_number_unsigned()) {
      tokens.push_back(static_cast<Token>(std::min<uint64_t>(item.get<uint64_t>(), INT_MAX)));
      continue;
    }
    if (!item.is_string()) field.refuse("must hold only token ids and strings");
    const auto& text = item.get_ref<const std::string&>();
    std::get<std::string>(texts.prompt) += text;
    validate_prompt(texts);
    if (!lease.engine) lease = lease_for(call, task);
    std::ranges::copy(lease.engine->tokenize(text, {.add_start = tokens.empty()}), std::back_inserter(tokens));
  }
  return tokens;
}

}  // namespace

std::vector<PlainPrompt> read_plain_prompts(const RouteCall& call, const Field& field, Abilities::Task task) {
  std::vector<PlainPrompt> prompts;
  for (const Field& one : field.is_list() && !has_ids(field) ? field.items() : std::vector{field})
    prompts.push_back(read_plain_prompt(call, one, task));
  return prompts;
}

void read_prompts(const RouteCall& call, Exchange& exchange) {
  const Field field = call.body["prompt"];
  std::vector<PlainPrompt> prompts = read_plain_prompts(call, field, Abilities::Task::generation);
  if (prompts.empty() || prompts.size() > kMaxReplies)
    field.refuse(fmt::format("must hold from 1 to {} prompts", kMaxReplies));
  for (PlainPrompt& prompt : prompts) {
    auto& place = &prompt == prompts.data() ? exchange.request.prompt : exchange.more_prompts.emplace_back();
    std::visit([&](auto& one) { place = std::move(one); }, prompt);
  }
}

}  // namespace hone
