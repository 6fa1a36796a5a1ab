#include "text/sampling_options.h"

#include <algorithm>
#include <array>

#include "base/typed.h"
#include "text/characters.h"

namespace hone {
namespace {

// In SamplerStage's order.
constexpr std::string_view kStageLetters = "edskypmxta";
constexpr std::array<std::string_view, 10> kStageNames{"penalties", "dry", "top_n_sigma", "top_k",     "typ_p", "top_p",
                                                       "min_p",     "xtc", "temperature", "adaptive_p"};

constexpr std::pair<std::string_view, SamplerStage> kOtherStageNames[] = {{"nucleus", SamplerStage::top_p},
                                                                          {"temp", SamplerStage::temperature},
                                                                          {"typ", SamplerStage::typical_p},
                                                                          {"typical", SamplerStage::typical_p},
                                                                          {"typical_p", SamplerStage::typical_p}};

}  // namespace

Sampling usual_sampling() {
  Sampling sampling{.dry_sequence_breakers = std::vector<std::string>{"\n", ":", "\"", "*"}};
  for_each_sampling_option([&](const auto& option) { sampling.*option.member = option.usual; });
  return sampling;
}

Sampling with_defaults(Sampling sampling, const Sampling& defaults) {
  const auto fill = [&](auto member) {
    if (!(sampling.*member)) sampling.*member = defaults.*member;
  };
  for_each_sampling_option([&](const auto& option) { fill(option.member); });
  fill(&Sampling::seed);
  fill(&Sampling::dry_sequence_breakers);
  fill(&Sampling::samplers);
  sampling.logit_bias.insert(defaults.logit_bias.begin(), defaults.logit_bias.end());
  sampling.text_bias.insert(defaults.text_bias.begin(), defaults.text_bias.end());
  return sampling;
}

std::vector<SamplerStage> samplers_named(std::string_view names) {
  const auto joined = [](std::string_view name) { return escape(name, {{'_', ""}, {'-', ""}}); };
  const std::string list = joined(replaced(lower_without_spaces(names), ",", ";"));
  std::vector<SamplerStage> stages;
  for (const std::string& name : split(list, ';')) {
    for (size_t i = 0; i < kStageNames.size(); ++i) {
      if (name == joined(kStageNames[i])) stages.push_back(static_cast<SamplerStage>(i));
    }
    for (const auto& [other, stage] : kOtherStageNames) {
      if (name == joined(other)) stages.push_back(stage);
    }
  }
  return stages;
}

std::vector<SamplerStage> samplers_lettered(std::string_view letters) {
  std::vector<SamplerStage> stages;
  for (const char letter : letters) {
    if (const size_t at = kStageLetters.find(letter); at != std::string_view::npos)
      stages.push_back(static_cast<SamplerStage>(at));
  }
  return stages;
}

std::span<const std::string_view> sampler_names() { return kStageNames; }

}  // namespace hone
