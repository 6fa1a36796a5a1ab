#include "state/store.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace hone::state {
namespace {

// A lone agent's snapshots fit in these, so it never waits for the disk, nor shares a core with it.
constexpr size_t kResidentSnapshots = 4;
constexpr size_t kSparePages = 32;
constexpr auto kDiskRetry = std::chrono::minutes(1);

enum class Need { none, on_disk, in_memory };

// Whether any snapshot from `node` on ends before `end`, and if so whether one of them is in memory.
Need need_before(const Node& node, int end) {
  if (node.end >= end) return Need::none;
  Need need = node.snapshot.memory != nullptr ? Need::in_memory : node.snapshot.on_disk ? Need::on_disk : Need::none;
  for (const Node* child : node.children) need = std::max(need, need_before(*child, end));
  return need;
}

}  // namespace

Store::Store(StoreOptions options, std::function<void()> wake)
    : budget_(options.budget),
      kv_pages_(std::move(options.kv_pages)),
      snapshots_(std::move(options.snapshots)),
      window_pages_(std::move(options.window_pages)),
      window_(options.window),
      tree_(options.identity) {
  if (options.disk_limit == 0U) return;
  disk_ = std::make_unique<Disk>(options.identity, options.disk_limit, std::move(wake));
  restore(disk_->open());
}

void Store::restore(const std::vector<EntryHeader>& headers) {
  std::multimap<Digest, const EntryHeader*> by_parent;
  for (const EntryHeader& header : headers) by_parent.emplace(header.parent, &header);
  for (std::vector<Node*> open{&tree_.root()}; !open.empty();) {
    Node& parent = *open.back();
    open.pop_back();
    for (auto [entry, end] = by_parent.equal_range(parent.key); entry != end; ++entry) {
      const EntryHeader& header = *entry->second;
      Node& node = tree_.child(parent, std::span(header.tokens).first(header.count), header.tag);
      node.stored(header.kind).on_disk = true;
      node.prompt_tokens = header.prompt_tokens;
      if (header.kind == Kind::snapshot) node.info = header.info;
      if (header.kind == Kind::kv_page && node.full()) open.push_back(&node);
    }
  }
}

Room Store::make_room(size_t bytes, bool may_wait, const Node* spared) {
  // Writing begins before memory is full, so that a caller who cannot wait seldom has to drop anything.
  const size_t watermark = can_save() ? budget_ - budget_ / 8 : budget_;
  if (used_bytes() + bytes <= std::min(budget_, watermark + writing_bytes_)) return Room::ready;
  const std::vector<Victim> candidates = victims(spared);
  size_t staying = used_bytes() - writing_bytes_;
  for (const Victim& victim : candidates) staying -= pool(victim.id.kind).block_bytes();
  if (staying + bytes > budget_) return Room::none;

  if (!may_wait) evict_down_to(budget_ - bytes, false, candidates);
  const size_t wanted = bytes + budget_ / 64;  // extra, so that the next few pages need no search
  evict_down_to(watermark - std::min(watermark, wanted), true, candidates);
  return used_bytes() + bytes <= budget_ ? Room::ready : Room::soon;
}

std::byte* Store::take(Kind kind) {
  std::byte* block = pool(kind).take();
  if (used_bytes() + kv_pages_.spare_bytes() + snapshots_.spare_bytes() + window_pages_.spare_bytes() > budget_)
    trim(true);
  return block;
}

bool Store::evict_now() {
  const size_t before = used_bytes();
  evict_down_to(before / 8 * 7, false, victims());
  trim(true);
  return used_bytes() < before;
}

