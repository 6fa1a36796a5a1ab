#include "engine/sampling/sampler.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>

#include "base/fail.h"
#include "graph/maxima.h"

namespace hone {
namespace {

// Four lanes are what every baseline instruction set has.
using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));
using Words = uint32_t __attribute__((vector_size(16)));

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr size_t kScanBlock = kRunLogits;
constexpr size_t kSumBlock = 256;

Floats load(const float* values) {
  Floats lanes;
  std::memcpy(&lanes, values, sizeof lanes);
  return lanes;
}

// Visits each value that is above `floor` or is not a number. The visitor may raise `floor`. Few values pass, so blocks
// are tested whole, and skipped unread if their entry in `bounds` is no higher than `floor`.
template <class Visit>
void for_each_above(std::span<const float> values, std::span<const float> bounds, const float& floor, Visit visit) {
  for (size_t start = 0; start < values.size(); start += kScanBlock) {
    if (!bounds.empty() && bounds[start / kScanBlock] <= floor) continue;
    const size_t end = std::min(start + kScanBlock, values.size());
    if (end - start == kScanBlock) {
      Ints below = ~Ints{};
#pragma GCC unroll 8
      for (size_t i = 0; i < kScanBlock; i += 4) below &= load(&values[start + i]) <= floor;
      const auto halves = std::bit_cast<std::array<int64_t, 2>>(below);
      if ((halves[0] & halves[1]) == -1) continue;
    }
    for (size_t i = start; i < end; ++i) {
      if (!(values[i] <= floor)) visit(Candidate{static_cast<Token>(i), values[i]});
    }
  }
}

// The `count` highest logits, in order; fewer if the rest are forbidden, but at least one.
void find_top(std::span<const float> logits, std::span<const float> maxima, size_t count, Candidates& top) {
  top.clear();
  float floor = -kInfinity;
  const auto cut = [&] {
    std::ranges::nth_element(top, top.begin() + static_cast<ptrdiff_t>(count) - 1, kLikelier);
    top.resize(count);
    floor = top.back().value;
  };
  for_each_above(logits, maxima, floor, [&](Candidate candidate) {
    if (!std::isfinite(candidate.value)) fail("the model's output is not a number; its file may be damaged");
    top.push_back(candidate);
    if (top.size() == 2 * count) cut();
  });
  if (top.empty()) fail("no token is allowed here; loosen the schema or the logit bias");
  if (top.size() > count) cut();
  std::ranges::sort(top, kLikelier);
}

// e^x for x <= 0, as 2^n * e^r with |r| <= ln(2) / 2. Within 3e-7 of it, and 0 where that would be subnormal.
Floats exponential(Floats x) {
  constexpr float kRound = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
  const Floats shifted = x * 1.44269504F + kRound;
  const Floats n = shifted - kRound;
  const Floats r = x - n * 0.693359375F + n * 2.12194440e-4F;  // ln(2) in two parts, of which the first is exact
  const Floats square = r * r;
  const Floats high = (1.F / 24 + r * (1.F / 120)) + square * (1.F / 720);
  const Floats series = (1.F + r) + square * ((0.5F + r * (1.F / 6)) + square * high);
  const auto power = std::bit_cast<Floats>((std::bit_cast<Words>(shifted) + 127) << 23);
  return std::bit_cast<Floats>(std::bit_cast<Ints>(series * power) & (x > -87.F));
}

// Fills the scratch's weights with e^((logit - highest) * scale), and returns their sum.
double weigh(std::span<const float> logits, float highest, float scale, Sampler::Scratch& scratch) {
  scratch.weights.resize(logits.size());
  scratch.block_weights.clear();
  float* weights = scratch.weights.data();
  double total = 0;
  for (size_t start = 0; start < logits.size(); start += kSumBlock) {
    const size_t end = std::min(start + kSumBlock, logits.size());
    Floats sums{};
    size_t i = start;
    for (; i + 4 <= end; i += 4) {
      const Floats lanes = exponential((load(&logits[i]) - highest) * scale);
      std::memcpy(weights + i, &lanes, sizeof lanes);
      sums += lanes;
    }
    for (; i < end; ++i) sums[0] += weights[i] = std::exp((logits[i] - highest) * scale);
    total += scratch.block_weights.emplace_back(double{sums[0]} + sums[1] + sums[2] + sums[3]);
  }
  return total;
}

