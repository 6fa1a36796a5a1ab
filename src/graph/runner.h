#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "graph/state_layout.h"
#include "graph/state_memory.h"
#include "hone/error.h"
#include "hone/request.h"

namespace hone {

// Where a token is, for RoPE and position embeddings. Text has its position on every axis; an image has rows and
// columns.
using Coordinates = std::array<int, 3>;

// The next tokens of one sequence.
struct Chunk {
  std::span<const Token> tokens;
  int position = 0;                   // of the first token
  std::span<std::byte* const> pages;  // covering positions [0, position + tokens.size())
  std::byte* recurrent = nullptr;
  int outputs = 0;              // how many of the last tokens need logits
  const float* rows = nullptr;  // [token][width], for a graph with an op::Input
  // How many of the last tokens are drafts; fewer than all. They are computed like the others, and written to the
  // KV cache, but `recurrent` is left as it is after the last token before them, until Runner::accept.
  int drafted = 0;
  std::span<std::byte* const> windows;       // like `pages`, but those before the first token's window may be null
  std::span<const Coordinates> coordinates;  // [token], where they are not the positions in the KV cache
  std::span<const float* const> image_rows;  // [token] or empty: what a vision tower gave for it, or null for text
  bool is_image = false;  // it runs to the end of one image, and has nothing else: see op::Attention::Mask

  [[nodiscard]] std::span<std::byte* const> paged(StateKind kind) const {
    return kind == StateKind::window ? windows : pages;
  }
};

struct RunnerLimits {
  int vocabulary = 0;
  int step_tokens = 0;   // in all the chunks of one step
  int step_outputs = 0;  // likewise
  size_t weight_bytes = 0;
  size_t scratch_bytes = 0;          // the most that steps take
  std::optional<size_t> state_room;  // bytes that the devices have for state; unset if it lies in main memory
  int step_drafts = 0;               // the most drafted tokens in a step. 0: not supported
  int fewest_prompt_tokens = 0;      // a step of prompts with fewer would take about as long
  size_t most_state_room = 0;        // what `reload` could raise `state_room` to, if that is more
  double host_state_fraction = 1;    // of the state: what lies in main memory
};

struct ExpertTraffic {
  // Bytes of routed experts, where they are streamed from the disk.
  uint64_t used = 0;
  uint64_t missed = 0;  // of those, not in memory
  uint64_t read = 0;    // more, by prefetches that were not used
  // Where a GPU caches them.
  uint64_t chosen = 0;     // experts, once for each token
  uint64_t on_device = 0;  // of those, that were there
  uint64_t uploaded = 0;   // bytes

  ExpertTraffic operator+(const ExpertTraffic& o) const {
    return {used + o.used,     missed + o.missed,       read + o.read,
            chosen + o.chosen, on_device + o.on_device, uploaded + o.uploaded};
  }
};

// A model, ready to compute. A token's logits depend on its sequence's tokens alone, bit for bit.
class Runner {
 public:
  virtual ~Runner() = default;

  [[nodiscard]] const StateLayout& state_layout() const { return layout_; }
  [[nodiscard]] const RunnerLimits& limits() const { return limits_; }

  // The only memory that chunks may name. It must not outlive the runner. `extra_bytes` is a multiple of 64.
  [[nodiscard]] virtual std::unique_ptr<StateMemory> reserve_state(StateKind kind, size_t blocks, size_t extra_bytes) {
    return std::make_unique<StateMemory>(StateMemory::Shape{state_layout().bytes(kind), extra_bytes, blocks});
  }

  // Runs one step over chunks of different sequences. Returns each output's logits, in order; the caller
  // may change them, and they last until the next call.
  virtual std::span<const std::span<float>> run(std::span<const Chunk> chunks) = 0;

  // Follows a run that had drafted tokens, while its chunks' state is still there. Advances each chunk's recurrent
  // state over the first counts[chunk] of its drafted tokens, to the very bits that running them would have left.
  // So a run keeps the drafted rows of what each Conv1d and DeltaRule reads, and this replays them with no outputs.
  // Pages need nothing. It may return before the work is done, if whatever next touches that state waits for it.
  virtual void accept(std::span<const int> /*counts*/) {}

  // The row from which the last run projected an output's logits. Empty unless the graph keeps it and the runner can
  // give it; an MTP layer is then not used.
  [[nodiscard]] virtual std::span<const float> hidden(int /*output*/) const { return {}; }

  [[nodiscard]] virtual ExpertTraffic expert_traffic() const { return {}; }

  // Of an output's logits, as in graph/maxima.h. Empty unless the runner finds them faster than its caller would.
  // The caller may change them too.
  [[nodiscard]] virtual std::span<float> maxima(int /*output*/) { return {}; }

  // Gives scratch memory back to the system, until a step needs it again.
  virtual void rest() {}

  // Loads the model again: after a device was lost or, given `tokens`, with room for that many. None of its StateMemory
  // may exist. The limits and the state layout may change. If it throws, so do steps, until it succeeds.
  virtual void reload(int /*tokens*/) { throw Error("the model cannot be loaded again"); }

 protected:
  StateLayout layout_;
  RunnerLimits limits_;
};

}  // namespace hone
