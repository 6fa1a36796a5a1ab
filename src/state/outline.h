#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "hone/status.h"
#include "state/store.h"

namespace hone::state {

// Summarises the prefix tree for display: consecutive pages with no fork become one prefix. `running` has the tokens
// that each session has computed. Gives at most `most` prefixes, the most recently used.
std::vector<Prefix> outline(Store& store, const std::map<uint64_t, std::span<const Token>>& running, size_t most);

}  // namespace hone::state