// The probabilities with which the token was drawn.
void report_weights(Candidates& weighed, size_t count, update::Sampled& sampled) {
  const double total = total_weight(weighed);
  const auto logprob = [&](const Candidate& one) { return static_cast<float>(std::log(one.value / total)); };
  sampled.logprob = logprob(*std::ranges::find(weighed, sampled.token, &Candidate::token));
  const auto top = std::span(weighed).first(std::min(count, weighed.size()));
  std::ranges::partial_sort(weighed, weighed.begin() + std::ssize(top), kLikelier);
  for (const Candidate& one : top) {
    if (one.value > 0) sampled.top.emplace_back(one.token, logprob(one));
  }
}

// SplitMix64's output function.
uint64_t mix(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

double uniform(uint64_t seed, int position) {
  constexpr uint64_t kGolden = 0x9e3779b97f4a7c15;
  return static_cast<double>(mix(mix(seed + kGolden) + kGolden * static_cast<uint64_t>(position)) >> 11) * 0x1p-53;
}

}  // namespace

Sampler::Sampler(const Job& job)
    : temperature_(job.sampling.temperature.value_or(1)),
      top_k_(job.sampling.top_k.value_or(0)),
      top_p_(job.sampling.top_p.value_or(1)),
      min_p_(std::min(job.sampling.min_p.value_or(0), 1.F)),
      repetition_penalty_(job.sampling.repetition_penalty.value_or(1)),
      repeat_last_n_(repetition_penalty_ == 1 ? 0 : static_cast<size_t>(job.sampling.repeat_last_n.value_or(-1))),
      presence_penalty_(job.sampling.presence_penalty.value_or(0)),
      frequency_penalty_(job.sampling.frequency_penalty.value_or(0)),
      seed_(job.sampling.seed.value_or(0)),
      logprobs_(job.logprobs),
      constraint_(job.constraint.get()),
      logprobs_after_sampling_(job.logprobs && job.logprobs_after_sampling) {
  if (job.sampling.dry_multiplier.value_or(0) != 0) dry_.emplace(job);
  if (SamplerChain::is_needed(job.sampling) || logprobs_after_sampling_) {
    first_penalties_ = chain_.emplace(job.sampling).take_first_penalties();
  }
  for (const auto& [token, bias] : job.sampling.logit_bias) bias_.push_back({token, bias});
  const auto covered = std::span(job.prompt).last(std::min(repeat_last_n_, job.prompt.size()));
  recent_.assign(covered.begin(), covered.end());
  std::vector<Token> sorted(covered.begin(), covered.end());
  std::ranges::sort(sorted);  // so that each is added at the end
  for (const Token token : sorted) ++seen(token).times_recent;
}

update::Sampled Sampler::sample(std::span<float> logits, int position, Scratch& scratch, std::span<float> maxima) {
  update::Sampled result;
  float highest = 0;
  float log_total = 0;
  if (logprobs_ && !logprobs_after_sampling_) {
    scratch.logits.assign(logits.begin(), logits.end());
    find_top(logits, maxima, std::max(*logprobs_, 1), scratch.candidates);
    highest = scratch.candidates.front().value;
    log_total = static_cast<float>(std::log(weigh(logits, highest, 1, scratch)));
    if (*logprobs_ <= 0) scratch.candidates.clear();
    for (const auto [token, logit] : scratch.candidates) result.top.emplace_back(token, logit - highest - log_total);
  }
  if (dry_) dry_->find_repeats();
  adjust(logits, maxima);
  if (constraint_ != nullptr) constraint_->restrict(logits);  // raises none, so the maxima still bound them
  result.token = chain_ ? choose_by_chain(logits, maxima, position, scratch)
                        : choose(logits, maxima, uniform(seed_, position), scratch);
  if (logprobs_after_sampling_) {
    report_weights(scratch.weighed, logprobs_.value_or(0), result);
  } else if (logprobs_) {
    result.logprob = scratch.logits[result.token] - highest - log_total;
  }
  if (constraint_ != nullptr) constraint_->accept(result.token);
  remember(result.token);
  return result;
}

// The repetition penalty covers the latest tokens of the prompt and the reply, as in llama.cpp. The other two cover the
// whole reply, as in OpenAI's API.
void Sampler::adjust(std::span<float> logits, std::span<float> maxima) const {
  const auto bound = [&](Token token) {
    if (maxima.empty()) return;
    float& maximum = maxima[token / kRunLogits];
    if (logits[token] > maximum || std::isnan(logits[token])) maximum = logits[token];
  };
  for (const auto [token, bias] : bias_) {
    logits[token] += bias;
    bound(token);
  }
  for (const SamplerStage stage : first_penalties_) {
    const auto penalise = [&](Token token) {
      logits[token] = penalised(stage, {token, logits[token]});
      bound(token);
    };
    if (stage == SamplerStage::penalties) std::ranges::for_each(seen_, penalise, &Seen::token);
    if (stage == SamplerStage::dry && dry_) std::ranges::for_each(dry_->repeats(), penalise, &Candidate::token);
  }
}

