#include "engine/speculative/drafter.h"

#include <algorithm>
#include <bit>
#include <chrono>

namespace hone {
namespace {

constexpr int kTokensARun = 12;  // that a proposer reads in the time of a run for one

}  // namespace

AcceptanceRate& Drafter::History::lookup_rate(int matched) {
  return lookup_rates_[std::bit_width(static_cast<unsigned>(std::min(matched, SuffixIndex::kCertain))) - 2];
}

AcceptanceRate& Drafter::History::margin_rate(float margin) {
  return margin_rates_[std::ranges::count_if(std::array{0.5F, 1.F, 2.F, 4.F},
                                             [&](float from) { return margin >= from; })];
}

bool Drafter::Forecast::add(double probability, double cost) {
  if (room <= 0 || probability <= rate() * cost) return false;
  *this = {tokens + probability, seconds + cost, room - 1};
  return true;
}

void Drafter::draft(std::span<Decoder> decoders, int most) {
  by_lookup_.clear();
  by_proposer_.clear();
  for (Decoder& decoder : decoders) {
    History& history = *decoder.history;
    history.draft_.assign(1, decoder.tokens.back());
    history.unchecked_.clear();
    history.proposal_rate_.fade();
    for (AcceptanceRate& acceptance : history.margin_rates_) acceptance.fade();

    const int matched = history.index_.match().length;
    const double lookup = matched > 0 ? history.lookup_rate(matched).probability() : 0;
    const bool ready =
        history.context_ && proposer_->loaded() && proposer_->backlog({history.context_.get(), decoder.tokens});
    (ready && history.proposal_rate_.probability() > lookup ? by_proposer_ : by_lookup_).push_back(&decoder);
  }
  const auto count = static_cast<int>(decoders.size());
  Forecast forecast{static_cast<double>(count), cost_.of(count), most};
  draft_by_lookup(forecast);
  if (proposer_ != nullptr) draft_by_proposer(forecast);
}

// Round-robin, so that the room is split evenly.
void Drafter::draft_by_lookup(Forecast& forecast) {
  for (int depth = 0; !by_lookup_.empty(); ++depth) {
    std::erase_if(by_lookup_, [&](Decoder* decoder) {
      History& history = *decoder->history;
      const SuffixIndex::Match match = history.index_.match();
      if (match.length == 0 || depth >= decoder->most) return true;
      decoder->probability *= history.lookup_rate(match.length + depth).probability();
      if (!forecast.add(decoder->probability, cost_.per_token())) return true;
      // A draft that reaches the sequence's end repeats from the match.
      const std::span<const Token> source = decoder->tokens.subspan(match.end);
      history.draft_.push_back(source[depth % source.size()]);
      return false;
    });
  }
}

// Each run proposes one token for every sequence. It is made if the usual token would pay for it. The token that comes
// is then drafted if one with its margin would.
void Drafter::draft_by_proposer(Forecast& forecast) {
  run_cost_ += (kPriorRunCost - run_cost_) / 256;
  for (int depth = 0; depth < proposer_->most_drafts(); ++depth) {
    const double run_seconds = run_cost_ * cost_.of(1);
    Forecast hoped = forecast;
    std::erase_if(by_proposer_, [&](const Decoder* decoder) {
      const double probability = decoder->probability * decoder->history->proposal_rate_.probability();
      const double seconds = cost_.per_token() + (depth == 0 ? catch_up_seconds(*decoder) : 0);
      return depth >= decoder->most || !hoped.add(probability, seconds);
    });
    hoped.seconds += run_seconds;
    if (by_proposer_.empty() || hoped.rate() <= forecast.rate()) return;

    forecast.seconds += run_seconds;
    const Proposer::Proposal* next = propose(depth == 0).data();
    std::erase_if(by_proposer_, [&](Decoder* decoder) {
      History& history = *decoder->history;
      const auto [token, margin] = history.unchecked_.emplace_back(*next++);
      decoder->probability *= history.margin_rate(margin).probability();
      if (!forecast.add(decoder->probability, cost_.per_token())) return true;
      history.draft_.push_back(token);
      return false;
    });
  }
}

// A step's part of the time that reading the backlog takes. A reply is expected to go on for as long as it has.
double Drafter::catch_up_seconds(const Decoder& decoder) const {
  constexpr int kShortReply = 16;
  const int backlog = proposer_->backlog({decoder.history->context_.get(), decoder.tokens}).value_or(0);
  const int steps = std::min(std::max(kShortReply, decoder.history->sampled_), decoder.most + 1);
  return run_cost_ * cost_.of(1) * backlog / kTokensARun / steps;
}

std::span<const Proposer::Proposal> Drafter::propose(bool first) {
  inputs_.clear();
  bool catches_up = false;
  for (const Decoder* decoder : by_proposer_) {
    inputs_.push_back({decoder->history->context_.get(), decoder->tokens});
    catches_up = catches_up || (first && proposer_->backlog(inputs_.back()) > kTokensARun);
  }
  const auto began = std::chrono::steady_clock::now();
  const std::span<const Proposer::Proposal> proposals = proposer_->propose(inputs_);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - began;
  if (cost_.measured() && !catches_up) run_cost_ += (std::min(1.0, time.count() / cost_.of(1)) - run_cost_) / 16;
  return proposals;
}

void Drafter::follow(History& history) {
  if (proposer_ == nullptr || history.context_) return;
  const auto free = std::ranges::find_if(contexts_, [](const auto& context) { return context.expired(); });
  if (free != contexts_.end()) *free = history.context_ = proposer_->make_context();
}

// Matches and proposals are scored whether or not they were drafted, so learning that they fail costs little.
void Drafter::observe(History& history, std::span<const Token> tokens, std::span<const float> hidden) const {
  if (const SuffixIndex::Match match = history.index_.match(); match.length > 0) {
    history.lookup_rate(match.length).record(tokens[match.end] == tokens.back());
  }
  history.index_.follow(tokens);
  ++history.sampled_;
  if (!history.context_) return;

  if (auto& unchecked = history.unchecked_; !unchecked.empty()) {
    const bool right = unchecked.front().token == tokens.back();
    history.proposal_rate_.record(right);
    history.margin_rate(unchecked.front().margin).record(right);
    unchecked.erase(unchecked.begin(), right ? unchecked.begin() + 1 : unchecked.end());
  }
  proposer_->note(*history.context_, hidden, tokens.back());
}

void Drafter::suspend() {
  if (proposer_ == nullptr || !proposer_->reloads()) return;
  for (const auto& context : contexts_) {
    if (const auto live = context.lock()) live->release();
  }
  proposer_->unload();
}

void Drafter::resume() {
  if (proposer_ != nullptr && proposer_->reloads()) proposer_->load();
}

void Drafter::rest() {
  if (proposer_ != nullptr) proposer_->rest();
}

}  // namespace hone
