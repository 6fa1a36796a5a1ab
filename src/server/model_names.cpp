#include "server/model_names.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "format/names.h"
#include "library/local_models.h"

namespace hone {
namespace {

constexpr size_t kMaxModelNameBytes = 256;
constexpr size_t kSuggestions = 3;

// What routers and clouds put before a hosted model's name.
constexpr std::array<std::string_view, 14> kProviders{"openrouter/", "models/", "anthropic/", "openai/",   "google/",
                                                      "gemini/",     "x-ai/",   "xai/",       "deepseek/", "global.",
                                                      "us.",         "eu.",     "apac.",      "anthropic."};
constexpr std::array<std::string_view, 19> kHostedFamilies{"claude",
                                                           "sonnet",
                                                           "opus",
                                                           "opusplan",
                                                           "haiku",
                                                           "gpt",
                                                           "chatgpt",
                                                           "codex",
                                                           "o1",
                                                           "o3",
                                                           "o4",
                                                           "davinci",
                                                           "text-davinci",
                                                           "gemini",
                                                           "grok",
                                                           "deepseek-chat",
                                                           "deepseek-reasoner",
                                                           "text-embedding",
                                                           "rerank"};

// The fewest edits that turn `typed` into some part of `name`, so that a name without its owner or tag is near.
size_t edits_to_part(std::string_view typed, std::string_view name) {
  std::vector<size_t> edits(typed.size() + 1);  // for each prefix of `typed`
  std::iota(edits.begin(), edits.end(), 0);
  size_t fewest = typed.size();
  for (const char letter : name) {
    size_t diagonal = 0;
    for (size_t i = 1; i < edits.size(); ++i) {
      const size_t replaced = diagonal + (typed[i - 1] == letter ? 0 : 1);
      diagonal = edits[i];
      edits[i] = std::min({replaced, edits[i] + 1, edits[i - 1] + 1});
    }
    fewest = std::min(fewest, edits.back());
  }
  return fewest;
}

std::string unknown_model_message(std::string_view name, std::span<const std::string> names) {
  const std::string typed = lower_case(name);
  std::vector<std::pair<size_t, std::string_view>> ranked;
  for (const std::string& known : names) ranked.emplace_back(edits_to_part(typed, lower_case(known)), known);
  std::ranges::sort(ranked, {}, [](const auto& entry) { return std::pair(entry.first, entry.second.size()); });
  std::vector<std::string_view> nearest;
  for (size_t i = 0; i < std::min(kSuggestions, ranked.size()); ++i) nearest.push_back(ranked[i].second);
  // Scripts written for Ollama look for "not found".
  return fmt::format("model {:?} not found; {}{}{}download it with 'hone pull'", name,
                     nearest.empty() ? "" : "the nearest here: ", fmt::join(nearest, ", "),
                     nearest.empty() ? "" : ". Name one of those, or ");
}

std::vector<std::string> local_names() {
  std::vector<std::string> names;
  for (LocalModel& model : local_models()) names.push_back(std::move(model.name));
  return names;
}

}  // namespace

UnknownModel::UnknownModel(std::string_view name) : UnknownModel(name, local_names()) {}

UnknownModel::UnknownModel(std::string_view name, std::span<const std::string> names)
    : InvalidRequest("model", unknown_model_message(name.substr(0, kMaxModelNameBytes), names)) {}

bool stands_for_default(std::string_view name) {
  if (name.empty() || name.size() > kMaxModelNameBytes) return name.empty();
  std::string rest = lower_case(name);
  if (rest == "default") return true;
  for (const std::string_view provider : kProviders) {
    if (rest.starts_with(provider)) rest.erase(0, provider.size());
  }
  // These are meant to be on this machine: open weights, an owner's repository, or a file.
  if (rest.starts_with("gpt-oss") || rest.find('/') != std::string::npos || rest.ends_with(".gguf")) return false;
  return std::ranges::any_of(kHostedFamilies, [&](std::string_view family) {
    // Claude Code asks for a long context as "sonnet[1m]".
    return rest.starts_with(family) && (rest == family || rest[family.size()] == '-' || rest[family.size()] == '[');
  });
}

}  // namespace hone
