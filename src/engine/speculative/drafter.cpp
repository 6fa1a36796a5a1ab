#include "engine/speculative/drafter.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <utility>

namespace hone {

AcceptanceRate& Drafter::History::lookup_rate(int matched) {
  return lookup_rates_[std::bit_width(static_cast<unsigned>(std::min(matched, SuffixIndex::kCertain))) - 2];
}

bool Drafter::Forecast::add(double probability, double cost) {
  if (room <= 0 || probability <= rate() * cost) return false;
  *this = {tokens + probability, seconds + cost, room - 1};
  return true;
}

void Drafter::draft(std::span<Decoder> decoders, int most) {
  by_lookup_.clear();
  by_mtp_.clear();
  for (Decoder& decoder : decoders) {
    History& history = *decoder.history;
    history.draft_.assign(1, decoder.tokens.back());
    history.unchecked_ = 0;
    for (AcceptanceRate& acceptance : history.mtp_rates_) acceptance.fade();

    const int matched = history.index_.match().length;
    const double lookup = matched > 0 ? history.lookup_rate(matched).probability() : 0;
    const double mtp = history.context_.ready() ? history.mtp_rates_[0].probability() : 0;
    (mtp > lookup ? by_mtp_ : by_lookup_).push_back(&decoder);
  }
  const auto count = static_cast<int>(decoders.size());
  Forecast forecast{static_cast<double>(count), cost_.of(count), most};
  draft_by_lookup(forecast);
  draft_by_mtp(forecast);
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

// Each run of the MTP layer drafts one token for every sequence.
void Drafter::draft_by_mtp(Forecast& forecast) {
  mtp_cost_ += (kPriorMtpCost - mtp_cost_) / 256;
  for (size_t depth = 0; depth < std::tuple_size_v<decltype(History::mtp_rates_)>; ++depth) {
    Forecast with_mtp = forecast;
    std::erase_if(by_mtp_, [&](Decoder* decoder) {
      decoder->probability *= decoder->history->mtp_rates_[depth].probability();
      return std::cmp_greater_equal(depth, decoder->most) || !with_mtp.add(decoder->probability, cost_.per_token());
    });
    with_mtp.seconds += mtp_cost_ * cost_.of(1);
    if (by_mtp_.empty() || with_mtp.rate() <= forecast.rate()) return;
    forecast = with_mtp;

    contexts_.clear();
    for (Decoder* decoder : by_mtp_) contexts_.push_back(&decoder->history->context_);
    const auto began = std::chrono::steady_clock::now();
    const std::span<const Token> drafts = mtp_->predict(contexts_);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - began;
    if (cost_.measured()) mtp_cost_ += (std::min(1.0, time.count() / cost_.of(1)) - mtp_cost_) / 16;
    for (size_t i = 0; i < drafts.size(); ++i) {
      by_mtp_[i]->history->draft_.push_back(drafts[i]);
      by_mtp_[i]->history->unchecked_ = 1;
    }
  }
}

void Drafter::observe(History& history, std::span<const Token> tokens, std::span<const float> hidden) {
  // A match is scored whether or not it was drafted, so learning that lookups fail costs nothing.
  if (const SuffixIndex::Match match = history.index_.match(); match.length > 0) {
    history.lookup_rate(match.length).record(tokens[match.end] == tokens.back());
  }
  history.index_.follow(tokens);

  if (size_t& next = history.unchecked_; next > 0) {
    const bool accepted = history.draft_[next] == tokens.back();
    history.mtp_rates_[next - 1].record(accepted);
    next = accepted && next + 1 < history.draft_.size() ? next + 1 : 0;
  }
  if (mtp_ != nullptr && !hidden.empty()) mtp_->note(history.context_, hidden, tokens.back());
}

void Drafter::rest() {
  if (mtp_ != nullptr) mtp_->rest();
}

}  // namespace hone