// In eviction order: least recently used first. A snapshot's age is scaled by its size over that of the KV pages of the
// tokens that it saves. A page is never older than its children.
std::vector<Store::Victim> Store::victims(const Node* spared) {
  const auto now = Clock::now();
  const double slot_tokens =
      static_cast<double>(snapshots_.block_bytes() * kPageTokens) / double(kv_pages_.block_bytes());
  std::vector<Victim> victims;
  for (auto& [key, node] : tree_.nodes()) {
    for (const Kind kind : kKinds) {
      const Stored& stored = node.stored(kind);
      if (stored.memory == nullptr || stored.writing || node.pinned(kind) ||
          (kind == Kind::snapshot && &node == spared))
        continue;
      const double scale =
          kind != Kind::snapshot ? 1 : std::max(1.0, slot_tokens / std::max(1, node.info.saved_tokens));
      const double age = std::chrono::duration<double>(now - stored.used).count();
      victims.push_back({{key, kind}, age * scale, node.end, stored.used});
    }
  }
  std::ranges::sort(victims, std::greater(), [](const Victim& v) { return std::tie(v.staleness, v.end, v.id.kind); });
  return victims;
}

void Store::evict_down_to(size_t bytes, bool save, const std::vector<Victim>& victims) {
  for (const Victim& victim : victims) {
    if (used_bytes() - (save ? writing_bytes_ : 0) <= bytes) return;
    evict(victim.id, save);
  }
}

void Store::evict(const EntryId& id, bool save) {
  Node* node = tree_.find(id.key);
  if (node == nullptr) return;  // pruned along with an earlier victim
  const Stored& stored = node->stored(id.kind);
  if (stored.memory == nullptr || stored.writing) return;
  if (stored.on_disk) {
    disk_->touch(id);
  } else if (save && can_save() && (id.kind != Kind::snapshot || node->info.saved_tokens >= kMinSavedTokens)) {
    write(*node, id.kind);
    return;
  }
  free(*node, id.kind);
  prune(*node);
}

void Store::write(Node& node, Kind kind) {
  EntryHeader header{.key = node.key,
                     .parent = node.parent->key,
                     .tag = node.tag,
                     .kind = kind,
                     .info = node.info,
                     .prompt_tokens = node.prompt_tokens,
                     .count = static_cast<int32_t>(node.tokens.size())};
  std::ranges::copy(node.tokens, header.tokens.begin());
  Stored& stored = node.stored(kind);
  stored.writing = stored.evicting = true;
  writing_bytes_ += pool(kind).block_bytes();
  disk_->write(header, {&pool(kind).memory(), stored.memory});
}

void Store::finish_write(const EntryId& id, bool written) {
  Node& node = *tree_.find(id.key);
  Stored& stored = node.stored(id.kind);
  stored.writing = false;
  stored.on_disk = written;
  writing_bytes_ -= pool(id.kind).block_bytes();
  if (std::exchange(stored.evicting, false) && written) free(node, id.kind);
  if (!written) disk_refuses_until_ = Clock::now() + kDiskRetry;
  prune(node);
}

void Store::collect() {
  if (!disk_) return;
  for (const auto& [id, what] : disk_->take_events()) {
    if (what != Disk::Event::gone) {
      finish_write(id, what == Disk::Event::written);
    } else if (Node* node = tree_.find(id.key)) {
      node->stored(id.kind).on_disk = false;
      prune(*node);
    }
  }
}

void Store::await_disk() {
  if (disk_) disk_->wait();
  collect();
}

void Store::free(Node& node, Kind kind) {
  if (std::byte* block = std::exchange(node.stored(kind).memory, nullptr)) pool(kind).give(block);
}

void Store::unlink(Node& node, Kind kind) {
  if (std::exchange(node.stored(kind).on_disk, false)) disk_->remove({node.key, kind});
}

void Store::forget(Node& node, Kind kind) {
  if (node.stored(kind).writing || node.pinned(kind)) return;
  free(node, kind);
  unlink(node, kind);
  prune(node);
}

void Store::forget(const Digest& tag) {
  const auto refusal = std::exchange(disk_refuses_until_, Clock::time_point::max());  // so that no write begins
  await_disk();
  std::vector<std::pair<int, Digest>> tagged;
  for (const auto& [key, node] : tree_.nodes()) {
    if (node.tag == tag) tagged.emplace_back(node.end, key);
  }
  std::ranges::sort(tagged, std::greater());  // children first
  for (const auto& [end, key] : tagged) {
    Node* node = tree_.find(key);
    if (node == nullptr) continue;  // pruned along with a child
    const bool shared = !node->children.empty() || node->pins > 0;
    if (!node->children.empty()) node->tag = node->children.front()->tag;
    for (const Kind kind : kKinds) {
      unlink(*node, kind);
      if (!shared) free(*node, kind);
    }
    prune(*node);
  }
  await_disk();
  disk_refuses_until_ = refusal;
}

