#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "device/gpu.h"
#include "place/choice.h"

namespace hone::place {

constexpr std::array kApis{gpu::Api::cuda, gpu::Api::metal, gpu::Api::vulkan};  // best first

// Gives every device of one API, or throws.
using Opener = std::function<std::vector<std::shared_ptr<gpu::Device>>(gpu::Api, const gpu::Features& allowed)>;
std::vector<std::shared_ptr<gpu::Device>> open_api(gpu::Api api, const gpu::Features& allowed = {});

// A GPU under one API.
struct Card {
  std::string label;  // such as "cuda:0"
  std::shared_ptr<gpu::Device> device;
  size_t cap = SIZE_MAX;  // bytes
  bool required = false;  // it was named by its number

  [[nodiscard]] const gpu::Properties& properties() const { return device->properties(); }
  // For people.
  [[nodiscard]] std::string name() const { return label + " (" + properties().name + ")"; }
  // Unlike the label, it stays the same when another card goes.
  [[nodiscard]] std::string key() const { return std::string(word_for(properties().api)) + ' ' + properties().uuid; }
};

std::vector<Card> cards_of(gpu::Api api, const Opener& open = open_api);

// Those that a choice allows, the better APIs first. Throws if one that it names cannot be opened; under "auto" it
// warns. A card that two APIs drive is here twice.
std::vector<Card> allowed_cards(const DeviceChoice& choice, const Opener& open = open_api);

// Each card under the first of its APIs.
std::vector<Card> without_twins(const std::vector<Card>& cards);

}  // namespace hone::place
