#include "state/prefix_tree.h"

#include <algorithm>

#include "base/fail.h"

namespace hone::state {

size_t common_prefix(std::span<const Token> a, std::span<const Token> b) {
  return static_cast<size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
}

PrefixTree::PrefixTree(Digest identity) { root_.key = identity; }

Match PrefixTree::match(std::span<const Token> tokens) const {
  Match match;
  for (const Node* node = &root_; node != nullptr;) {
    const auto rest = tokens.subspan(match.length);
    Node* best = nullptr;
    int longest = 0;
    int longest_in_prompt = -1;
    int longest_whole = 0;
    for (Node* child : node->children) {
      if (!child->page.exists()) continue;
      const auto common = static_cast<int>(common_prefix(child->tokens, rest));
      if (common == std::ssize(child->tokens) && child->snapshot.exists()) match.snapshots.push_back(child);
      if (common == std::ssize(child->tokens)) longest_whole = std::max(longest_whole, common);
      if (common < child->prompt_tokens && common < std::ssize(rest))
        longest_in_prompt = std::max(longest_in_prompt, common);
      if (common > longest || (common == longest && common > 0 && child->page.memory != nullptr)) {
        best = child;
        longest = common;
      }
    }
    if (best != nullptr) match.pages.push_back(best);
    match.length += longest;
    match.diverged = longest_in_prompt == longest;
    match.rewritten = !match.diverged && longest_whole < longest && longest < std::ssize(rest);
    node = longest == kPageTokens ? best : nullptr;
  }
  std::ranges::sort(match.snapshots, {}, &Node::end);
  return match;
}

Node& PrefixTree::child(Node& parent, std::span<const Token> tokens, const Digest& tag) {
  const Digest key = digest(std::as_bytes(tokens), parent.key);
  const auto [entry, fresh] = nodes_.try_emplace(key);
  Node& node = entry->second;
  if (fresh) {
    node.key = key;
    node.tag = tag;
    node.parent = &parent;
    node.tokens.assign(tokens.begin(), tokens.end());
    node.end = parent.end + static_cast<int>(tokens.size());
    parent.children.push_back(&node);
  } else if (node.parent != &parent || !std::ranges::equal(node.tokens, tokens)) {
    fail("two prompts have the same digest; clear the cache");
  }
  return node;
}

Node* PrefixTree::find(const Digest& key) {
  const auto entry = nodes_.find(key);
  return entry == nodes_.end() ? nullptr : &entry->second;
}

void PrefixTree::erase(Node& leaf) {
  std::erase(leaf.parent->children, &leaf);
  nodes_.erase(Digest{leaf.key});
}

}  // namespace hone::state
