#include "place/card_set.h"

#include <algorithm>
#include <utility>

#include "backend/gpu/load.h"
#include "base/fail.h"
#include "base/log.h"
#include "device/errors.h"

namespace hone::place {

CardFault::CardFault(const Card& card, const Error& cause)
    : Error(fmt::format("{} cannot be used: {}", card.name(), cause.what())), label(card.label) {}

CardSet::CardSet(const DeviceChoice& choice, Opener open, Digest model, const Losses* losses)
    : open_(std::move(open)), optional_(choice.automatic || losses != nullptr), first_load_(losses == nullptr) {
  std::vector<Card> allowed;
  try {
    allowed = allowed_cards(choice, open_);
  } catch (const Error& error) {
    if (first_load_) throw;
    logger().warn("{}", error.what());
  }
  for (Card& card : allowed) {
    const bool known = !first_load_ && losses->contains(card.key());
    if (!first_load_ && !known && !choice.automatic) continue;  // it has taken the number of one that has gone
    if (admit(card, model, known ? losses->at(card.key()) : 0, !choice.automatic)) cards_.push_back(std::move(card));
  }
}

// Applies what is known of a card. False if it is left out.
bool CardSet::admit(Card& card, Digest model, int losses, bool named) {
  Fallback& fallback = fallbacks_.try_emplace(card.label, card.properties(), model).first->second;
  if (fallback.exhausted() && named) fallback.start_over();
  if (fallback.exhausted()) {
    logger().warn("{} is left out, since it has failed with this model before: {}; --device {} tries it again",
                  card.name(), fallback.cause(), card.label);
    return false;
  }
  if (losses >= kLossesToLeave) {
    logger().warn("{} is left out, since it has been lost {} times", card.name(), losses);
    return false;
  }
  if (losses >= kLossesToDropFeatures) fallback.drop_all("it has been lost twice");
  return fallback.without().empty() || reopen(card);
}

// A driver may give a working device only once the lost one is closed.
bool CardSet::reopen(Card& card) {
  const std::string name = card.name();
  const gpu::Properties was = card.properties();
  card.device.reset();
  try {
    for (auto& device : open_(was.api, fallbacks_.at(card.label).features())) {
      if (!card.device && device->properties().uuid == was.uuid) card.device = std::move(device);
    }
    if (!card.device) fail("its driver no longer finds it");
  } catch (const Error& error) {
    logger().warn("{} cannot be opened again: {}", name, error.what());
  }
  return card.device != nullptr;
}

void CardSet::handle(const CardFault& fault) {
  const auto card = std::ranges::find(cards_, fault.label, &Card::label);
  Fallback& fallback = fallbacks_.at(fault.label);
  std::string message = fault.what();
  const auto retry = [&](const Error& cause) {
    logger().debug("{}", fault.what());
    fallback.fail(cause);
    message = fmt::format("{} cannot be used: {}", card->name(), fallback.cause());
    if (fallback.exhausted()) fallback.remember();
    return !fallback.exhausted() && reopen(*card);
  };
  try {
    std::rethrow_exception(fault.cause);
  } catch (const gpu::KernelFault& cause) {
    if (retry(cause)) return;
  } catch (const gpu::Lost& cause) {
    if (retry(cause)) return;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): such as a lack of memory, which no feature causes
  }
  const bool required = card->required;
  cards_.erase(card);
  if (first_load_ && (required || (cards_.empty() && !optional_))) throw Error(message);
  logger().warn("{}", message);
}

void CardSet::confirm(const Card& card) const {
  const Fallback& fallback = fallbacks_.at(card.label);
  fallback.remember();
  if (fallback.without().empty()) return;
  logger().warn("{} is used without {}, since {}", card.name(), fallback.without(), fallback.cause());
}

}  // namespace hone::place
