#pragma once

#include <array>
#include <functional>
#include <vector>

#include "engine/sampling/candidates.h"

namespace hone {

// The default order of Hone, which is that of Transformers, and the default order of llama.cpp.
inline constexpr std::array kUsualSamplers{SamplerStage::penalties, SamplerStage::dry,   SamplerStage::temperature,
                                           SamplerStage::top_k,     SamplerStage::top_p, SamplerStage::min_p};
inline constexpr std::array kLlamaSamplers{SamplerStage::penalties, SamplerStage::dry,       SamplerStage::top_n_sigma,
                                           SamplerStage::top_k,     SamplerStage::typical_p, SamplerStage::top_p,
                                           SamplerStage::min_p,     SamplerStage::xtc,       SamplerStage::temperature};

// llama.cpp's samplers, in any order. Each stage drops candidates or changes their logits, and then one is drawn.
class SamplerChain {
 public:
  struct Draw {
    double choice = 0;  // two random numbers from 0 to 1: for the token, and for whether XTC acts
    double chance = 0;
    size_t vocabulary = 0;
    std::function<float(SamplerStage, Candidate)> penalised;  // the logit after the penalties, or after DRY
  };

  // Whether the options ask for more than temperature, top-k, top-p and min-p in that order.
  static bool is_needed(const Sampling& sampling);

  explicit SamplerChain(const Sampling& sampling);

  // The order that these options give.
  static std::vector<SamplerStage> stages_of(const Sampling& sampling);

  // Removes the penalties that open the chain. The caller applies them to all logits.
  std::vector<SamplerStage> take_first_penalties();
  // So many of the highest logits are enough as candidates. 0 if there is no such number.
  [[nodiscard]] size_t first_top_k() const;
  // Else a token whose logit is this far below the highest may be left out.
  [[nodiscard]] float reach() const;

  // Leaves in `weighed` the weights by which it drew.
  Token choose(Candidates& candidates, Candidates& weighed, const Draw& draw);

 private:
  [[nodiscard]] bool is_off(SamplerStage stage) const;
  void apply(SamplerStage stage, Candidates& candidates, Candidates& weighed, const Draw& draw) const;
  [[nodiscard]] float temperature_for(const Candidates& candidates, Candidates& weighed) const;
  Token draw_by_mirostat(Candidates& weighed, const Draw& draw);
  Token draw_by_adaptive_p(Candidates& weighed, const Draw& draw);

  Sampling sampling_;
  std::vector<SamplerStage> stages_;
  bool adaptive_ = false;
  double most_surprise_ = 0;     // Mirostat's mu, in bits
  double mean_probability_ = 0;  // of adaptive-p's choices, as a moving average
};

}  // namespace hone