void Store::lose(const EntryId& id) {
  if (Node* node = tree_.find(id.key)) {
    unlink(*node, id.kind);
    prune(*node);
  }
}

void Store::prune(Node& node) {
  const auto useless = [this](const Node& n) {
    if (n.parent == nullptr || !n.children.empty() || n.pins > 0 || n.page.writing || n.snapshot.writing ||
        n.window.writing)
      return false;
    return !n.page.exists() || (needs_snapshots() && !n.snapshot.exists());
  };
  Node* leaf = &node;
  int end = node.end;  // of the earliest snapshot that may have gone
  while (useless(*leaf)) {
    end = leaf->end;
    for (const Kind kind : kKinds) {
      free(*leaf, kind);
      unlink(*leaf, kind);
    }
    tree_.erase(*std::exchange(leaf, leaf->parent));
  }
  for (; window_ > 0 && leaf->end > window_start(end, window_); leaf = leaf->parent) settle_window(*leaf);
}

bool Store::has_stray_window(const Node& node) const {
  return node.window.memory != nullptr && !node.window.writing && node.window_pins == 0 &&
         need_before(node, node.end + window_ - 1) == Need::none;
}

void Store::settle_window(Node& node) {
  if (!node.window.exists() || node.window.writing || node.window_pins > 0) return;
  const Need need = need_before(node, node.end + window_ - 1);
  if (need == Need::none) unlink(node, Kind::window_page);
  if (need == Need::in_memory || node.window.memory == nullptr) return;
  if (need == Need::none || node.window.on_disk) {
    free(node, Kind::window_page);
  } else if (can_save()) {
    write(node, Kind::window_page);
  }
}

void Store::spill_snapshots() {
  if (!can_save() || snapshots_.taken() <= kResidentSnapshots) return;
  std::vector<std::pair<Clock::time_point, Digest>> resident;
  for (const auto& [key, node] : tree_.nodes()) {
    if (node.snapshot.memory == nullptr || node.snapshot.writing) continue;
    if (node.info.purpose != Purpose::tip && node.info.saved_tokens >= kMinSavedTokens)
      resident.emplace_back(node.snapshot.used, key);
  }
  std::ranges::sort(resident);
  for (size_t i = 0; i + kResidentSnapshots < resident.size(); ++i) evict({resident[i].second, Kind::snapshot}, true);
}

void Store::spill_unused(Clock::time_point time) {
  if (!can_save()) return;
  for (const Victim& victim : victims()) {
    if (victim.used <= time) evict(victim.id, true);
  }
}

void Store::shed(size_t bytes) {
  evict_down_to(used_bytes() - std::min(bytes, used_bytes()), true, victims());
  trim(true);
}

void Store::trim(bool all) {
  if (all || kv_pages_.spare_bytes() > 2 * kSparePages * kv_pages_.block_bytes()) kv_pages_.trim(all ? 0 : kSparePages);
  if (all || snapshots_.spare_bytes() > snapshots_.block_bytes()) snapshots_.trim(all ? 0 : 1);
  if (all || window_pages_.spare_bytes() > window_pages_.block_bytes()) window_pages_.trim(all ? 0 : 1);
}

void Store::flush() {
  spill_unused(Clock::time_point::max());
  await_disk();
}

void Store::clear() {
  // No write may begin: a window page would follow its snapshot to the disk while that is being cleared.
  const auto refusal = std::exchange(disk_refuses_until_, Clock::time_point::max());
  if (disk_) disk_->clear();
  await_disk();
  for (const Victim& victim : victims()) evict(victim.id, false);
  trim(true);
  disk_refuses_until_ = refusal;
}

}  // namespace hone::state
