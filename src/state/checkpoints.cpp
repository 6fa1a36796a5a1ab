#include "state/checkpoints.h"

#include <algorithm>

namespace hone::state {
namespace {

// An edit of the last message is rare, so its start gets a checkpoint only if the one before lies this far back.
constexpr int kMinTokensForEdit = 512;

}  // namespace

Checkpoints::Checkpoints(const PromptShape& prompt, int resumed_at, std::optional<int> fork, bool snapshots)
    : behind_(resumed_at) {
  if (!snapshots) {
    add(prompt.tokens, Purpose::turn);
    return;
  }
  for (int position = kSnapshotSpacing; position < prompt.preamble; position += kSnapshotSpacing) {
    add(position, Purpose::shared);
  }
  if (prompt.preamble >= kMinSavedTokens) add(prompt.preamble, Purpose::shared);

  // Templates often write a reply's header differently once it is history, so a turn's snapshot comes before it.
  const auto starts = prompt.message_starts;
  const int header = starts.empty() ? prompt.tokens : starts.back();
  add(header, Purpose::turn);
  if (prompt.tokens - header >= kMinSavedTokens) add(prompt.tokens, Purpose::turn);
  if (fork) add_shared(*fork);
  if (starts.size() >= 2) {
    const int last_message = starts[starts.size() - 2];
    if (last_message - last_up_to(last_message) >= kMinTokensForEdit) add(last_message, Purpose::turn);
  }
}

int Checkpoints::add_shared(int position) {
  const int before = last_up_to(position);
  if (position - before < kMinSavedTokens) return before;
  add(position, Purpose::shared);
  return position;
}

std::optional<Checkpoints::Checkpoint> Checkpoints::next() const {
  if (checkpoints_.empty()) return std::nullopt;
  return checkpoints_.front();
}

Purpose Checkpoints::pass() {
  const Checkpoint checkpoint = checkpoints_.front();
  checkpoints_.erase(checkpoints_.begin());
  behind_ = checkpoint.position;
  return checkpoint.purpose;
}

void Checkpoints::add(int position, Purpose purpose) {
  if (position <= last_up_to(position)) return;
  checkpoints_.insert(std::ranges::upper_bound(checkpoints_, position, {}, &Checkpoint::position), {position, purpose});
}

int Checkpoints::last_up_to(int position) const {
  const auto after = std::ranges::upper_bound(checkpoints_, position, {}, &Checkpoint::position);
  return after == checkpoints_.begin() ? behind_ : std::prev(after)->position;
}

}  // namespace hone::state
