#pragma once

#include <climits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hone/request.h"

namespace hone {

// A number in Sampling. Flags, request fields, checks and defaults all come from these.
template <class T>
struct SamplingOption {
  std::optional<T> Sampling::* member;
  const char* field;
  const char* flags;
  T least;
  T most;
  T usual;  // unless the model's files name another
  const char* help;
};

inline constexpr SamplingOption<float> kRealSamplingOptions[] = {
    {&Sampling::temperature, "temperature", "--temp,--temperature", 0, 100, 0.8F,
     "0 is greedy. Sampling defaults are the model's"},
    {&Sampling::top_p, "top_p", "--top-p", 0, 1, 0.95F, "Keep the likeliest tokens up to this probability"},
    {&Sampling::min_p, "min_p", "--min-p", 0, 1, 0, "Drop tokens below this fraction of the likeliest"},
    {&Sampling::repetition_penalty, "repetition_penalty", "--repeat-penalty,--repetition-penalty", 0.001F, 100, 1,
     "1 is none"},
    {&Sampling::presence_penalty, "presence_penalty", "--presence-penalty", -100, 100, 0, "0 is none"},
    {&Sampling::frequency_penalty, "frequency_penalty", "--frequency-penalty", -100, 100, 0, "0 is none"},
    {&Sampling::typical_p, "typical_p", "--typical-p", 0, 1, 1, "Locally typical sampling; 1 is none"},
    {&Sampling::top_n_sigma, "top_n_sigma", "--top-n-sigma", -1, 100, -1,
     "Keep logits within this many deviations of the highest"},
    {&Sampling::xtc_probability, "xtc_probability", "--xtc-probability", 0, 1, 0,
     "How often XTC excludes the top choices"},
    {&Sampling::xtc_threshold, "xtc_threshold", "--xtc-threshold", 0, 1, 0.1F,
     "The probability that makes a top choice"},
    {&Sampling::dynatemp_range, "dynatemp_range", "--dynatemp-range", 0, 100, 0,
     "How far the temperature follows the entropy"},
    {&Sampling::dynatemp_exponent, "dynatemp_exponent", "--dynatemp-exp", 0, 100, 1,
     "The power of the entropy in that"},
    {&Sampling::dry_multiplier, "dry_multiplier", "--dry-multiplier", 0, 100, 0,
     "DRY's penalty for lengthening a repeat; 0 is none"},
    {&Sampling::dry_base, "dry_base", "--dry-base", 0, 100, 1.75F, "Its growth with each further token"},
    {&Sampling::mirostat_tau, "mirostat_tau", "--mirostat-ent", 0, 100, 5, "Mirostat's target surprise, in bits"},
    {&Sampling::mirostat_eta, "mirostat_eta", "--mirostat-lr", 0, 100, 0.1F, "Its learning rate"},
    {&Sampling::adaptive_target, "adaptive_target", "--adaptive-target", -1, 1, -1,
     "The probability that adaptive_p, among --samplers, aims at"},
    {&Sampling::adaptive_decay, "adaptive_decay", "--adaptive-decay", 0, 1, 0.9F, "The decay of its moving average"},
};

inline constexpr SamplingOption<int> kWholeSamplingOptions[] = {
    {&Sampling::top_k, "top_k", "--top-k", -1, INT_MAX, 40, "Keep this many tokens; 0 keeps all"},
    {&Sampling::repeat_last_n, "repeat_last_n", "--repeat-last-n", -1, INT_MAX, 64,
     "The latest tokens that the repetition penalty covers; -1 for all"},
    {&Sampling::dry_allowed_length, "dry_allowed_length", "--dry-allowed-length", 0, INT_MAX, 2,
     "The shortest repeat that DRY penalises"},
    {&Sampling::dry_penalty_last_n, "dry_penalty_last_n", "--dry-penalty-last-n", -1, INT_MAX, 64,
     "The latest tokens that DRY covers; -1 for all"},
    {&Sampling::mirostat, "mirostat", "--mirostat", 0, 2, 0,
     "Mirostat's version, in place of the other samplers; 0 is none"},
};

template <class Visit>
void for_each_sampling_option(const Visit& visit) {
  for (const auto& option : kRealSamplingOptions) visit(option);
  for (const auto& option : kWholeSamplingOptions) visit(option);
}

// Every field but the seed and the order is set.
Sampling usual_sampling();

// Gives each unset field its value in `defaults`.
Sampling with_defaults(Sampling sampling, const Sampling& defaults);

// As llama.cpp spells them: by name, with semicolons or commas between, or by letter. Like llama.cpp, this passes over
// the samplers that it has dropped, which clients still list.
std::vector<SamplerStage> samplers_named(std::string_view names);
std::vector<SamplerStage> samplers_lettered(std::string_view letters);
// In SamplerStage's order.
std::span<const std::string_view> sampler_names();
inline std::string_view name_of(SamplerStage stage) { return sampler_names()[static_cast<size_t>(stage)]; }

}  // namespace hone
