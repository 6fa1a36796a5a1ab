#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/hash.h"
#include "graph/runner.h"
#include "state/checkpoints.h"

namespace hone::state {

using Clock = std::chrono::steady_clock;

enum class Kind : int32_t { kv_page, snapshot, window_page };
constexpr std::array kKinds{Kind::kv_page, Kind::snapshot, Kind::window_page};

// Where a page, a snapshot or a window page is: in memory, on disk, both or neither. Its bytes never change.
struct Stored {
  std::byte* memory = nullptr;
  bool on_disk = false;
  bool writing = false;   // the disk's thread is reading `memory`
  bool evicting = false;  // free `memory` once it is written
  Clock::time_point used;

  [[nodiscard]] bool exists() const { return memory != nullptr || on_disk; }
};

struct SnapshotInfo {
  Purpose purpose = Purpose::tip;
  int32_t saved_tokens = 0;  // tokens since the snapshot before it
  int32_t has_logits = 0;    // so that a prompt which ends here needs no step
};

// One KV page, and perhaps a snapshot of the recurrent state after its last token. Only a full page has children, so a
// snapshot in mid-page belongs to a sibling node with a shorter copy of the page. Sliding-window layers have window
// pages instead of KV pages; one is kept while a sequence's or a snapshot's window reaches it.
struct Node {
  Digest key;  // of all tokens from the start
  Digest tag;  // of the request that first brought these tokens
  Node* parent = nullptr;
  std::vector<Node*> children;
  std::vector<Token> tokens;
  int end = 0;            // the position after them
  int prompt_tokens = 0;  // how many of them were in a prompt, rather than in a reply
  int pins = 0;           // sequences that read the page
  int window_pins = 0;
  Stored page;
  Stored window;
  Stored snapshot;
  SnapshotInfo info;
  std::optional<Digest> tip;  // the node at the end of the latest reply to this turn

  [[nodiscard]] bool full() const { return tokens.size() == kPageTokens; }
  Stored& stored(Kind kind) { return kind == Kind::kv_page ? page : kind == Kind::window_page ? window : snapshot; }
  [[nodiscard]] bool pinned(Kind kind) const {
    return kind != Kind::snapshot && (kind == Kind::kv_page ? pins : window_pins) > 0;
  }
};

// How far the tree's pages follow some tokens.
struct Match {
  std::vector<Node*> pages;      // the last may match only in part
  std::vector<Node*> snapshots;  // on the way, in order
  int length = 0;
  bool diverged = false;   // the tokens and a cached prompt continue differently
  bool rewritten = false;  // or else they and a cached reply do
};

size_t common_prefix(std::span<const Token> a, std::span<const Token> b);

// The index of the prefix cache: a radix tree with one node for each KV page. It owns no memory and no files.
class PrefixTree {
 public:
  explicit PrefixTree(Digest identity);
  PrefixTree(const PrefixTree&) = delete;
  PrefixTree& operator=(const PrefixTree&) = delete;

  [[nodiscard]] Match match(std::span<const Token> tokens) const;
  Node& child(Node& parent, std::span<const Token> tokens, const Digest& tag);  // made, with the tag, if need be
  Node* find(const Digest& key);
  void erase(Node& leaf);

  Node& root() { return root_; }
  std::map<Digest, Node>& nodes() { return nodes_; }  // all but the root

 private:
  Node root_;
  std::map<Digest, Node> nodes_;
};

}  // namespace hone::state
