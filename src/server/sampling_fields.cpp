#include "server/sampling_fields.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <limits>

#include "engine/sampling/chain.h"
#include "text/sampling_options.h"

namespace hone {
namespace {

// OpenAI's object, or llama-server's list of pairs. A key is a token's id or else a text, and false forbids it.
void read_logit_bias(const Field& field, Sampling& sampling) {
  const auto refuse = [&] { field.refuse("must map token ids, or texts, to numbers or to false"); };
  const auto add = [&](const std::string& key, bool is_text, const Json& value) {
    if (!value.is_number() && value != false) refuse();
    const float bias = value.is_number() ? static_cast<float>(std::clamp(value.get<double>(), -1e30, 1e30))
                                         : -std::numeric_limits<float>::infinity();
    Token token = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (is_text || error == std::errc::invalid_argument || *end != '\0') {
      sampling.text_bias[key] = bias;
    } else {
      if (error != std::errc()) refuse();
      sampling.logit_bias[token] = bias;
    }
  };
  if (field.is_list()) {
    for (const Json& pair : field.json()) {
      if (!pair.is_array() || pair.size() != 2 || !(pair[0].is_string() || pair[0].is_number_integer())) refuse();
      add(pair[0].is_string() ? pair[0].get<std::string>() : pair[0].dump(), pair[0].is_string(), pair[1]);
    }
  } else if (field) {
    for (const auto& [key, value] : field.object().items()) add(key, false, value);
  }
}

std::vector<std::string> texts_of(const Field& list) {
  std::vector<std::string> texts;
  for (const Field& text : list.items()) texts.push_back(text.text());
  return texts;
}

}  // namespace

Sampling read_sampling(const Field& fields) {
  Sampling sampling;
  for (const auto& option : kRealSamplingOptions) {
    const bool renamed = option.member == &Sampling::repetition_penalty && !fields[option.field];
    sampling.*option.member = fields[renamed ? "repeat_penalty" : option.field].number(option.least, option.most);
  }
  for (const auto& option : kWholeSamplingOptions)
    sampling.*option.member = fields[option.field].integer(option.least, option.most);
  read_logit_bias(fields["logit_bias"], sampling);
  if (const Field breakers = fields["dry_sequence_breakers"]) sampling.dry_sequence_breakers = texts_of(breakers);
  if (const Field order = fields["samplers"]) {
    sampling.samplers = order.is_text() ? samplers_lettered(order.text())
                                        : samplers_named(fmt::format("{}", fmt::join(texts_of(order), ";")));
  }
  if (const Field seed = fields["seed"]) {
    if (!seed.json().is_number_integer()) seed.refuse("must be an integer");
    const auto bits = seed.json().get<uint64_t>();
    if (bits != UINT64_MAX && bits != UINT32_MAX) sampling.seed = bits;  // -1 asks for a random one
  }
  return sampling;
}

Json sampling_json(const Sampling& sampling) {
  Json all{{"seed", sampling.seed.value_or(UINT32_MAX)}};
  for_each_sampling_option(
      [&](const auto& option) { all[option.field] = (sampling.*option.member).value_or(option.usual); });
  all["repeat_penalty"] = Json(all["repetition_penalty"]);
  all["dry_sequence_breakers"] = sampling.dry_sequence_breakers.value_or(std::vector<std::string>());
  all["samplers"] = to_array(SamplerChain::stages_of(sampling), name_of);
  return all;
}

}  // namespace hone
