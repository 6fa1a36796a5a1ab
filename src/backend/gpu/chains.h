#pragma once

#include <functional>
#include <span>

#include "backend/gpu/modules.h"
#include "backend/gpu/plan.h"
#include "backend/gpu/submissions.h"

namespace hone::gpu {

// Consecutive stages for one token that share a launch: see source/chain.h.
struct Chain {
  static constexpr int kMostLinks = 15;
  static constexpr size_t kCounterBytes = size_t{128} * (1 + kMostLinks);

  std::span<const Stage> stages;
  Code code;
  std::shared_ptr<Binary> binary;

  // Whether these are its stages' work, and short enough for one submission.
  [[nodiscard]] bool runs(std::span<const std::pair<const Stage*, Work>> works) const;
  // The counters must be zero, and not those of the launch before it.
  void add_to(Submissions& submissions, std::span<const std::pair<const Stage*, Work>> works, Address counters) const;
};

int default_links(const Properties& device);

// Of at most `links` each, or as many as are the default if that is 0. `code_of` is null for the host's stages, and
// what it gives must outlive the chains.
std::vector<Chain> find_chains(std::span<const Stage> stages, int links, const Properties& device,
                               const std::function<const Code*(const Stage&)>& code_of);

}  // namespace hone::gpu
