#include "engine/sampling/chain.h"

#include <cmath>

namespace hone {
namespace {

bool is_penalty(SamplerStage stage) { return stage == SamplerStage::penalties || stage == SamplerStage::dry; }

float highest_of(const Candidates& candidates) { return std::ranges::max(candidates, {}, &Candidate::value).value; }

// The candidates' probabilities, in their order.
void softmax(const Candidates& candidates, Candidates& weighed) {
  const float highest = highest_of(candidates);
  weighed = candidates;
  for (Candidate& one : weighed) one.value = std::exp(one.value - highest);
  const double total = total_weight(weighed);
  for (Candidate& one : weighed) one.value = static_cast<float>(one.value / total);
}

// In nats.
double entropy_of(const Candidates& weighed) {
  double entropy = 0;
  for (const Candidate& one : weighed) entropy -= one.value > 0 ? one.value * std::log(one.value) : 0;
  return entropy;
}

void keep_top(Candidates& candidates, size_t count) {
  if (count >= candidates.size()) return;
  std::ranges::nth_element(candidates, candidates.begin() + static_cast<ptrdiff_t>(count), kLikelier);
  candidates.resize(count);
}

void drop_below(Candidates& candidates, double floor) {
  std::erase_if(candidates, [floor](const Candidate& one) { return one.value < floor; });
}

double deviation_of(const Candidates& candidates) {
  const auto count = static_cast<double>(candidates.size());
  const double mean = total_weight(candidates) / count;
  double squares = 0;
  for (const Candidate& one : candidates) squares += (one.value - mean) * (one.value - mean);
  return std::sqrt(squares / count);
}

// Locally typical sampling keeps the tokens whose surprise is nearest to the expected one.
void keep_typical(Candidates& candidates, Candidates& weighed, double mass) {
  std::ranges::sort(candidates, kLikelier);
  softmax(candidates, weighed);
  const double log_total = candidates[0].value - std::log(weighed[0].value);
  const double typical = log_total - entropy_of(weighed);
  std::ranges::stable_sort(candidates, {}, [&](const Candidate& one) { return std::abs(one.value - typical); });
  size_t kept = 0;
  while (kept < candidates.size() && mass >= 0) mass -= std::exp(candidates[kept++].value - log_total);
  candidates.resize(kept);
}

// XTC ("exclude top choices") keeps only the least likely of the tokens that reach the threshold.
void exclude_top_choices(Candidates& candidates, Candidates& weighed, float threshold) {
  std::ranges::sort(candidates, kLikelier);
  softmax(candidates, weighed);
  const auto above = std::ranges::count_if(weighed, [&](const Candidate& one) { return one.value >= threshold; });
  if (above > 1) candidates.erase(candidates.begin(), candidates.begin() + above - 1);
}

size_t draw_from(const Candidates& weighed, double random) {
  double point = random * total_weight(weighed);
  return locate(weighed, point, &Candidate::value);
}

// Mirostat 1 fits Zipf's law to the likeliest tokens, and takes as many as would give the wanted surprise.
size_t count_by_zipf(const Candidates& sorted, double surprise, size_t vocabulary) {
  constexpr size_t kFitted = 100;
  double products = 0;
  double squares = 0;
  for (size_t rank = 1; rank < std::min(kFitted, sorted.size()) && sorted[rank].value > 0; ++rank) {
    const double step = std::log1p(1 / static_cast<double>(rank));
    products += step * std::log(sorted[rank - 1].value / sorted[rank].value);
    squares += step * step;
  }
  const double exponent = products / squares;
  const double count =
      std::pow((exponent - 1) * std::exp2(surprise) / (1 - std::pow(static_cast<double>(vocabulary), 1 - exponent)),
               1 / exponent);
  return count >= 1 ? static_cast<size_t>(std::min(count, static_cast<double>(sorted.size()))) : 1;
}

bool has_further_samplers(const Sampling& sampling) {
  return sampling.typical_p.value_or(1) < 1 || sampling.top_n_sigma > 0 || sampling.xtc_probability > 0 ||
         sampling.dynatemp_range > 0 || sampling.mirostat > 0;
}

}  // namespace

std::vector<SamplerStage> SamplerChain::stages_of(const Sampling& sampling) {
  using enum SamplerStage;
  if (sampling.mirostat > 0) return {temperature};
  if (sampling.samplers) return *sampling.samplers;
  if (has_further_samplers(sampling)) return {kLlamaSamplers.begin(), kLlamaSamplers.end()};
  return {kUsualSamplers.begin(), kUsualSamplers.end()};
}

bool SamplerChain::is_needed(const Sampling& sampling) { return sampling.samplers || has_further_samplers(sampling); }

SamplerChain::SamplerChain(const Sampling& sampling)
    : sampling_(sampling),
      stages_(stages_of(sampling)),
      adaptive_(std::ranges::count(stages_, SamplerStage::adaptive_p) > 0 && sampling.adaptive_target >= 0),
      most_surprise_(2 * sampling.mirostat_tau.value_or(0)),
      mean_probability_(sampling.adaptive_target.value_or(0)) {
  std::erase_if(stages_, [this](SamplerStage stage) { return is_off(stage); });
}

bool SamplerChain::is_off(SamplerStage stage) const {
  using enum SamplerStage;
  switch (stage) {
    case top_n_sigma:
      return sampling_.top_n_sigma.value_or(0) <= 0;
    case top_k:
      return sampling_.top_k.value_or(0) <= 0;
    case typical_p:
      return sampling_.typical_p.value_or(1) >= 1;
    case top_p:
      return sampling_.top_p.value_or(1) >= 1;
    case xtc:
      return sampling_.xtc_threshold.value_or(1) > 0.5F;
    default:
      return stage == adaptive_p;  // it is how the token is drawn, wherever it is listed
  }
}

std::vector<SamplerStage> SamplerChain::take_first_penalties() {
  const auto end = std::ranges::find_if(stages_, [](SamplerStage stage) { return !is_penalty(stage); });
  std::vector<SamplerStage> first(stages_.begin(), end);
  stages_.erase(stages_.begin(), end);
  return first;
}

size_t SamplerChain::first_top_k() const {
  const auto keeps_order = [this](SamplerStage stage) {
    return stage == SamplerStage::temperature && sampling_.dynatemp_range.value_or(0) <= 0;
  };
  const auto first = std::ranges::find_if_not(stages_, keeps_order);
  return first != stages_.end() && *first == SamplerStage::top_k ? sampling_.top_k.value_or(0) : 0;
}

// A token that weighs e^-25 of the likeliest would be drawn once in a hundred billion times.
float SamplerChain::reach() const {
  const bool counts_all = sampling_.top_n_sigma > 0 || sampling_.dynatemp_range > 0 || adaptive_ ||
                          std::ranges::any_of(stages_, is_penalty);
  return counts_all ? std::numeric_limits<float>::infinity() : 25 * std::max(sampling_.temperature.value_or(1), 1.F);
}

// A dynamic one rises with the entropy.
float SamplerChain::temperature_for(const Candidates& candidates, Candidates& weighed) const {
  const float middle = sampling_.temperature.value_or(1);
  const float range = sampling_.mirostat > 0 ? 0 : sampling_.dynatemp_range.value_or(0);
  if (range <= 0 || candidates.size() == 1) return middle;
  softmax(candidates, weighed);
  const auto spread = static_cast<float>(entropy_of(weighed) / std::log(static_cast<double>(candidates.size())));
  return std::lerp(std::max(middle - range, 0.F), middle + range,
                   std::pow(spread, sampling_.dynatemp_exponent.value_or(1)));
}

void SamplerChain::apply(SamplerStage stage, Candidates& candidates, Candidates& weighed, const Draw& draw) const {
  using enum SamplerStage;
  switch (stage) {
    case top_n_sigma:
      return drop_below(candidates,
                        highest_of(candidates) - sampling_.top_n_sigma.value_or(0) * deviation_of(candidates));
    case top_k:
      return keep_top(candidates, sampling_.top_k.value_or(0));
    case typical_p:
      return keep_typical(candidates, weighed, sampling_.typical_p.value_or(1));
    case top_p:
      softmax(candidates, weighed);
      keep_nucleus(weighed, sampling_.top_p.value_or(1));
      return keep_top(candidates, weighed.size());
    case min_p:
      return drop_below(candidates, highest_of(candidates) + std::log(double{sampling_.min_p.value_or(0)}));
    case xtc:
      if (draw.chance < sampling_.xtc_probability.value_or(0))
        exclude_top_choices(candidates, weighed, sampling_.xtc_threshold.value_or(1));
      return;
    case temperature: {
      const float divisor = temperature_for(candidates, weighed);
      if (divisor < kGreedyBelow) return keep_top(candidates, 1);
      for (Candidate& one : candidates) one.value = std::clamp(one.value / divisor, -1e30F, 1e30F);
      return;
    }
    default:
      for (Candidate& one : candidates) one.value = draw.penalised(stage, one);
  }
}

Token SamplerChain::choose(Candidates& candidates, Candidates& weighed, const Draw& draw) {
  for (const SamplerStage stage : stages_) apply(stage, candidates, weighed, draw);
  softmax(candidates, weighed);
  if (sampling_.mirostat > 0) return draw_by_mirostat(weighed, draw);
  return adaptive_ ? draw_by_adaptive_p(weighed, draw) : weighed[draw_from(weighed, draw.choice)].token;
}

// Mirostat limits a token's surprise, and moves that limit so that the mean surprise comes to tau.
Token SamplerChain::draw_by_mirostat(Candidates& weighed, const Draw& draw) {
  if (sampling_.mirostat == 1) {
    std::ranges::sort(weighed, kLikelier);
    weighed.resize(count_by_zipf(weighed, most_surprise_, draw.vocabulary));
  } else {
    drop_below(weighed, std::min<double>(std::exp2(-most_surprise_), highest_of(weighed)));
  }
  const Candidate chosen = weighed[draw_from(weighed, draw.choice)];
  const double surprise = std::log2(total_weight(weighed) / chosen.value);
  most_surprise_ -= sampling_.mirostat_eta.value_or(0) * (surprise - sampling_.mirostat_tau.value_or(0));
  return chosen.token;
}

// Adaptive-p favours tokens of about one probability, which it moves so that the choices' mean comes to the target.
Token SamplerChain::draw_by_adaptive_p(Candidates& weighed, const Draw& draw) {
  constexpr double kWidth = 0.3;
  constexpr double kSharpness = 10;
  const Candidates probabilities = weighed;
  const double aim = std::clamp(2 * sampling_.adaptive_target.value_or(0) - mean_probability_, 0.0, 1.0);
  for (Candidate& one : weighed) {
    const double distance = std::abs(one.value - aim) / kWidth;
    one.value = static_cast<float>(std::exp(-kSharpness * distance * distance / (1 + distance)));
  }
  const Candidate chosen = probabilities[draw_from(weighed, draw.choice)];
  mean_probability_ = std::lerp(double{chosen.value}, mean_probability_, double{sampling_.adaptive_decay.value_or(0)});
  return chosen.token;
}

}  // namespace hone
