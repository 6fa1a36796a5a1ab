#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "state/store.h"

namespace hone::state {

// A running sequence's KV cache (its block table) and recurrent state. Its first KV pages belong to the prefix tree,
// and are shared and read-only. The rest are its own.
class Lease {
 public:
  std::vector<std::byte*> kv_pages;
  std::vector<std::byte*> window_pages;  // of sliding-window layers; indexed like `kv_pages`
  std::byte* recurrent = nullptr;
  int position = 0;  // tokens computed

  [[nodiscard]] bool loading() const { return read_ != nullptr; }

 private:
  friend class PrefixCache;

  std::vector<std::byte*>& blocks(Kind kind) { return kind == Kind::kv_page ? kv_pages : window_pages; }
  [[nodiscard]] bool owns(Kind kind, size_t index) const;  // rather than shares

  int prompt_end_ = 0;
  Digest tag_;
  size_t first_window_ = 0;  // earlier `window_pages` are null; `path_` pins the later ones
  std::vector<Node*> path_;  // pinned: one for each of the first pages
  std::optional<Digest> turn_;
  std::shared_ptr<ReadRequest> read_;
};

// The prefix cache: lends cached KV pages and recurrent state to sequences, and takes in what they compute. For one
// thread.
class PrefixCache {
 public:
  struct Options {
    size_t budget = 0;  // bytes
    Digest model;
    std::optional<size_t> disk_limit;
  };
  struct Hit {
    int position = 0;         // tokens cached. If that is all of them, `logits` has their output
    std::optional<int> fork;  // where the tokens diverge from a cached prompt
    int matched = 0;          // tokens that the tree holds, whether or not they can be resumed from
    bool rewritten = false;   // they diverge there from a cached reply
  };
  enum class Load { pending, done, failed };

  PrefixCache(Runner& runner, const Options& options, std::function<void()> wake);

  // The longest sequence that fits a budget of this many bytes.
  [[nodiscard]] int capacity(size_t budget);
  [[nodiscard]] Hit look_up(std::span<const Token> tokens);

  // Fills an empty lease with the longest cached prefix of `tokens`, and with fresh KV pages for the rest. The tokens
  // before `prompt_end` are those that a later prompt may repeat. Nodes that the lease adds to the tree get the tag.
  // If the lease is then `loading` from disk, `poll` it. A failed load empties it, and the next attempt avoids the bad
  // entries. If the device has no memory even after eviction, this and `grow` throw, and leave the lease unchanged.
  Room open(Lease& lease, std::span<const Token> tokens, int prompt_end, const Digest& tag);
  Load poll(Lease& lease);
  // Makes sure that there is a page of each kind for the next position.
  Room grow(Lease& lease, bool may_wait);
  // Likewise for up to this many positions, without waiting or failing. Returns how many have their pages.
  int cover(Lease& lease, int positions);
  // Adds the pages that have filled up to the tree, and releases those that the sliding window has passed.
  void commit(Lease& lease, std::span<const Token> tokens);
  // Caches copies of the lease's partial page and recurrent state, and `logits` if given. Skipped if they do not fit.
  void save_checkpoint(Lease& lease, std::span<const Token> tokens, Purpose purpose, std::span<const float> logits);
  // Empties the lease, and hands its state over to the tree without a copy.
  void close(Lease& lease, std::span<const Token> tokens);
  // Empties the lease. Only what has been committed stays in the tree.
  void abandon(Lease& lease);
  // Forgets the entries with this tag. Those that one of `leases` still reads take that lease's tag.
  void forget(const Digest& tag, std::span<const Lease* const> leases);
  [[nodiscard]] std::span<float> logits(std::byte* slot);

  // Throws unless every block and pin belongs to exactly one of the tree and these leases.
  void audit(std::span<const Lease* const> leases);
  Store& store() { return store_; }

 private:
  struct Source {
    std::vector<Node*> pages;  // covering the positions before `position`
    Node* snapshot = nullptr;
    int position = 0;
  };

  Source find(Match match, size_t tokens);
  Room try_open(Lease& lease, std::span<const Token> tokens, int prompt_end);
  void fill(Lease& lease, const Source& source, size_t pages, bool take_over);
  Room extend(Lease& lease, int positions, bool may_wait);
  [[nodiscard]] size_t first_window(int position) const;
  [[nodiscard]] bool has_window(const Node& snapshot) const;
  void fetch(Node& node, Kind kind, std::byte* to, ReadRequest& reading);
  std::byte* try_copy(Kind kind, std::byte* from);
  Node& node_at(const Lease& lease, std::span<const Token> tokens, int end);
  void adopt(Node& node, Kind kind, std::byte*& page);
  void adopt_pages(Lease& lease, size_t index);
  void attach_snapshot(Node& node, std::byte* slot, SnapshotInfo info, std::span<const Token> tokens);
  void thin_snapshots(const std::vector<Node*>& snapshots);
  // Those from `first_window` on have their window pages pinned too.
  void unpin(std::span<Node* const> nodes, size_t first_window);

  size_t vocabulary_;
  Store store_;
  std::vector<Kind> paged_{Kind::kv_page};  // with Kind::window_page, if the model has one
  std::weak_ptr<ReadRequest> page_read_;
};

}  // namespace hone::state
