#pragma once

#include <array>
#include <compare>
#include <span>
#include <vector>

#include "backend/gpu/kernels/records.h"
#include "graph/runner.h"
#include "graph/step_inputs.h"

namespace hone::gpu {

using SplitPolicies = std::array<SplitPolicy, 2>;  // of attention without a window, and with one

// Attention for some consecutive tokens: a launch for their splits, then one that merges those. A long step takes
// several passes, each short enough for a submission and cut into enough splits to fill the device.
struct Pass {
  int first_token = 0;
  int tokens = 0;
  int first_split = 0;
  int splits = 0;
  double load = 0;

  auto operator<=>(const Pass&) const = default;
};

// All that a step's launches depend on.
struct StepShape {
  Counts counts{};
  std::array<std::vector<Pass>, 2> passes;  // like SplitPolicies

  auto operator<=>(const StepShape&) const = default;
};

// A step's records. Counts that change as a sequence grows are rounded up, so that one recording serves many steps.
class Tables {
 public:
  void fill(std::span<const Chunk> chunks, const StepInputs& inputs, const SplitPolicies& policies,
            std::span<const Address> experts);
  // Replaces the last step's sequences by their accepted drafts, whose saved rows then update the recurrent state.
  void fill_replay(std::span<const int> accepted);

  [[nodiscard]] const Counts& counts() const { return shape_.counts; }
  [[nodiscard]] const StepShape& shape() const { return shape_; }
  [[nodiscard]] std::span<const std::byte> bytes(Count table) const;

 private:
  struct Attention {
    std::vector<TokenRecord> tokens;
    std::vector<SplitRecord> splits;
  };

  void list_runs(std::span<const Chunk> chunks, const SplitPolicy& policy, Attention& attention);
  static std::vector<Pass> plan_passes(const SplitPolicy& policy, Attention& attention);
  static Pass add_pass(std::span<const SplitRecord> runs, const SplitPolicy& policy, int passes, Attention& attention);

  StepShape shape_;
  std::array<Attention, 2> attention_;
  std::vector<SequenceRecord> sequences_;
  std::vector<Address> pages_;
  std::vector<Address> experts_;
  std::vector<int32_t> outputs_;
  std::vector<int32_t> drafts_;
};

}  // namespace hone::gpu