float Sampler::penalised(SamplerStage stage, Candidate candidate) const {
  auto [token, logit] = candidate;
  if (stage == SamplerStage::dry) return dry_ ? logit - dry_->penalty(token) : logit;
  const auto found = std::ranges::lower_bound(seen_, token, {}, &Seen::token);
  if (found == seen_.end() || found->token != token) return logit;
  if (found->times_recent > 0) logit = logit > 0 ? logit / repetition_penalty_ : logit * repetition_penalty_;
  if (found->times_sampled > 0)
    logit -= presence_penalty_ + frequency_penalty_ * static_cast<float>(found->times_sampled);
  return logit;
}

void Sampler::remember(Token token) {
  if (dry_) dry_->add(token);
  if (presence_penalty_ != 0 || frequency_penalty_ != 0) ++seen(token).times_sampled;
  if (repeat_last_n_ == 0) return;
  recent_.push_back(token);
  ++seen(token).times_recent;
  if (recent_.size() <= repeat_last_n_) return;
  Seen& oldest = seen(recent_.front());
  recent_.pop_front();
  if (--oldest.times_recent == 0 && oldest.times_sampled == 0) seen_.erase(seen_.begin() + (&oldest - seen_.data()));
}

Sampler::Seen& Sampler::seen(Token token) {
  const auto found = std::ranges::lower_bound(seen_, token, {}, &Seen::token);
  return found != seen_.end() && found->token == token ? *found : *seen_.insert(found, {token});
}

// Only tokens that the chain could choose become its candidates.
Token Sampler::choose_by_chain(std::span<const float> logits, std::span<const float> maxima, int position,
                               Scratch& scratch) {
  SamplerChain& chain = chain_.value();
  Candidates& candidates = scratch.candidates;
  const size_t top = std::min(chain.first_top_k(), logits.size());
  find_top(logits, maxima, std::max<size_t>(top, 1), candidates);
  if (top == 0) {
    const float floor = candidates.front().value - chain.reach();
    candidates.clear();
    for_each_above(logits, maxima, floor, [&](Candidate found) { candidates.push_back(found); });
  }
  const SamplerChain::Draw draw{
      .choice = uniform(seed_, position),
      .chance = uniform(~seed_, position),
      .vocabulary = logits.size(),
      .penalised = [this](SamplerStage stage, Candidate one) { return penalised(stage, one); }};
  return chain.choose(candidates, scratch.weighed, draw);
}

// Temperature, top-k, top-p, min-p: Transformers' order. The likeliest token weighs 1.
Token Sampler::choose(std::span<const float> logits, std::span<const float> maxima, double random,
                      Scratch& scratch) const {
  Candidates& candidates = scratch.candidates;
  const bool greedy = temperature_ < kGreedyBelow;
  const bool top_k = top_k_ > 0 && top_k_ < std::ssize(logits);
  find_top(logits, maxima, top_k && !greedy ? top_k_ : 1, candidates);
  if (greedy) return candidates.front().token;

  const float highest = candidates.front().value;
  const float scale = 1 / temperature_;
  const auto gather = [&](std::span<const float> values, std::span<const float> bounds, float floor) {
    candidates.clear();
    for_each_above(values, bounds, std::nextafter(floor, -kInfinity),
                   [&](Candidate found) { candidates.push_back(found); });
  };
  double total = 0;
  if (top_k || (min_p_ > 0 && top_p_ >= 1)) {
    if (!top_k) gather(logits, maxima, highest + temperature_ * std::log(min_p_));
    for (Candidate& candidate : candidates) total += candidate.value = std::exp((candidate.value - highest) * scale);
  } else {
    total = weigh(logits, highest, scale, scratch);
    if (top_p_ >= 1) {
      double point = random * total;
      const size_t start = locate(scratch.block_weights, point) * kSumBlock;
      const auto block = std::span(scratch.weights).subspan(start, std::min(kSumBlock, logits.size() - start));
      return static_cast<Token>(start + locate(block, point));
    }
    // Lighter tokens, all together, weigh less than what lies outside the nucleus.
    const double floor = (1 - top_p_) * total / static_cast<double>(logits.size());
    gather(scratch.weights, {}, std::clamp(static_cast<float>(floor), min_p_, 1.F));
  }
  if (top_p_ < 1) keep_nucleus(candidates, top_p_ * total);
  std::erase_if(candidates, [this](const Candidate& candidate) { return candidate.value < min_p_; });
  double point = random * total_weight(candidates);
  return candidates[locate(candidates, point, &Candidate::value)].token;
}

}  // namespace hone
