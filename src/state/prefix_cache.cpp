#include "state/prefix_cache.h"

#include <algorithm>
#include <climits>
#include <ranges>
#include <set>
#include <utility>

#include "base/fail.h"
#include "base/log.h"
#include "base/numbers.h"

namespace hone::state {
namespace {

constexpr int kFileFormat = 2;

// A snapshot's extra bytes hold logits. An empty KV page gets 64 bytes, so that each has an address of its own.
StoreOptions store_options(Runner& runner, const PrefixCache::Options& options) {
  const StateLayout& layout = runner.state_layout();
  const int vocabulary = runner.limits().vocabulary;
  const auto reserve = [&](StateKind kind, size_t extra_bytes) {
    return runner.reserve_state(kind, options.budget / (layout.bytes(kind) + extra_bytes), extra_bytes);
  };
  const size_t logits = round_up(vocabulary * sizeof(float), size_t{64});
  const std::string format = fmt::format("{} {} {} {} {} {}", kFileFormat, layout.page_bytes, layout.recurrent_bytes,
                                         layout.window_page_bytes, vocabulary, layout.arithmetic);
  return {
      .kv_pages = reserve(StateKind::page, layout.page_bytes > 0 ? 0 : 64),
      .snapshots = layout.recurrent_bytes > 0 || layout.window > 0 ? reserve(StateKind::recurrent, logits) : nullptr,
      .window_pages = layout.window > 0 ? reserve(StateKind::window, 0) : nullptr,
      .window = layout.window,
      .budget = options.budget,
      .identity = digest(format, options.model),
      .disk_limit = options.disk_limit};
}

// Another program may have taken memory on a card that the budget counts on.
template <class Attempt>
Room retry_with_eviction(Store& store, const Attempt& attempt) {
  for (bool first = true;; first = false) {
    try {
      return attempt();
    } catch (const Error&) {
      if (!store.evict_now() && !first) throw;
    }
  }
}

void touch(Stored& stored, Clock::time_point now = Clock::now()) {
  stored.used = now;
  stored.evicting = false;
}

void pin(Node& node, bool window) {
  ++node.pins;
  node.page.evicting = false;
  if (!window) return;
  ++node.window_pins;
  node.window.evicting = false;
}

// A sequence starts with window pages up to that of its next position, if its prompt reaches there.
size_t window_end(int position, size_t pages) { return std::min<size_t>(position / kPageTokens + 1, pages); }

void note_prompt_tokens(Node& node, int prompt_end) {
  node.prompt_tokens = std::max(node.prompt_tokens, std::min(prompt_end, node.end) - node.parent->end);
}

}  // namespace

bool Lease::owns(Kind kind, size_t index) const {
  std::byte* block = (kind == Kind::kv_page ? kv_pages : window_pages)[index];
  return block != nullptr && (index >= path_.size() || path_[index]->stored(kind).memory != block);
}

PrefixCache::PrefixCache(Runner& runner, const Options& options, std::function<void()> wake)
    : vocabulary_(runner.limits().vocabulary), store_(store_options(runner, options), std::move(wake)) {
  if (store_.window() > 0) paged_.push_back(Kind::window_page);
}

int PrefixCache::capacity(size_t budget) {
  // Beside its KV pages, a sequence needs its own recurrent state and window pages. While it starts, it also holds the
  // snapshot and the pages that it copies them from.
  const size_t page = store_.pool(Kind::kv_page).block_bytes();
  const size_t fixed = 2 * store_.pool(Kind::snapshot).block_bytes() + page +
                       (pages_touched(store_.window()) + 1) * store_.pool(Kind::window_page).block_bytes();
  const size_t pages = (budget - std::min(fixed, budget)) / page;
  return static_cast<int>(std::min<size_t>(pages * kPageTokens, INT_MAX));
}

size_t PrefixCache::first_window(int position) const { return window_start(position, store_.window()) / kPageTokens; }

// Window pages can be evicted before their snapshot.
bool PrefixCache::has_window(const Node& snapshot) const {
  const auto start = store_.window() > 0 ? static_cast<int>(first_window(snapshot.end)) * kPageTokens : snapshot.end;
  for (const Node* node = &snapshot; node->end > start; node = node->parent) {
    if (!node->window.exists()) return false;
  }
  return true;
}

PrefixCache::Source PrefixCache::find(Match match, size_t tokens) {
  Source source{.pages = std::move(match.pages)};
  if (store_.needs_snapshots()) {
    for (Node* node : match.snapshots) {
      if ((std::cmp_less(node->end, tokens) || node->info.has_logits != 0) && has_window(*node)) source.snapshot = node;
    }
    source.position = source.snapshot != nullptr ? source.snapshot->end : 0;
  } else {
    source.position = std::min(match.length, static_cast<int>(tokens) - 1);
  }
  source.pages.resize(ceil_div(source.position, kPageTokens));
  if (source.snapshot != nullptr) source.pages.back() = source.snapshot;
  return source;
}

PrefixCache::Hit PrefixCache::look_up(std::span<const Token> tokens) {
  Match match = store_.tree().match(tokens);
  const auto fork = match.diverged ? std::optional(match.length) : std::nullopt;
  Hit hit{.fork = fork, .matched = match.length, .rewritten = match.rewritten};
  hit.position = find(std::move(match), tokens.size()).position;
  return hit;
}

Room PrefixCache::open(Lease& lease, std::span<const Token> tokens, int prompt_end, const Digest& tag) {
  const Room room = retry_with_eviction(store_, [&] { return try_open(lease, tokens, prompt_end); });
  lease.tag_ = tag;
  return room;
}

Room PrefixCache::try_open(Lease& lease, std::span<const Token> tokens, int prompt_end) {
  const Source source = find(store_.tree().match(tokens), tokens.size());
  const auto shared = std::span(source.pages).first(source.position / kPageTokens);
  const auto in_memory = static_cast<size_t>(std::ranges::count_if(shared, [](Node* n) { return n->page.memory; }));
  // One sequence at a time loads shared pages: the next may want the same.
  if (in_memory < shared.size() && !page_read_.expired()) return Room::soon;

  const size_t first = store_.window() > 0 ? first_window(source.position) : source.pages.size();
  for (size_t i = 0; i < source.pages.size(); ++i) pin(*source.pages[i], i >= first);
  bool take_over = false;
  if (Node* start = source.snapshot) {
    touch(start->snapshot);
    take_over = start->info.purpose == Purpose::tip && start->snapshot.memory != nullptr && !start->snapshot.writing;
    // This request resumes from before the last reply, so the snapshot at that reply's end is no longer needed.
    Node* tip = start->tip ? store_.tree().find(*std::exchange(start->tip, std::nullopt)) : nullptr;
    if (tip != nullptr && tip != start && tip->info.purpose == Purpose::tip) store_.forget(*tip, Kind::snapshot);
  }

  const auto pages = ceil_div<size_t>(tokens.size(), kPageTokens);
  const auto unshared = [&](size_t i) { return i >= shared.size() || shared[i]->window.memory == nullptr; };
  const size_t windows =
      std::ranges::count_if(std::views::iota(first, std::max(first, window_end(source.position, pages))), unshared);
  const size_t bytes = (pages - in_memory) * store_.pool(Kind::kv_page).block_bytes() +
                       windows * store_.pool(Kind::window_page).block_bytes() +
                       (take_over ? 0 : store_.pool(Kind::snapshot).block_bytes());
  const Room room = store_.make_room(bytes, true, source.snapshot);
  if (room != Room::ready) {
    unpin(source.pages, first);
    return room;
  }
  lease.prompt_end_ = prompt_end;
  lease.path_.assign(shared.begin(), shared.end());
  lease.first_window_ = first;
  const auto unpin_copied = [&] {
    unpin(std::span(source.pages).subspan(shared.size()), first - std::min(first, shared.size()));
  };
  try {
    fill(lease, source, pages, take_over);
  } catch (...) {
    unpin_copied();
    abandon(lease);
    throw;
  }
  if (in_memory < shared.size()) page_read_ = lease.read_;
  unpin_copied();
  return Room::ready;
}

void PrefixCache::fill(Lease& lease, const Source& source, size_t pages, bool take_over) {
  auto reading = std::make_shared<ReadRequest>();
  reading->needs_logits = source.snapshot != nullptr && source.snapshot->info.has_logits != 0;
  lease.position = source.position;
  for (Node* node : source.pages) note_prompt_tokens(*node, std::min(lease.prompt_end_, lease.position));
  for (const Kind kind : paged_) {
    std::vector<std::byte*>& blocks = lease.blocks(kind);
    blocks.resize(kind == Kind::window_page ? lease.first_window_ : 0);
    for (Node* node : std::span(source.pages).subspan(blocks.size())) {
      std::byte* shared = blocks.size() < lease.path_.size() ? node->stored(kind).memory : nullptr;
      blocks.push_back(shared != nullptr ? shared : store_.take(kind));
      if (shared == nullptr) fetch(*node, kind, blocks.back(), *reading);
    }
    while (blocks.size() < (kind == Kind::window_page ? window_end(source.position, pages) : pages))
      blocks.push_back(store_.take(kind));
  }

  if (take_over) {
    lease.recurrent = std::exchange(source.snapshot->snapshot.memory, nullptr);
  } else if (source.snapshot != nullptr) {
    lease.recurrent = store_.take(Kind::snapshot);
    fetch(*source.snapshot, Kind::snapshot, lease.recurrent, *reading);
    if (source.snapshot->info.purpose == Purpose::turn) lease.turn_ = source.snapshot->key;
  } else if (store_.needs_snapshots()) {
    lease.recurrent = store_.take(Kind::snapshot);
    store_.pool(Kind::snapshot).memory().zero(lease.recurrent);
  }
  if (reading->entries.empty()) return;
  lease.read_ = reading;
  store_.read(std::move(reading));
}

void PrefixCache::fetch(Node& node, Kind kind, std::byte* to, ReadRequest& reading) {
  StateMemory& memory = store_.pool(kind).memory();
  if (std::byte* from = node.stored(kind).memory) {
    memory.copy(to, from);
  } else {
    reading.entries.emplace_back(EntryId{node.key, kind}, Block{&memory, to});
  }
}

// Null if the device cannot make the copy.
std::byte* PrefixCache::try_copy(Kind kind, std::byte* from) {
  std::byte* block = nullptr;
  try {
    block = store_.take(kind);
    store_.pool(kind).memory().copy(block, from);
    return block;
  } catch (const Error&) {
    if (block != nullptr) store_.pool(kind).give(block);
    return nullptr;
  }
}

PrefixCache::Load PrefixCache::poll(Lease& lease) {
  if (!lease.read_->done) return Load::pending;
  const auto reading = std::exchange(lease.read_, nullptr);
  if (reading == page_read_.lock()) page_read_.reset();
  if (!reading->lost.empty()) {
    for (const EntryId& id : reading->lost) store_.lose(id);
    abandon(lease);
    return Load::failed;
  }
  for (size_t i = 0; i < lease.path_.size(); ++i) adopt_pages(lease, i);
  return Load::done;
}

Room PrefixCache::grow(Lease& lease, bool may_wait) {
  return retry_with_eviction(store_, [&] { return extend(lease, 1, may_wait); });
}

int PrefixCache::cover(Lease& lease, int positions) {
  try {
    for (int wanted = positions; wanted > 1 && extend(lease, wanted, false) != Room::ready;) wanted /= 2;
  } catch (const Error& error) {
    logger().debug("a step is cut short: {}", error.what());
  }
  for (const Kind kind : paged_)
    positions = std::min(positions, static_cast<int>(lease.blocks(kind).size()) * kPageTokens - lease.position);
  return positions;
}

Room PrefixCache::extend(Lease& lease, int positions, bool may_wait) {
  const auto pages = ceil_div<size_t>(lease.position + positions, kPageTokens);
  size_t bytes = 0;
  for (const Kind kind : paged_)
    bytes += (pages - std::min(pages, lease.blocks(kind).size())) * store_.pool(kind).block_bytes();
  const Room room = bytes > 0 ? store_.make_room(bytes, may_wait) : Room::ready;
  for (const Kind kind : paged_) {
    while (room == Room::ready && lease.blocks(kind).size() < pages) lease.blocks(kind).push_back(store_.take(kind));
  }
  return room;
}

// The node that ends at `end`, which lies in the lease's last shared page or the one after it.
Node& PrefixCache::node_at(const Lease& lease, std::span<const Token> tokens, int end) {
  Node& parent = lease.path_.empty() ? store_.tree().root() : *lease.path_.back();
  if (parent.end == end) return parent;
  Node& node = store_.tree().child(parent, tokens.subspan(parent.end, end - parent.end), lease.tag_);
  note_prompt_tokens(node, lease.prompt_end_);
  if (!store_.needs_snapshots()) {
    // A shorter copy of this page is of use only to hold a snapshot.
    for (Node* other : std::vector(parent.children)) {
      const bool covered = other != &node && common_prefix(other->tokens, node.tokens) == other->tokens.size();
      if (covered) store_.forget(*other, Kind::kv_page);
    }
  }
  return node;
}

// Gives a page to its node. If the node has one already, `page` is freed and points to that one, which is equal.
void PrefixCache::adopt(Node& node, Kind kind, std::byte*& page) {
  Stored& stored = node.stored(kind);
  if (stored.memory == nullptr) stored.memory = page;
  if (stored.memory != page) store_.pool(kind).give(std::exchange(page, stored.memory));
  touch(stored);
}

void PrefixCache::adopt_pages(Lease& lease, size_t index) {
  for (const Kind kind : paged_) {
    if (lease.blocks(kind)[index] != nullptr) adopt(*lease.path_[index], kind, lease.blocks(kind)[index]);
  }
}

void PrefixCache::commit(Lease& lease, std::span<const Token> tokens) {
  while (std::ssize(lease.path_) < lease.position / kPageTokens) {
    const size_t index = lease.path_.size();
    pin(*lease.path_.emplace_back(&node_at(lease, tokens, static_cast<int>(index + 1) * kPageTokens)),
        store_.window() > 0);
    adopt_pages(lease, index);
  }
  for (; store_.window() > 0 && lease.first_window_ < first_window(lease.position); ++lease.first_window_) {
    Node& node = *lease.path_[lease.first_window_];
    lease.window_pages[lease.first_window_] = nullptr;
    --node.window_pins;
    store_.settle_window(node);
  }
}

void PrefixCache::save_checkpoint(Lease& lease, std::span<const Token> tokens, Purpose purpose,
                                  std::span<const float> logits) {
  const auto copied = std::span(paged_).first(lease.position % kPageTokens != 0 ? paged_.size() : 0);
  size_t bytes = store_.pool(Kind::snapshot).block_bytes();
  for (const Kind kind : copied) bytes += store_.pool(kind).block_bytes();
  if (store_.make_room(bytes, false) != Room::ready) return;

  std::vector<std::pair<Kind, std::byte*>> copies;
  for (const Kind kind : copied) copies.emplace_back(kind, try_copy(kind, lease.blocks(kind)[lease.path_.size()]));
  if (store_.needs_snapshots()) copies.emplace_back(Kind::snapshot, try_copy(Kind::snapshot, lease.recurrent));
  if (std::erase_if(copies, [](const auto& copy) { return copy.second == nullptr; }) > 0) {
    for (const auto& [kind, block] : copies) store_.pool(kind).give(block);
    return;
  }
  Node& node = node_at(lease, tokens, lease.position);
  for (auto& [kind, page] : std::span(copies).first(copied.size())) adopt(node, kind, page);
  if (!store_.needs_snapshots()) return;
  std::byte* slot = copies.back().second;
  std::ranges::copy(logits, this->logits(slot).begin());
  if (purpose == Purpose::turn) lease.turn_ = node.key;
  attach_snapshot(node, slot, {.purpose = purpose, .has_logits = logits.empty() ? 0 : 1}, tokens);
  store_.spill_snapshots();
}

void PrefixCache::close(Lease& lease, std::span<const Token> tokens) {
  if (lease.position > 0) {
    Node& node = node_at(lease, tokens, lease.position);
    for (const Kind kind : std::span(paged_).first(node.full() ? 0 : paged_.size())) {
      std::byte* page = std::exchange(lease.blocks(kind)[lease.path_.size()], nullptr);
      adopt(node, kind, page);
    }
    if (store_.needs_snapshots()) {
      if (Node* turn = lease.turn_ ? store_.tree().find(*lease.turn_) : nullptr) turn->tip = node.key;
      attach_snapshot(node, std::exchange(lease.recurrent, nullptr), {.purpose = Purpose::tip}, tokens);
    }
  }
  abandon(lease);
}

void PrefixCache::abandon(Lease& lease) {
  for (const Kind kind : paged_) {
    for (size_t i = 0; std::byte* block : lease.blocks(kind)) {
      if (lease.owns(kind, i++)) store_.pool(kind).give(block);
    }
  }
  if (lease.recurrent != nullptr) store_.pool(Kind::snapshot).give(lease.recurrent);
  unpin(lease.path_, store_.window() > 0 ? lease.first_window_ : lease.path_.size());
  lease = {};
}

void PrefixCache::forget(const Digest& tag, std::span<const Lease* const> leases) {
  store_.forget(tag);
  for (const Lease* lease : leases) {
    for (Node* node : lease->path_) {
      if (node->tag == tag) node->tag = lease->tag_;
    }
  }
}

void PrefixCache::unpin(std::span<Node* const> nodes, size_t first_window) {
  const auto now = Clock::now();
  for (size_t i = 0; i < nodes.size(); ++i) {
    --nodes[i]->pins;
    touch(nodes[i]->page, now);
    if (i < first_window) continue;
    --nodes[i]->window_pins;
    touch(nodes[i]->window, now);
  }
  if (!nodes.empty()) store_.prune(*nodes.back());
}

void PrefixCache::attach_snapshot(Node& node, std::byte* slot, SnapshotInfo info, std::span<const Token> tokens) {
  if (node.snapshot.exists()) {
    info.purpose = std::min(info.purpose, node.info.purpose);
    if (info.has_logits > node.info.has_logits && !node.snapshot.writing) {
      pin(node, /*window=*/true);  // or it would be pruned
      store_.forget(node, Kind::snapshot);
      --node.pins;
      --node.window_pins;
    }
  }
  if (node.snapshot.exists()) {
    store_.pool(Kind::snapshot).give(slot);
    node.info.purpose = info.purpose;
  } else {
    node.snapshot.memory = slot;
    node.info = info;
  }
  touch(node.snapshot);
  thin_snapshots(store_.tree().match(tokens.first(node.end)).snapshots);
}

// Drops a conversation's older snapshots. The last two turns keep theirs, for an edit of the last message. Before them
// the gaps double, so going back by n tokens recomputes about n tokens.
void PrefixCache::thin_snapshots(const std::vector<Node*>& snapshots) {
  if (snapshots.empty()) return;
  const int end = snapshots.back()->end;
  auto turns = std::ranges::count(snapshots, Purpose::turn, [](Node* node) { return node->info.purpose; });
  int previous = 0;
  for (Node* node : snapshots) {
    const Purpose purpose = node->info.purpose;
    const bool recent = node->end == end || (purpose == Purpose::turn && turns-- <= 2);
    if (purpose == Purpose::shared || recent || node->end - previous >= std::max(kSnapshotSpacing, end - node->end)) {
      node->info.saved_tokens = node->end - std::exchange(previous, node->end);
    } else {
      store_.forget(*node, Kind::snapshot);
    }
  }
}

std::span<float> PrefixCache::logits(std::byte* slot) {
  return {reinterpret_cast<float*>(store_.pool(Kind::snapshot).memory().extra(slot)), vocabulary_};
}

void PrefixCache::audit(std::span<const Lease* const> leases) {
  std::set<const std::byte*> blocks;
  const auto own = [&](const std::byte* block) {
    if (block != nullptr && !blocks.insert(block).second) fail("a block of state has two owners");
  };
  std::map<const Node*, std::pair<int, int>> pins;  // of the page, and of the window page
  for (const Lease* lease : leases) {
    own(lease->recurrent);
    for (const auto& [kind, held] :
         {std::pair(Kind::kv_page, &lease->kv_pages), {Kind::window_page, &lease->window_pages}}) {
      for (size_t i = 0; i < held->size(); ++i) own(lease->owns(kind, i) ? (*held)[i] : nullptr);
    }
    for (size_t i = 0; i < lease->path_.size(); ++i) {
      ++pins[lease->path_[i]].first;
      if (store_.window() > 0 && i >= lease->first_window_) ++pins[lease->path_[i]].second;
    }
  }
  size_t taken = 0;
  for (const Kind kind : kKinds) taken += store_.pool(kind).taken();
  for (auto& [key, node] : store_.tree().nodes()) {
    for (const Kind kind : kKinds) own(node.stored(kind).memory);
    if (std::pair(node.pins, node.window_pins) != pins[&node]) fail("a page's pins are not as many as its readers");
    if (store_.has_stray_window(node)) fail("a window page is kept for nobody");
  }
  if (blocks.size() != taken) fail("{} blocks of state are taken and {} owned", taken, blocks.size());
}

}  // namespace hone::state
