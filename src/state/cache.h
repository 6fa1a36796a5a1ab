#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "state/store.h"

namespace hone::state {

// A running sequence's hold on state. Its first pages are the tree's, shared and read-only; the rest are its own.
class Lease {
 public:
  std::vector<std::byte*> pages;
  std::vector<std::byte*> windows;  // like the pages, from the window's start to as far ahead as they are needed
  std::byte* recurrent = nullptr;
  int position = 0;  // tokens computed

  [[nodiscard]] bool loading() const { return reading_ != nullptr; }

 private:
  friend class Cache;

  std::vector<std::byte*>& blocks(Kind kind) { return kind == Kind::page ? pages : windows; }
  [[nodiscard]] bool owns(Kind kind, size_t index) const;  // rather than shares

  int asked_ = 0;
  Digest tag_;
  size_t first_window_ = 0;  // those of `windows` before it are null. From it on, `path_` pins them too
  std::vector<Node*> path_;  // pinned: one for each of the first pages
  std::optional<Digest> turn_;
  std::shared_ptr<Reading> reading_;
};

// Lends the store's state to sequences, and takes in what they compute. For one thread.
class Cache {
 public:
  struct Options {
    size_t budget = 0;  // bytes
    Digest model;
    std::optional<size_t> disk_limit;
  };
  struct Hit {
    int position = 0;         // if that is the end of the tokens, `logits` has the next one's
    std::optional<int> fork;  // where the tokens leave a cached prompt
  };
  enum class Load { pending, done, failed };

  Cache(Runner& runner, const Options& options, std::function<void()> wake);

  // The longest sequence that fits a budget of this many bytes.
  [[nodiscard]] int capacity(size_t budget);
  [[nodiscard]] Hit look_up(std::span<const Token> tokens);

  // Fills an empty lease with the deepest state from which `tokens` can go on, and with pages for the rest of them.
  // The first `asked` are a prompt that a later one may repeat. If the lease is then `loading`, `poll` it until it is
  // not; a failed one is empty again, and the next attempt avoids what was lost. If a device has no memory
  // even once the cache has given way, this and `grow` throw, and leave the lease as it was. The nodes that the lease
  // adds to the tree get the tag.
  Room open(Lease& lease, std::span<const Token> tokens, int asked, const Digest& tag);
  Load poll(Lease& lease);
  // Makes sure that there is a page of each kind for the next position.
  Room grow(Lease& lease, bool patient);
  // Likewise for up to this many positions, without waiting or failing. Returns how many have their pages.
  int cover(Lease& lease, int positions);
  // Shares the pages that have filled up, and lets go of those that the window has left.
  void commit(Lease& lease, std::span<const Token> tokens);
  // Keeps a copy of the state at the lease's position, with the logits there if they are given, provided it fits.
  void keep(Lease& lease, std::span<const Token> tokens, Purpose purpose, std::span<const float> logits);
  // Empties the lease, and hands its state over to the tree without a copy.
  void close(Lease& lease, std::span<const Token> tokens);
  // Empties the lease, and keeps only what has been shared already.
  void abandon(Lease& lease);
  // Forgets the state with this tag. What one of these leases reads becomes that one's.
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
  Room try_open(Lease& lease, std::span<const Token> tokens, int asked);
  void fill(Lease& lease, const Source& source, size_t pages, bool take_over);
  Room extend(Lease& lease, int positions, bool patient);
  [[nodiscard]] size_t first_window(int position) const;
  [[nodiscard]] bool has_window(const Node& snapshot) const;
  void fetch(Node& node, Kind kind, std::byte* to, Reading& reading);
  std::byte* try_copy(Kind kind, std::byte* from);
  Node& node_at(const Lease& lease, std::span<const Token> tokens, int end);
  void adopt(Node& node, Kind kind, std::byte*& page);
  void share(Lease& lease, size_t index);
  void attach(Node& node, std::byte* slot, SnapshotFacts facts, std::span<const Token> tokens);
  void thin(const std::vector<Node*>& snapshots);
  // Those from `first_window` on have their window pages pinned too.
  void unpin(std::span<Node* const> nodes, size_t first_window);

  size_t vocabulary_;
  Store store_;
  std::vector<Kind> paged_{Kind::page};  // with Kind::window, if the model has one
  std::weak_ptr<Reading> reading_pages_;
};

}  // namespace hone::state
