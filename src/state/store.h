#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "state/block_pool.h"
#include "state/disk.h"
#include "state/prefix_tree.h"

namespace hone::state {

struct StoreOptions {
  std::unique_ptr<StateMemory> kv_pages;
  std::unique_ptr<StateMemory> snapshots;     // null if the model can resume at any token
  std::unique_ptr<StateMemory> window_pages;  // or null
  int window = 0;
  size_t budget = 0;  // bytes for all three
  Digest identity;    // of everything that stored state depends on
  std::optional<size_t> disk_limit;
};

// Whether a request for memory can be met.
enum class Room { ready, soon /* when the disk has caught up */, none };

// Holds the prefix tree's KV pages and snapshots in memory and on disk, and evicts them to stay within the budget.
class Store {
 public:
  // `wake` is called from another thread when `collect` has something to do.
  Store(StoreOptions options, std::function<void()> wake);

  PrefixTree& tree() { return tree_; }
  BlockPool& pool(Kind kind) {
    return kind == Kind::kv_page ? kv_pages_ : kind == Kind::window_page ? window_pages_ : snapshots_;
  }
  [[nodiscard]] int window() const { return window_; }
  // True for a model with recurrent state or a sliding window, whose sequences can resume only at snapshots.
  [[nodiscard]] bool needs_snapshots() const { return snapshots_.block_bytes() > 0; }
  [[nodiscard]] size_t used_bytes() const {
    return kv_pages_.taken_bytes() + snapshots_.taken_bytes() + window_pages_.taken_bytes();
  }
  [[nodiscard]] DiskUse disk_use() const { return disk_ ? disk_->use() : DiskUse{}; }

  // Evicts until `bytes` more fit, or evicts nothing if they never would. With `may_wait`, victims are written to disk
  // first. Pinned pages and the `spared` node's snapshot stay.
  Room make_room(size_t bytes, bool may_wait, const Node* spared = nullptr);
  // A block, for which there must be room. Throws if a device has less memory than the budget says.
  std::byte* take(Kind kind);
  // For when `take` has thrown: evicts an eighth without writing it, and releases the free blocks. False if nothing
  // went.
  bool evict_now();
  void read(std::shared_ptr<ReadRequest> reading) { disk_->read(std::move(reading)); }

  // Removes an entry from memory and disk, unless it is being read or written. Prunes the node.
  void forget(Node& node, Kind kind);
  // Removes the nodes with this tag, and their files. A node that is pinned or has children stays in memory, and takes
  // its first child's tag.
  void forget(const Digest& tag);
  // Drops an entry's file, which was missing or damaged. Prunes the node.
  void lose(const EntryId& id);
  // Erases a node that no prompt can resume from, and then likewise its ancestors. Settles the window pages behind it.
  void prune(Node& node);
  // Drops a window page that no sequence or snapshot needs, and sends it to disk if its snapshots are all there.
  void settle_window(Node& node);
  [[nodiscard]] bool has_stray_window(const Node& node) const;

  // Applies the disk thread's finished writes and removals. Cheap.
  void collect();
  // Waits for the disk thread to finish its queue, then collects.
  void await_disk();
  // Moves all but the latest few snapshots to disk, except for tips.
  void spill_snapshots();
  // Moves to disk what has not been used since `time`.
  void spill_unused(Clock::time_point time);
  // Evicts what no longer fits. It cannot pass the first budget.
  void set_budget(size_t bytes) {
    budget_ = bytes;
    if (used_bytes() > bytes) shed(used_bytes() - bytes);
  }
  // Gives about `bytes` back to the system.
  void shed(size_t bytes);
  // Returns free blocks' memory to the system. Unless `all`, a few stay for the next request.
  void trim(bool all);
  void flush();
  void clear();

 private:
  struct Victim {
    EntryId id;
    double staleness = 0;
    int end = 0;
    Clock::time_point used;
  };

  void restore(const std::vector<EntryHeader>& headers);
  std::vector<Victim> victims(const Node* spared = nullptr);
  void evict(const EntryId& id, bool save);
  void evict_down_to(size_t bytes, bool save, const std::vector<Victim>& victims);
  void write(Node& node, Kind kind);
  void finish_write(const EntryId& id, bool written);
  void free(Node& node, Kind kind);
  void unlink(Node& node, Kind kind);
  [[nodiscard]] bool can_save() const { return disk_ && Clock::now() >= disk_refuses_until_; }

  size_t budget_;
  BlockPool kv_pages_;
  BlockPool snapshots_;
  BlockPool window_pages_;
  int window_;
  PrefixTree tree_;
  size_t writing_bytes_ = 0;
  Clock::time_point disk_refuses_until_;
  std::unique_ptr<Disk> disk_;  // or null. Last, since it works on the pools' memory
};

}  // namespace hone::state
