#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "graph/state_memory.h"
#include "hone/status.h"
#include "state/folder.h"

namespace hone::state {

struct Block {
  StateMemory* memory = nullptr;
  std::byte* name = nullptr;
};

// Entries to be read into memory, which must stay put until `done`.
struct ReadRequest {
  std::vector<std::pair<EntryId, Block>> entries;
  bool needs_logits = false;  // another process may have replaced a snapshot by one without them
  std::vector<EntryId> lost;  // missing or damaged
  std::atomic<bool> done = false;
};

// The prefix cache's disk tier: a thread that reads and writes one model's folder. The limit is for all models
// together.
class Disk {
 public:
  enum class Event { written, refused, gone };
  using Events = std::vector<std::pair<EntryId, Event>>;

  // Without a limit, takes a tenth of the free space. `wake` is called, from the thread, when there are events.
  Disk(const Digest& identity, std::optional<size_t> limit, std::function<void()> wake);
  ~Disk();

  // What was stored before. Call it first.
  std::vector<EntryHeader> open();

  // These return at once. Reads go ahead of the rest, which keep their order.
  void read(std::shared_ptr<ReadRequest> reading);
  void write(const EntryHeader& header, Block block);  // which must stay put until its event
  void touch(const EntryId& id);
  void remove(const EntryId& id);
  void clear();

  void wait();  // until all of that is done
  Events take_events();
  [[nodiscard]] DiskUse use() const { return {limit_, stored_, written_, read_}; }

 private:
  void post(std::function<void()> task, bool urgent = false);
  void work();
  std::optional<EntryHeader> load(const EntryId& id, Block block);
  void make_room(size_t bytes);
  void shrink(size_t bytes);
  void report(const EntryId& id, Event what);

  Folder folder_;
  std::function<void()> wake_;
  std::atomic<size_t> stored_;
  size_t limit_;
  std::atomic<uint64_t> written_ = 0;
  std::atomic<uint64_t> read_ = 0;

  // The thread's own.
  std::set<EntryId> known_;  // entries that the tree takes to be here
  uint64_t written_at_count_ = 0;
  bool refusing_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> tasks_;
  size_t unfinished_ = 0;
  Events events_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace hone::state
