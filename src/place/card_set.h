#pragma once

#include <exception>
#include <map>
#include <string>
#include <vector>

#include "place/cards.h"
#include "place/fallback.h"

namespace hone::place {

// Something that went wrong on one card.
struct CardFault : Error {
  // While the cause is being handled.
  CardFault(const Card& card, const Error& cause);

  std::string label;
  std::exception_ptr cause = std::current_exception();
};

template <class Action>
auto on_card(const Card& card, const Action& action) try {
  return action();
} catch (const Error& error) {
  throw CardFault(card, error);
}

// How often each card has been lost under a loaded model, by Card::key. It lists all that were there at first.
using Losses = std::map<std::string, int>;
constexpr int kLossesToDropFeatures = 2;
constexpr int kLossesToLeave = 3;

// The cards that a model may still be laid on, each opened with the features that have not failed it.
class CardSet {
 public:
  // `losses` is null for a model's first load. Only then is it an error if the devices that were named cannot be used.
  CardSet(const DeviceChoice& choice, Opener open, Digest model, const Losses* losses);

  [[nodiscard]] const std::vector<Card>& all() const { return cards_; }
  // Whether the CPU may take the whole model.
  [[nodiscard]] bool optional() const { return optional_; }

  // Opens the card anew with other features, if that could help, or else leaves it out. Nothing else may hold it.
  void handle(const CardFault& fault);
  // The card has loaded its part of the model.
  void confirm(const Card& card) const;

 private:
  bool admit(Card& card, Digest model, int losses, bool named);
  bool reopen(Card& card);

  Opener open_;
  bool optional_;
  bool first_load_;
  std::vector<Card> cards_;
  std::map<std::string, Fallback> fallbacks_;  // by label
};

}  // namespace hone::place
