#include "state/outline.h"

#include <algorithm>
#include <iterator>
#include <numeric>

namespace hone::state {
namespace {

constexpr size_t kOpeningTokens = 24;

struct Run {
  Prefix prefix;
  Clock::time_point used;  // the latest of its own pages and all after them
};

class Outliner {
 public:
  Outliner(Store& store, const std::map<uint64_t, std::span<const Token>>& running) : store_(store) {
    for (const auto& [id, tokens] : running) {
      const Match match = store.tree().match(tokens.first(tokens.size() / kPageTokens * kPageTokens));
      if (!match.pages.empty()) sessions_.emplace(match.pages.back(), id);
    }
  }

  // Parents come before their children.
  std::vector<Run> runs() {
    queue(branches(store_.tree().root()), std::nullopt);
    std::vector<Run> runs;
    for (size_t i = 0; i < starts_.size(); ++i) runs.push_back(follow(starts_[i], static_cast<int>(i)));
    for (size_t i = runs.size(); i-- > 0;) {
      if (const auto parent = runs[i].prefix.parent) runs[*parent].used = std::max(runs[*parent].used, runs[i].used);
    }
    return runs;
  }

 private:
  struct Start {
    Node* node = nullptr;
    std::optional<int> parent;
    size_t alike = 0;  // tokens that it has in common with a sibling
  };

  Run follow(Start start, int index) {
    Run run{{.parent = start.parent, .start = start.node->parent->end}};
    std::vector<Token>& opening = run.prefix.opening;
    for (Node* node = start.node;; start.alike = 0) {
      add_node(*node, run);
      run.prefix.end = node->end;
      const auto fresh = std::span(node->tokens).subspan(start.alike);
      std::copy_n(fresh.begin(), std::min(fresh.size(), kOpeningTokens - opening.size()), std::back_inserter(opening));
      const std::vector<Node*> next = branches(*node);
      if (next.size() != 1) {
        queue(next, index);
        return run;
      }
      node = next.front();
    }
  }

  // A node's children, in the order of their tokens. One that is only a shorter copy of another goes with that one.
  std::vector<Node*> branches(const Node& node) {
    std::vector<Node*> children = node.children;
    std::ranges::sort(children, {}, &Node::tokens);
    std::vector<Node*> kept;
    for (size_t i = 0; i < children.size(); ++i) {
      const std::vector<Token>& tokens = children[i]->tokens;
      if (i + 1 < children.size() && common_prefix(tokens, children[i + 1]->tokens) == tokens.size()) {
        copies_.emplace(children[i + 1], children[i]);
      } else {
        kept.push_back(children[i]);
      }
    }
    return kept;
  }

  void queue(const std::vector<Node*>& siblings, std::optional<int> parent) {
    size_t before = 0;
    for (size_t i = 0; i < siblings.size(); ++i) {
      const size_t after = i + 1 < siblings.size() ? common_prefix(siblings[i]->tokens, siblings[i + 1]->tokens) : 0;
      starts_.push_back({siblings[i], parent, std::max(before, after)});
      before = after;
    }
  }

  void add_node(Node& node, Run& run) {
    for (const Kind kind : kKinds) {
      const Stored& stored = node.stored(kind);
      const size_t bytes = store_.pool(kind).block_bytes();
      if (stored.memory != nullptr) run.prefix.memory_bytes += bytes;
      if (stored.on_disk) run.prefix.disk_bytes += bytes;
      run.used = std::max(run.used, node.pins > 0 ? now_ : stored.used);
    }
    for (auto [at, end] = sessions_.equal_range(&node); at != end; ++at) run.prefix.sessions.push_back(at->second);
    if (const auto copy = copies_.find(&node); copy != copies_.end()) add_node(*copy->second, run);
  }

  Store& store_;
  Clock::time_point now_ = Clock::now();
  std::multimap<const Node*, uint64_t> sessions_;  // by the last page that each shares
  std::map<const Node*, Node*> copies_;            // the next shorter copy of a page
  std::vector<Start> starts_;
};

}  // namespace

std::vector<Prefix> outline(Store& store, const std::map<uint64_t, std::span<const Token>>& running, size_t most) {
  std::vector<Run> runs = Outliner(store, running).runs();
  // No child is more recent than its parent, so a prefix that is kept has its parent kept too.
  std::vector<size_t> kept(runs.size());
  std::iota(kept.begin(), kept.end(), 0);
  std::ranges::stable_sort(kept, std::greater(), [&](size_t i) { return runs[i].used; });
  kept.resize(std::min(kept.size(), most));
  std::ranges::sort(kept);

  std::vector<Prefix> prefixes;
  for (const size_t i : kept) {
    std::optional<int>& parent = prefixes.emplace_back(std::move(runs[i].prefix)).parent;
    if (parent) parent = static_cast<int>(std::ranges::lower_bound(kept, size_t(*parent)) - kept.begin());
  }
  return prefixes;
}

}  // namespace hone::state
