#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace hone::state {

// A snapshot cuts a prefill chunk short and costs a copy. It is taken, or written to disk, only if it saves this many.
constexpr int kMinSavedTokens = 64;
// Tokens between snapshots in the system text, and the least between those of older turns.
constexpr int kSnapshotSpacing = 2048;

// Why a snapshot is kept, which decides when it may go.
enum class Purpose : int32_t {
  shared,  // many conversations start here: in the system text, or where two prompts fork
  turn,    // the next turn resumes here if the reply comes back changed; later turns supersede it
  tip,     // where a sequence stopped; whoever continues from it takes it over
};

struct PromptShape {
  int tokens = 0;
  int preamble = 0;
  std::span<const int> message_starts;
};

// The positions ahead of a sequence at which its recurrent state and sliding window are saved as a snapshot. Neither
// can be rewound, so a later prompt can resume only there. llama.cpp calls these context checkpoints.
class Checkpoints {
 public:
  struct Checkpoint {
    int position = 0;
    Purpose purpose = Purpose::turn;
  };

  Checkpoints() = default;
  // `fork` is where the prompt diverges from a cached one. Without `snapshots`, the only checkpoint is the prompt's
  // end.
  Checkpoints(const PromptShape& prompt, int resumed_at, std::optional<int> fork, bool snapshots);

  // Adds a checkpoint for other prompts to resume from. Returns `position`, or an existing checkpoint just before it.
  int add_shared(int position);
  [[nodiscard]] std::optional<Checkpoint> next() const;
  Purpose pass();  // removes the next checkpoint

 private:
  void add(int position, Purpose purpose);
  [[nodiscard]] int last_up_to(int position) const;

  int behind_ = 0;  // the latest position passed
  std::vector<Checkpoint> checkpoints_;
};

}  // namespace hone::state
