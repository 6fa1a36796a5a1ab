#pragma once

#include <span>
#include <string_view>

#include "backend/gpu/counts.h"

namespace hone::place {

// A GPU as its maker describes it, in a machine that is typical for it.
struct KnownCard {
  gpu::Properties properties;
  gpu::Rates rates;
  size_t host_bytes = 0;  // of main memory that is available
};

std::span<const KnownCard> known_cards();
// Letter case, spaces and hyphens do not matter. Throws with the list if there is no such card.
const KnownCard& known_card(std::string_view name);

}  // namespace hone::place
