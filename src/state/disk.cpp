#include "state/disk.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/fail.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/numbers.h"

namespace hone::state {
namespace {

// A tenth of the space that is free or already ours, up to 20 GiB.
size_t default_limit(size_t stored) {
  std::error_code error;
  auto folder = std::filesystem::absolute(state_folder(), error);
  while (!std::filesystem::exists(folder, error) && folder.has_relative_path()) folder = folder.parent_path();
  const auto space = std::filesystem::space(folder, error);
  return std::min<size_t>(20 * kGiB, ((error ? 0 : space.available) + stored) / 10);
}

}  // namespace

Disk::Disk(const Digest& identity, std::optional<size_t> limit, std::function<void()> wake)
    : folder_(identity),
      wake_(std::move(wake)),
      stored_(shrink_state_folder(limit.value_or(SIZE_MAX))),
      limit_(limit ? *limit : default_limit(stored_)),
      thread_([this] { work(); }) {}

Disk::~Disk() {
  post([this] { stopping_ = true; });
  thread_.join();
}

std::vector<EntryHeader> Disk::open() {
  std::vector<EntryHeader> headers = folder_.headers();
  for (const EntryHeader& header : headers) known_.insert(header.id());
  return headers;
}

void Disk::read(std::shared_ptr<ReadRequest> reading) {
  auto task = [this, reading = std::move(reading)] {
    for (const auto& [id, block] : reading->entries) {
      const auto header = load(id, block);
      const bool good = header && (id.kind != Kind::snapshot || !reading->needs_logits || header->info.has_logits != 0);
      if (!good) reading->lost.push_back(id);
    }
    reading->done = true;
    wake_();
    for (const auto& [id, block] : std::views::reverse(reading->entries)) (void)folder_.touch(id);
  };
  post(std::move(task), true);
}

std::optional<EntryHeader> Disk::load(const EntryId& id, Block block) try {
  std::optional<EntryHeader> header;
  block.memory->write(block.name, [&](std::span<std::byte> contents) {
    header = folder_.read(id, contents);
    if (header) read_ += contents.size();
  });
  return header;
} catch (const std::exception& error) {
  logger().warn("stored state cannot be loaded: {}", error.what());
  return std::nullopt;
}

void Disk::write(const EntryHeader& header, Block block) {
  post([this, header, block] {
    try {
      block.memory->read(block.name, [&](std::span<const std::byte> contents) {
        const size_t bytes = sizeof header + contents.size();
        make_room(bytes);
        folder_.write(header, contents);
        stored_ += bytes;
        written_ += bytes;
      });
      refusing_ = false;
      known_.insert(header.id());
      report(header.id(), Event::written);
    } catch (const std::exception& error) {
      if (!std::exchange(refusing_, true)) logger().warn("state stays in memory: {}", error.what());
      report(header.id(), Event::refused);
    }
  });
}

void Disk::touch(const EntryId& id) {
  post([this, id] {
    if (!folder_.touch(id) && known_.erase(id) > 0) report(id, Event::gone);
  });
}

void Disk::remove(const EntryId& id) {
  post([this, id] {
    known_.erase(id);
    stored_ -= std::min(stored_.load(), folder_.remove(id));
  });
}

void Disk::clear() {
  post([this] { shrink(0); });
}

void Disk::wait() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return unfinished_ == 0; });
}

Disk::Events Disk::take_events() {
  const std::lock_guard lock(mutex_);
  return std::exchange(events_, {});
}

void Disk::post(std::function<void()> task, bool urgent) {
  const std::lock_guard lock(mutex_);
  tasks_.insert(urgent ? tasks_.begin() : tasks_.end(), std::move(task));
  ++unfinished_;
  changed_.notify_all();
}

void Disk::work() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    changed_.wait(lock, [this] { return !tasks_.empty(); });
    const auto task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
    lock.lock();
    if (--unfinished_ == 0) changed_.notify_all();
  }
}

void Disk::make_room(size_t bytes) {
  if (bytes > limit_) fail("--disk-cache is too small for one entry of {}", format_bytes(bytes));
  // Other processes write here too, so the folder is counted again after every eighth of the limit.
  const size_t eighth = limit_ / 8;
  if (stored_ + bytes > limit_ || written_ - written_at_count_ > eighth) shrink(limit_ - std::max(bytes, eighth));
}

void Disk::shrink(size_t bytes) {
  stored_ = shrink_state_folder(bytes);
  written_at_count_ = written_;
  std::vector<EntryId> present = folder_.list();
  std::ranges::sort(present);
  std::erase_if(known_, [&](const EntryId& id) {
    const bool gone = !std::ranges::binary_search(present, id);
    if (gone) report(id, Event::gone);
    return gone;
  });
}

void Disk::report(const EntryId& id, Event what) {
  {
    const std::lock_guard lock(mutex_);
    events_.emplace_back(id, what);
  }
  wake_();
}

}  // namespace hone::state
