#include "place/cards.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "base/fail.h"
#include "base/log.h"
#include "device/errors.h"

namespace hone::place {
namespace {

bool is_hardware(const Card& card) { return !card.properties().software; }

bool twins(const Card& a, const Card& b) {
  const gpu::Properties& one = a.properties();
  const gpu::Properties& other = b.properties();
  // Metal has no UUID to share with MoltenVK, but gives it the name.
  const bool on_mac = one.api == gpu::Api::metal || other.api == gpu::Api::metal;
  return one.api != other.api && (one.uuid == other.uuid || (on_mac && one.name == other.name));
}

std::vector<Card> all_hardware(const Opener& open) {
  std::vector<Card> cards;
  for (const gpu::Api api : kApis) {
    try {
      std::ranges::copy_if(cards_of(api, open), std::back_inserter(cards), is_hardware);
    } catch (const gpu::Absent&) {
      continue;
    } catch (const Error& error) {
      logger().warn("{} will not be used: {}", word_for(api), error.what());
    }
  }
  return cards;
}

std::vector<Card> open_named(gpu::Api api, const Opener& open) try {
  std::vector<Card> cards = cards_of(api, open);
  if (cards.empty()) fail("it finds no device");
  return cards;
} catch (const Error& error) {
  fail("--device {} cannot be used: {}", word_for(api), error.what());
}

// An API's name alone means a software device only where there is no other.
std::vector<Card> select(std::vector<Card> cards, const DeviceChoice::Gpu& wanted) {
  if (wanted.index) {
    if (*wanted.index >= std::ssize(cards)) {
      fail("there is no {}:{}; `hone hardware` lists the devices", word_for(wanted.api), *wanted.index);
    }
    cards = {cards[*wanted.index]};
  } else if (std::ranges::any_of(cards, is_hardware)) {
    std::erase_if(cards, std::not_fn(is_hardware));
  }
  for (Card& card : cards) {
    card.required = wanted.index.has_value();
    card.cap = wanted.bytes.value_or(card.cap);
  }
  return cards;
}

}  // namespace

std::vector<std::shared_ptr<gpu::Device>> open_api(gpu::Api api, const gpu::Features& allowed) {
  if (api == gpu::Api::cuda) return gpu::open_cuda_devices(allowed);
  if (api == gpu::Api::vulkan) return gpu::open_vulkan_devices(allowed);
  return gpu::open_metal_devices(allowed);
}

std::vector<Card> cards_of(gpu::Api api, const Opener& open) {
  std::vector<Card> cards;
  for (auto& device : open(api, {}))
    cards.push_back({fmt::format("{}:{}", word_for(api), cards.size()), std::move(device)});
  return cards;
}

std::vector<Card> allowed_cards(const DeviceChoice& choice, const Opener& open) {
  if (choice.automatic) return all_hardware(open);
  std::map<gpu::Api, std::vector<Card>> opened;
  std::vector<Card> cards;
  for (const DeviceChoice::Gpu& wanted : choice.gpus) {
    if (!opened.contains(wanted.api)) opened[wanted.api] = open_named(wanted.api, open);
    for (Card& card : select(opened[wanted.api], wanted)) {
      for (const Card& earlier : cards) {
        if (earlier.label == card.label || (twins(earlier, card) && card.required)) {
          fail("--device names one card twice, as {} and as {}; leave one out", earlier.label, card.label);
        }
      }
      cards.push_back(std::move(card));
    }
  }
  return cards;
}

std::vector<Card> without_twins(const std::vector<Card>& cards) {
  std::vector<Card> distinct;
  for (const Card& card : cards) {
    if (std::ranges::none_of(distinct, [&](const Card& kept) { return twins(kept, card); })) distinct.push_back(card);
  }
  return distinct;
}

}  // namespace hone::place
